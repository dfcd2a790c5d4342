"""A result's tables, as plain columns."""

from typing import Any

from directsem.data.columns import Columns
from directsem.errors import DirectSEMError
from directsem.numerics.stacks import Array
from directsem.results.scores import factor_scores
from directsem.schema.results import Result

_LEADING = ("model", "estimator", "n", "lhs", "op", "rhs", "label", "level", "group")


def _step_row(step: dict[str, Any]) -> dict[str, Any]:
    fit, difference, permutation = step["fit"], step["difference"] or {}, step["permutation"] or {}
    return {
        "step": step["name"],
        "chi_square": fit["chi_square"]["statistic"],
        **{name: fit["chi_square"][name] for name in ("df", "p")},
        **{name: fit[name] for name in ("cfi", "tli", "rmsea", "srmr", "aic", "bic")},
        **{f"difference_{name}": difference.get(name) for name in ("statistic", "df", "p")},
        **{name: step[name] for name in ("cfi_change", "rmsea_change", "srmr_change")},
        **{f"permutation_{name}": permutation.get(name) for name in ("p", "cfi_p")},
    }


def parameter_columns(result: dict[str, Any]) -> dict[str, list[Any]]:
    """A fit's parameters, those of each fit in a comparison, a study's summary, or the steps of invariance.

    `result` is as in JSON, so a stored one gives the columns that it was stored with.
    """
    if result["kind"] == "compare":
        fits = result["fits"].items()
        key = "model" if result.get("steps") else "estimator"
        rows = [{key: name, **row} for name, fit in fits for row in fit["parameters"]]
    elif result["kind"] == "invariance":
        rows = list(map(_step_row, result["steps"]))
    else:
        rows = result["summary" if result["kind"] == "simulate" else "parameters"]
    names = sorted(rows[0], key=lambda name: name not in _LEADING) if rows else ["lhs", "op", "rhs"]
    return {name: [row[name] for row in rows] for name in names}


def scores_of(result: Result, request: dict[str, Any], columns: Columns | None) -> dict[str, Array]:
    if request.get("models") or result.kind == "invariance":
        raise DirectSEMError("no_scores", "This job has several models. For factor scores, fit one alone.")
    return factor_scores(result, request.get("model"), columns)

"""Reads the options of `prepare`, and refuses those that would have no effect."""

from collections.abc import Collection, Sequence

from directsem.data.columns import Columns
from directsem.errors import DirectSEMError, suggestion
from directsem.schema.prepare import LabelMap, Prepare


def label_maps(options: Prepare) -> tuple[LabelMap, dict[str, LabelMap]]:
    """The map for every text column, and the maps for single columns. One of the two is empty."""
    shared = {key: value for key, value in options.labels.items() if not isinstance(value, dict)}
    return shared, {key: value for key, value in options.labels.items() if isinstance(value, dict)}


def refuse_idle_options(options: Prepare, used: Columns, answers: Sequence[str], nominal: set[str]) -> None:
    in_use, in_model = "a column that this analysis uses", "a variable of the model"
    # Renaming an unused column has a purpose when it frees the name for a used one.
    renamed = [new for old, new in options.rename.items() if old not in used]
    scopes: list[tuple[str, Collection[str], Collection[str], str]] = [
        ("rename", renamed, used, in_use),
        (
            "missing_codes",
            options.missing_codes if isinstance(options.missing_codes, dict) else (),
            used,
            in_use,
        ),
        ("split", options.split, used, in_use),
        ("labels", label_maps(options)[1], used, in_use),
        (
            "real_values",
            options.real_values if isinstance(options.real_values, dict) else (),
            answers,
            in_model,
        ),
        ("reverse", options.reverse, answers, in_model),
        ("reference", options.reference, nominal, "an observed predictor that can be categorical"),
    ]
    for option, names, allowed, role in scopes:
        for name in names:
            if name not in allowed and (new := options.rename.get(name)):
                raise DirectSEMError(
                    "invalid_option", f"prepare.{option} names '{name}', which is renamed. Write '{new}'."
                )
            if name not in allowed:
                raise DirectSEMError(
                    "invalid_option",
                    f"prepare.{option} names '{name}', which is not {role}. Remove it from the option."
                    + suggestion(name, allowed),
                )


def real_values_in(options: Prepare, name: str) -> list[float]:
    real = options.real_values
    return real.get(name, []) if isinstance(real, dict) else real

"""A fitted model as its result lists it. Its text is not read again, as a later release may refuse it."""

from collections.abc import Collection

from directsem.limits import ACCEPTED
from directsem.model.compile import compile_model
from directsem.model.reading import Reading
from directsem.model.statements import Parameter
from directsem.model.table import Table
from directsem.schema.request import ModelOptions
from directsem.schema.results import CompareResult, FitResult, StudyResult, named_fits


def _parts(term: str, variables: Collection[str]) -> tuple[str, ...]:
    """The variables of a product, whose own names may hold colons. Empty if there are none."""
    if term in variables:
        return (term,)
    for name in variables:
        if term.startswith(f"{name}:") and (rest := _parts(term[len(name) + 1 :], variables)):
            return (name, *rest)
    return ()


def _reading(study: StudyResult) -> Reading:
    return Reading.of(
        ModelOptions.model_validate(
            {k: study.options[k] for k in ModelOptions.model_fields if k in study.options}
        )
    )


def outline(result: FitResult | CompareResult | StudyResult, group: str | None = None) -> Table:
    """The variables, and the loadings, paths and covariances among them, by default in the first group."""
    if isinstance(result, StudyResult):
        return compile_model(result.model, ACCEPTED, _reading(result))
    fit = next(iter(named_fits(result).values()))
    listed = fit.parameters
    group = listed[0].group if group is None else group
    rows = [p for p in listed if p.group == group and p.op in ("=~", "~", "~~")]
    latent = tuple(dict.fromkeys(p.lhs for p in rows if p.op == "=~"))
    named = [p.rhs for p in rows if p.op == "=~"] + [p.lhs for p in rows if p.op == "~"]
    variables = dict.fromkeys(p.lhs for p in rows if p.op == "~~")
    terms = [probe.term for probe in fit.probes if probe.term in variables]
    columns = {term: _parts(term, variables.keys() - terms) for term in terms}
    parts = [(p.op == "~" and columns.get(p.rhs)) or _parts(p.rhs, variables) for p in rows]
    named += [name for p, own in zip(rows, parts, strict=True) for name in (p.lhs, *own)]
    predictors = {name for p, own in zip(rows, parts, strict=True) if p.op == "~" for name in own}
    final = {p.lhs for p in rows if p.op == "~"} - predictors
    parameters = (
        Parameter(p.lhs, p.op, own, value=None if p.free else p.est, default={p.lhs, p.rhs} <= final)
        for p, own in zip(rows, parts, strict=True)
    )
    observed = tuple(name for name in dict.fromkeys(named) if name not in latent)
    return Table(tuple(parameters), observed, latent, {}, columns=columns)

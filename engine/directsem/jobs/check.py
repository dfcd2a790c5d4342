"""What can be said of a model without data."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from directsem.diagnostics.model_notices import about_model
from directsem.errors import DirectSEMError
from directsem.estimators.direct import marking
from directsem.estimators.instruments.system import System
from directsem.estimators.registry import ESTIMATORS, refusals
from directsem.limits import Limits
from directsem.model.compile import as_in_lavaan, compile_model
from directsem.model.paths import linear_paths
from directsem.model.reading import Reading
from directsem.model.space import fitted_space
from directsem.model.statements import plain_name
from directsem.model.table import Table
from directsem.moments.polychoric import MAX_CATEGORIES
from directsem.numerics.failures import quietly
from directsem.objectives.least_squares import layout_of
from directsem.schema.base import Notice
from directsem.schema.check import CheckedEquation, CheckedParameter, ModelCheck
from directsem.schema.model import ModelSpec
from directsem.schema.request import ModelOptions, StudyRequest
from directsem.studies.sampling import Sampling


def _compiled(model: str | ModelSpec, options: ModelOptions, limits: Limits) -> Table:
    """With as many groups and categories as the model itself speaks of.

    An item of which it gives only the scale is taken to have three thresholds.
    """
    draft = compile_model(model, limits, Reading.of(options))
    count, categories = draft.groups, Counter(p.lhs for p in draft.parameters if p.op == "|")
    categories |= Counter({p.lhs: 3 for p in draft.parameters if p.op == "~*~" and p.lhs not in categories})
    reading = replace(
        draft.reading,
        groups=tuple(draft.statements.blocks or map(str, range(1, count + 1))) if count > 1 else (None,),
        group_labels="equal" if count > 1 else None,
        categories=tuple(
            (name, 1 + max(number, _last_threshold(draft, name))) for name, number in categories.items()
        ),
        center=True if options.center is None and draft.products else options.center,
    )
    return compile_model(model, limits, reading)


def _last_threshold(table: Table, name: str) -> int:
    numbers = [p.rhs[1:] for p in table.parameters if p.op == "|" and p.lhs == name]
    return min(max((int(number) for number in numbers if number.isdecimal()), default=1), MAX_CATEGORIES)


def _equations(table: Table) -> Iterator[CheckedEquation]:
    """A model that 2SLS refuses has none to show, and its refusal says why."""
    with suppress(DirectSEMError):
        system = System(marking(table, "2sls").marked)
        for e in system.regressions:
            problem = system.problem(e)
            yield CheckedEquation(
                dependent=system.names[e.dependent],
                predictors=[system.names[column] for column in e.predictors],
                instruments=[system.names[column] for column in e.instruments],
                identified=problem is None,
                overidentifying_restrictions=len(e.instruments) - e.free,
                note=problem,
            )


def _degrees_of_freedom(table: Table) -> int:
    linear = as_in_lavaan(table).linear
    equalities = sum(r.equality for r in linear.restrictions)
    statistics = len(layout_of(linear_paths(linear)).first) if table.ordinal else linear.moment_count
    return table.groups * statistics - fitted_space(linear).size + equalities


@quietly
def model_for(population: str | ModelSpec, standardized: bool, center: bool | None, limits: Limits) -> str:
    """The model that a study of this population fits by default. Refuses one that cannot be simulated."""
    request = StudyRequest(population=population, standardized=standardized, center=center)
    return Sampling(request, limits).freed_model()


@quietly
def explain(model: str | ModelSpec, limits: Limits, options: ModelOptions | None = None) -> ModelCheck:
    table = _compiled(model, options or ModelOptions(), limits)
    refused, warnings = refusals(table), list(about_model(table))
    unidentified = next((e for e in map(refused.get, ("ml", "dwls")) if e and e.code == "unidentified"), None)
    if unidentified:
        warnings.append(Notice(code="unidentified", message=unidentified.detail))
    rows = [
        {
            "lhs": plain_name(q.lhs),
            "op": q.op,
            "rhs": plain_name(q.rhs),
            "level": q.level,
            "label": q.label,
            "free": q.free and not q.derived,
            "value": q.value,
            "default": q.default,
        }
        for q in table.parameters
    ]
    rows += [
        {
            "lhs": d.name,
            "op": ":=",
            "rhs": d.expression.text,
            "label": d.name,
            "free": False,
            "value": None,
            "default": False,
        }
        for d in table.definitions
    ]
    return ModelCheck(
        model=table.syntax,
        observed=table.inputs,
        latent=list(dict.fromkeys(map(plain_name, table.latent))),
        products=list(dict.fromkeys(table.parameters[row].rhs for row in table.product_rows)),
        parameters=[CheckedParameter.model_validate(row) for row in rows],
        equations=[] if table.two_level else list(_equations(table)),
        identified=not unidentified and len(refused) < len(ESTIMATORS),
        df=_degrees_of_freedom(table),
        estimators=[name for name in ESTIMATORS if name not in refused],
        refusals={name: error.detail for name, error in refused.items()},
        warnings=warnings,
    )

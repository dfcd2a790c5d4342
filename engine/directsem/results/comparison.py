"""One table for several estimators."""

from collections.abc import Mapping, Sequence

import numpy as np

from directsem.estimators.base import Settings
from directsem.inference.fit import Fit
from directsem.inference.sandwich import joint
from directsem.inference.uncertainty import Uncertainty
from directsem.numerics.stacks import Array
from directsem.results.assemble import versions
from directsem.results.estimates import Fields, as_rows, contrast_pairs, inferred, parameter_names
from directsem.schema.base import Notice
from directsem.schema.estimates import ComparedParameter, Difference, StandardizedEstimate
from directsem.schema.results import CompareResult, FitResult


def _differences(
    fits: Sequence[Fit], pair: tuple[int, int], places: Array, joint: Uncertainty | None, index: Array
) -> list[Fields]:
    """`places` is each fit's (group, quantity) for some parameters, and `index` their outputs in `joint`."""
    first, second = (fits[i].point.est[places[i, :, 1], places[i, :, 0], 0] for i in pair)
    gap, parts = second - first, np.full((4, len(first)), np.nan)
    if joint:
        level = fits[0].settings.level
        summary = joint.linear(index[list(pair)].T, np.array([-1.0, 1.0])).summary(level)
        parts = np.array([summary.se[0], summary.lower[0], summary.upper[0], summary.p[0]])
        # Two estimators can be the same for a parameter, and rounding error is not a difference.
        negligible = 1e-3 * joint.linear(index[pair[0], :, None], np.ones(1)).summary(level).se[0]
        same = (parts[0] < negligible) & (np.abs(gap) < negligible)
        gap[same], parts[:3, same] = 0.0, 0.0
    return as_rows(inferred(gap, gap, parts[0], list(parts), debiased=False))


def shared_warnings(fits: Mapping[str, FitResult]) -> list[Notice]:
    """One that only some of the fits raise begins with their names."""
    sources: dict[tuple[str, str], tuple[Notice, list[str]]] = {}
    for name, result in fits.items():
        for notice in result.warnings:
            sources.setdefault((notice.code, notice.message), (notice, []))[1].append(name)
    return [
        own
        if len(who) == len(fits)
        else own.model_copy(update={"message": f"{', '.join(who)}: {own.message}"})
        for own, who in sources.values()
    ]


def compare_result(
    fits: Sequence[Fit], results: Sequence[FitResult], resampled: Uncertainty | None, starts: Sequence[int]
) -> CompareResult:
    """`resampled` covers every fit's outputs, which begin at `starts`.

    Without it, errors are a joint sandwich.
    """
    names, table = [fit.settings.name for fit in fits], dict[tuple[object, ...], ComparedParameter]()
    listed: list[dict[tuple[object, ...], tuple[int, int]]] = [{} for _ in fits]
    for name, fit, result, own in zip(names, fits, results, listed, strict=True):
        rows = (
            (g, quantity, fields)
            for g, each in enumerate(parameter_names(fit))
            for quantity, fields in each.items()
        )
        for (g, quantity, fields), parameter in zip(rows, result.parameters, strict=True):
            key: tuple[object, ...] = (parameter.lhs, parameter.op, parameter.rhs, parameter.group)
            table.setdefault(key, ComparedParameter(**fields, estimates={}, differences=[]))
            table[key].estimates[name] = StandardizedEstimate(**dict(parameter))
            own |= {key: (g, quantity)} if fit.est_index[g, quantity] >= 0 else {}
    common = [key for key in table if all(key in own for own in listed)]
    places = np.array([[own[key] for key in common] for own in listed], dtype=int).reshape(len(fits), -1, 2)
    outputs = [fit.est_index[*own.T] for fit, own in zip(fits, places, strict=True)]
    together, index = resampled, np.array(outputs) + np.array(starts[: len(fits)])[:, None]
    if not resampled and fits[0].settings.se != "none" and fits[0].sample.covariance is None:
        together, index = joint(fits, outputs), np.arange(index.size).reshape(index.shape)
    note = (
        None
        if together
        else 'A difference\'s standard error needs rows of data and an "se" other than "none".'
    )
    for a, b in contrast_pairs(len(fits)):
        for key, numbers in zip(common, _differences(fits, (a, b), places, together, index), strict=True):
            row = table[key]
            row.differences.append(
                Difference(
                    lhs=row.lhs,
                    op=row.op,
                    rhs=row.rhs,
                    group=row.group,
                    first=names[a],
                    second=names[b],
                    note=note,
                    **numbers,
                )
            )
    own_options = {option for fit in fits for option in fit.settings.described()}
    return CompareResult(
        estimators=names,
        n=results[0].n,
        model=results[0].model,
        options={key: value for key, value in results[0].options.items() if key not in own_options}
        | described([f.settings for f in fits]),
        versions=versions(),
        warnings=shared_warnings(dict(zip(names, results, strict=True))),
        parameters=list(table.values()),
        fits=dict(zip(names, results, strict=True)),
    )


def described(methods: Sequence[Settings]) -> dict[str, object]:
    return {"estimators": [{"name": settings.name} | settings.described() for settings in methods]}

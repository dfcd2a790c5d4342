"""Reliability and discriminant validity of factors, and descriptions of the variables."""

import numpy as np

from directsem.diagnostics.levels import shares_between
from directsem.inference.fit import Fit
from directsem.model.statements import level_of, marked_name, plain_name
from directsem.model.table import Table
from directsem.moments.polychoric import Polychoric
from directsem.numerics import stacks
from directsem.numerics.batching import CACHE_CELLS, stretches
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.measures import Descriptive, Factor, Matrix


def matrices(fit: Fit, names: list[str], values: Array) -> list[Matrix]:
    """One for each group, from (names, names, groups)."""
    by_group = zip(stacks.batch_first(values), fit.sample.group_names, strict=True)
    return [Matrix.of(names, rows, group) for rows, group in by_group]


def _first_order(table: Table) -> list[str]:
    return [
        f for f, items in table.indicators.items() if len(items) > 1 and not set(items) & set(table.latent)
    ]


def factors(fit: Fit) -> list[Factor]:
    """Omega and alpha are those of the items' sum, with items that load negatively turned round."""
    table, estimator, at = fit.table, fit.estimator, fit.table.position
    covariance, first_order, found = estimator.moments.covariance, _first_order(table), []
    errors = estimator.paths.errors(estimator.linear)
    for g, group in enumerate(fit.sample.group_names):
        est, std, scales = (
            fit.point.est[:, g, 0],
            fit.point.std[:, g, 0],
            fit.point.solution.loading_scales[:, g],
        )
        for name, items in table.indicators.items():
            rows, numbers = [table.row["=~", name, item] for item in items], {}
            columns, note = (
                np.array([at[item] for item in items], dtype=int),
                "Reliability needs two observed indicators or more.",
            )
            if name in first_order:
                signs, k = np.sign(est[rows]), len(rows)
                sources = np.array([estimator.paths.source[item] for item in items])
                common, block = (
                    (signs @ est[rows] * scales[at[name]]) ** 2,
                    covariance[columns[:, None], columns, g],
                )
                numbers["omega"] = common / (common + signs @ errors[sources[:, None], sources, g] @ signs)
                numbers["alpha"] = k / (k - 1) * (1 - block.trace() / (signs @ block @ signs))
                numbers["ave"] = std[rows] @ std[rows] / k
                note = "The factor's variance is not positive." if np.isnan(numbers["omega"]) else ""
            numbers |= estimator.factor_details(name, g)
            found.append(
                Factor(
                    name=name,
                    group=group,
                    indicators=items,
                    scaling_indicator=table.marker(name) if name in table.markers else None,
                    note=note or None,
                    **numbers,
                )
            )
    return found


def factor_correlations(fit: Fit) -> list[Matrix]:
    solution, table = fit.point.solution, fit.table
    scales = solution.scales[len(table.observed) :]
    values = solution.factor_covariance[...] / scales / scales[:, None]
    return matrices(fit, list(table.latent), values) if len(table.latent) > 1 else []


def htmt(fit: Fit) -> list[Matrix]:
    """Mean absolute correlation between two factors' items, over the geometric mean of those within."""
    table, names = fit.table, _first_order(fit.table)
    if len(names) < 2:
        return []
    p = len(table.observed)
    members = np.array(
        [[item in table.indicators[name] for item in table.observed] for name in names], dtype=float
    )
    apart = 1 - np.eye(p)
    sums = (
        members @ (np.abs(stacks.batch_first(fit.estimator.moments.correlation[:p, :p])) * apart) @ members.T
    )
    means = stacks.batch_last(sums / (members @ apart @ members.T))
    within = np.sqrt(stacks.diagonal(means))
    return matrices(fit, names, means / within / within[:, None])


def _shape(values: Array, weights: Array | None, incomplete: bool) -> Array:
    """Each column's count, mean, standard deviation, minimum, maximum, skewness and excess kurtosis."""
    sums, count = np.zeros((5, len(values))), np.zeros(len(values))
    for rows in stretches(values.shape[1], CACHE_CELLS // len(values)):
        block = values[:, rows]
        w = np.ones(block.shape[1]) if weights is None else weights[rows]
        if incomplete:
            w, block = w * ~np.isnan(block), or_zero(block)
        squares = block * block
        weighted = squares if weights is None else squares * w
        sums[0] += w.sum(axis=-1)
        sums[1:] += [
            np.vecdot(block, w),
            np.vecdot(squares, w),
            np.vecdot(weighted, block),
            np.vecdot(weighted, squares),
        ]
        count += np.count_nonzero(w, axis=-1)
    m1, m2, m3, m4 = sums[1:] / sums[0]
    variance = m2 - m1**2
    third, fourth = m3 - 3 * m1 * m2 + 2 * m1**3, m4 - 4 * m1 * m3 + 6 * m1**2 * m2 - 3 * m1**4
    ends = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    return np.array(
        [
            count,
            m1,
            np.sqrt(variance * count / (count - 1)),
            *ends,
            third / variance**1.5,
            fourth / variance**2 - 3,
        ]
    )


def descriptives(fit: Fit) -> list[Descriptive]:
    """Of the cells that are there, with any sampling weights."""
    sample, center, found = fit.sample, fit.sample.center[:, 0], []
    if sample.covariance is not None:
        columns = zip(sample.names, center, np.sqrt(np.diag(sample.covariance)), strict=True)
        return [
            Descriptive(name=name, n=sample.n, mean=mean if sample.has_means else None, sd=sd)
            for name, mean, sd in columns
        ]
    shares = shares_between(fit)
    for g, (group, span, source) in enumerate(
        zip(sample.group_names, sample.groups, fit.estimator.sources.each, strict=True)
    ):
        numbers = _shape(sample.values[0, :, span], source.weights, sample.incomplete)
        numbers[[1, 3, 4]] += center
        cuts = {}
        if isinstance(source, Polychoric):
            cuts = {
                column: source.cuts[: size - 1, item, 0].tolist()
                for item, (column, size) in enumerate(zip(source.items.tolist(), source.sizes, strict=True))
            }
        for column, (n, mean, sd, low, high, skewness, kurtosis) in enumerate(numbers.T.tolist()):
            name = sample.names[column]
            if level_of(name) == 1 and marked_name(plain_name(name), 2) in sample.names:
                continue
            found.append(
                Descriptive(
                    name=plain_name(name),
                    group=group,
                    n=int(n),
                    mean=mean,
                    sd=sd,
                    min=float(f"{low:.13g}"),
                    max=float(f"{high:.13g}"),
                    skewness=skewness,
                    kurtosis=kurtosis,
                    thresholds=cuts.get(column),
                    icc=shares[column, g],
                )
            )
    return found

"""First-order errors of 2SLS and ridge, in closed form. The batch comes first in this module.

Every statistic moves with a bilinear form l'Ur in the moments' error U, so K statistics need K pairs of
vectors and no matrix of moments by moments.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from directsem import stacks
from directsem.estimators.base import Linearization, block_diagonal
from directsem.moments.source import Moments
from directsem.stacks import Array

if TYPE_CHECKING:
    from directsem.estimators.two_stage import TwoStage


def _inverse(matrices: Array) -> Array:
    return stacks.batch_first(stacks.invert(stacks.batch_last(matrices))[0])


def _equations(fit: TwoStage, moments: Moments, values: Array, textbook: bool) -> tuple[Array, Array, Array]:
    """Pairs for slopes (fitted value, residual) and intercepts (residual, 1), and their coefficients."""
    layout, base, q = fit.coefficients, fit.moments, len(fit.system.names)
    count, same = len(layout.owner), layout.owner[:, None] == layout.owner
    spread = np.tile(fit.terms @ base.sd, fit.fits)
    weights = np.concatenate([stage.weights(base.correlation) for stage in fit.first_stages], axis=-1)
    fitted = stacks.batch_first(weights * moments.inverse_sd[:, None] * spread)
    normal = fitted.mT @ stacks.batch_first(moments.covariance) @ fitted * same
    if fit.penalties is not None and count:
        owner = np.unique(layout.owner, return_inverse=True)[1]
        ridge = fit.penalties[owner] / (base.n - 1) * spread[:, : len(base.n)] ** 2
        normal[: len(base.n), np.arange(count), np.arange(count)] += ridge.T
    residuals = (fit.outcomes - (layout.members * values[layout.slope_rows].T[:, None]) @ fit.terms).mT
    left, right = np.zeros((2, len(normal), q + 1, count + len(layout.members)))
    left[:, :q] = np.concatenate([fitted, residuals], axis=-1)
    right[:, :q, :count], right[:, q, count:] = residuals[..., layout.owner], 1.0
    # The textbook's divisor for the residual variance, which in a sandwich is the HC1 correction.
    n = moments.n[:, None]
    spare = n - layout.members.sum(axis=1) - 1
    spare = np.where(spare > 0, spare, np.nan)
    direct = np.zeros((len(normal), left.shape[-1], left.shape[-1]))
    if count:
        inflation = np.sqrt(n / spare * (1 if textbook else n / (n - 1)))
        direct[:, :count, :count] = _inverse(normal) * inflation[:, None, layout.owner]
    rest = np.arange(count, left.shape[-1])
    direct[:, rest, rest] = np.sqrt((n - 1) / spare)
    means = fit.terms @ fit.means(base)
    operators = [
        layout.operator(stacks.batch_last(each), means, base.n) for each in np.split(normal, fit.fits)
    ]
    return left, right, np.array(operators) @ block_diagonal(fit.by_group(direct))


def _variances(
    fit: TwoStage, moments: Moments, values: Array, slopes: Array
) -> tuple[Array, Array, Array, Array]:
    """The pairs for the variance step, their coefficients, and those of the errors of the rows `slopes`."""
    p, solver = fit.paths.size, fit.variances
    implied, vectors = (np.nan_to_num(a) for a in fit.paths.derivatives(values))
    metric = np.eye(p) * moments.inverse_sd[:p].T[:, None] ** 2
    if fit.variance_steps != 1:
        inverse, log_determinant = stacks.invert(stacks.batch_last(implied[:, :p, :p]))
        metric = np.where(np.isnan(log_determinant)[:, None, None], metric, stacks.batch_first(inverse))
    rows, count = np.concatenate([solver.rows, slopes]), solver.count
    first, second = (index[rows] for index in fit.paths.directions)
    left, right = vectors[:, :p, first], vectors[:, :p, second] * np.where(first == second, 0.5, 1.0)
    gram = stacks.bilinear_gram(metric, left, right)
    if (basis := solver.basis) is None:
        inverse = _inverse(gram[:, :count, :count])
    else:
        inverse = basis @ _inverse(basis.T @ gram[:, :count, :count] @ basis) @ basis.T
    pairs = np.zeros((2, len(gram), len(fit.system.names) + 1, count))
    pairs[0, :, :p], pairs[1, :, :p] = metric @ left[..., :count], metric @ right[..., :count]
    return pairs[0], pairs[1], inverse, -inverse @ gram[:, :count, count:]


def _product_pairs(fit: TwoStage, centers: Array) -> tuple[Array, Array]:
    """The pairs for the structural means, the products' covariances with those variables, and the centres."""
    variables, products = (np.pad(a, ((0, 0), (0, 1))) for a in fit.stand_ins)
    unit = np.eye(variables.shape[1])
    left = np.vstack([variables, np.repeat(products, len(variables), axis=0), unit[centers]])
    right = np.vstack(
        [unit[[-1] * len(variables)], np.tile(variables, (len(products), 1)), unit[[-1] * len(centers)]]
    )
    return left.T, right.T


def _center_slopes(fit: TwoStage, centers: Array) -> Array:
    """How the core moves with the centre of each column in a product: (fits, replications, groups x K,
    centres).
    """
    raw, count = fit.sources.base, len(centers)
    steps = 1e-6 * fit.sample.pooled(raw.sd, raw.n)[centers]
    center = np.repeat(fit.sample.pooled(raw.mean, raw.n)[..., None], count, axis=-1)
    center[centers, :, np.arange(count)] += steps
    moved = fit.columns.recentered(raw.repeated(count), center.reshape(len(center), -1))
    core = fit.core_of(moved, list(zip(fit.first_stages, [fit.penalties, None], strict=False))).values
    change = (core.reshape(len(core), -1, count) - fit.base.values[..., None]) / np.tile(
        steps.T, (fit.fits, 1)
    )
    return np.concatenate(fit.by_group(np.nan_to_num(change).swapaxes(0, 1)), axis=-2)


def _as_if_independent(fit: TwoStage, coefficients: Array, covariance: Array) -> None:
    """Rescales slopes and intercepts to the errors of restricted 2SLS, which pools equations as if
    independent.

    Only the textbook's fit gets this. The companion keeps the covariances between equations.
    """
    layout, size, width = fit.coefficients, len(fit.base.values), covariance.shape[-1] // fit.groups
    equation = np.full(width, -1)
    equation[: len(layout.owner) + len(layout.members)] = [*layout.owner, *range(len(layout.members))]
    equation = np.tile(equation, fit.groups)
    rows = (
        np.arange(fit.groups)[:, None] * size + np.append(layout.slope_rows, layout.intercept_rows)
    ).ravel()
    own = coefficients[:, rows]
    full, apart = (
        np.vecdot(own @ matrix, own) for matrix in (covariance, covariance * (equation[:, None] == equation))
    )
    coefficients[:, rows] *= np.where(full > 0, np.sqrt(apart / full), 1.0)[..., None]


def linearize_two_stage(fit: TwoStage, textbook: bool) -> Linearization:
    table, layout, groups, linear = fit.table, fit.coefficients, fit.groups, fit.paths.table
    moments, core = Moments.joined([fit.moments] * fit.fits), fit.base.values
    start = len(table.parameters) if fit.structural else 0
    left, right, of_equations = _equations(fit, moments, core, textbook and not fit.sample.categories)
    slopes = np.array([row for row in linear.rows("=~", "~") if linear.parameters[row].free], dtype=int)
    *pairs, direct, through = _variances(fit, moments, fit.linear_values(core), slopes)
    sizes = np.cumsum([left.shape[-1], direct.shape[-1]])
    left, right = np.concatenate([left, pairs[0]], -1), np.concatenate([right, pairs[1]], -1)
    if fit.structural:
        centers = np.unique([fit.system.stand_ins[name].column for parts in table.products for name in parts])
        extra = [np.broadcast_to(a, (len(left), *a.shape)) for a in _product_pairs(fit, centers)]
        left, right = np.concatenate([left, extra[0]], -1), np.concatenate([right, extra[1]], -1)
    lead, width = of_equations.shape[:2], left.shape[-1]
    coefficients = np.zeros((*lead, groups, len(core), groups, width))
    rows = np.concatenate([layout.slope_rows, layout.intercept_rows])
    coefficients[..., rows, :, : sizes[0]] = of_equations.reshape(*lead, groups, sizes[0], groups, sizes[0])
    if structural := fit.structural:
        coefficients[..., start + structural.measurement_rows, :, :] = coefficients[
            ..., structural.own_rows, :, :
        ]
    for group, (own, moved) in enumerate(zip(fit.by_group(direct), fit.by_group(through), strict=True)):
        here, variance_rows = coefficients[:, :, group], start + fit.variances.rows
        indirect = moved @ here[:, :, start + slopes].reshape(*lead, len(slopes), groups * width)
        indirect = indirect.reshape(*lead, len(variance_rows), groups, width)
        indirect[..., group, sizes[0] : sizes[1]] += own
        here[:, :, variance_rows] = indirect
        if structural:
            rows = np.concatenate(
                [start + structural.mean_rows, np.arange(start + len(linear.parameters), len(core))]
            )
            here[:, :, rows, group, sizes[1] + np.arange(len(rows))] = 1.0
    coefficients = coefficients.reshape(*lead, groups * len(core), groups, width)
    if structural:
        shares = np.array(fit.sample.shares)[:, None]
        coefficients[..., width - len(centers) :] = _center_slopes(fit, centers)[..., None, :] * shares
    left, right, sources = (
        fit.by_group(np.nan_to_num(left)),
        fit.by_group(np.nan_to_num(right)),
        fit.sources.each,
    )
    normal = (
        [source.normal_covariance(left[g], right[g]) for g, source in enumerate(sources)]
        if textbook
        else [None]
    )
    coefficients = coefficients.reshape(*lead, groups * len(core), groups * width)
    covariance = None if normal[0] is None else block_diagonal(np.array(normal))
    if covariance is not None and layout.restricted:
        _as_if_independent(fit, coefficients[0], covariance[0])
    if covariance is not None and fit.sample.categories:
        # The textbook's errors are too small unless the responses are normal, so the companion takes a
        # sandwich.
        covariance = covariance[:1]
    return Linearization(
        coefficients, lambda group: sources[group].projector(left[group], right[group]), covariance
    )

"""First-order errors of `mom` and `croon`, with the measurement step included and no normality assumed.

The measurement step reads only means, covariances within blocks and, where loadings are borrowed, each item's
covariance with the other blocks' sum. These are nudged in one batch. The latent moments then add their own
row by row variation.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from directsem import stacks
from directsem.estimators.base import Linearization
from directsem.estimators.latent_moments import ProxyRows
from directsem.estimators.measurement import Nudge
from directsem.moments.source import CACHE_CELLS, Features, stretches
from directsem.stacks import Array

if TYPE_CHECKING:
    from directsem.estimators.corrected import Corrected

_STEP = 1e-6


def _nudged(fit: Corrected, first: Array, second: Array, pulls: Array) -> Array:
    """The core's derivatives in each moment (first, second) and pull, where column p stands for the mean.

    The result is (replications, groups x K, groups, nudges).
    """
    base, groups, p = fit.sources.base, fit.groups, len(fit.table.observed)
    count, replications = len(first) + len(pulls), fit.sample.replications
    sd = np.vstack([base.sd, np.ones(len(base.n))])
    steps = _STEP * np.vstack([sd[first] * sd[second], np.ones((len(pulls), len(base.n)))])
    core = fit.base.values.reshape(-1, groups, replications, 1)
    slopes = np.empty((*core.shape[:3], groups, count))
    for group in range(groups):
        own = slice(group * replications, (group + 1) * replications)
        for some in stretches(count, 16 * CACHE_CELLS // (fit.draw_cells * replications)):
            size = some.stop - some.start
            moments, changed = base.repeated(size), np.zeros((p, len(base.n) * size), dtype=bool)
            nudge = Nudge(np.zeros(changed.shape), changed, np.repeat(fit.measured.analysis, size, axis=-1))
            for draw, index in enumerate(range(some.start, some.stop)):
                where, step = slice(own.start * size + draw, own.stop * size, size), steps[index, own]
                if index >= len(first):
                    nudge.pulls[pulls[index - len(first)], where] = step
                elif (j := second[index]) == p:
                    moments.mean[first[index], where] += step
                else:
                    moments.covariance[first[index], j, where] += step
                    moments.covariance[j, first[index], where] = moments.covariance[first[index], j, where]
                    changed[j, where] = True
            moved = fit.core_of(moments, fit.measure(moments, nudge), None).values
            slopes[..., group, some] = (moved.reshape(*core.shape[:3], -1) - core) / steps[some, own].T
    return slopes.transpose(2, 1, 0, 3, 4).reshape(replications, -1, groups, count)


def _leverage_factors(fit: Corrected, group: int) -> Array:
    """1 / (1 - leverage) for each row, as in HC3: (replications, 1, rows).

    Products have long tails, and a plain sandwich is too small for them even at N = 400.
    """
    model, base, source = fit.model, fit.sources.base, fit.sources.each[group]
    used = dict.fromkeys(
        term for r in model.regressions if max(r.terms, default=0) >= fit.size for term in r.terms
    )
    proxies = fit.proxies(
        ProxyRows(model, fit.sample, [model.terms.monomials[term] for term in used]), base, fit.measured
    )
    terms = proxies.features(group, proxies.means(None, base.n))(slice(0, source.n))
    weights = source.weighted(np.ones(source.n))
    solved = stacks.solve(stacks.batch_last(terms * weights @ terms.mT), stacks.identity(len(used), terms))[0]
    leverage = weights * (
        1 / source.n + (terms * (stacks.batch_first(solved) @ terms)).sum(axis=1, keepdims=True)
    )
    factors: Array = 1 / (1 - np.minimum(leverage, 0.75))
    return factors


def linearize_corrected(fit: Corrected, higher_start: int) -> Linearization:
    step, base, measured, p = fit.measurement, fit.sources.base, fit.measured, len(fit.table.observed)
    first, second = np.append(step.first, np.arange(p)), np.append(step.second, np.full(p, p))
    pulls = np.flatnonzero(step.borrows[step.block_of])
    unit = np.broadcast_to(np.eye(p + 1)[..., None], (p + 1, p + 1, len(base.n)))
    left, right = [unit[:p, first]], [unit[:p, second]]
    if len(pulls):
        weights = step.unit_weights(base, fit.signs.items)
        left.append(unit[:p, pulls] * base.inverse_sd[pulls])
        right.append(
            stacks.transposed(
                fit.signs.blocks[step.block_of[pulls, None], step.block_of] * weights * base.inverse_sd
            )
        )
    # Row features add directly to the latent moments that they estimate.
    a, b = np.array(fit.second).T if fit.by_row else np.triu_indices(fit.size, 1)
    if not fit.by_row:
        proxies = step.members.T[..., None] * measured.weights[:, None]
        left.append(proxies[:, a])
        right.append(proxies[:, b])
    from_rows = [(fit.proxies(rows, base, measured)) for rows in (fit.rows, fit.raw_rows) if rows.powers]
    means = [proxies.means(None, base.n) for proxies in from_rows]
    direct = np.append(
        fit.structural.covariance_rows[a, b],
        higher_start + np.arange(len(fit.higher) + len(fit.raw_rows.powers)),
    )
    pairs = np.zeros((2, p + 1, sum(part.shape[1] for part in left), len(base.n)))
    pairs[0, :p], pairs[1, :p] = np.concatenate(left, axis=1), np.concatenate(right, axis=1)
    pairs[1, p, len(step.first) : len(first)] = 1.0
    lefts, rights = (fit.by_group(stacks.batch_first(side)) for side in pairs)

    def features(group: int) -> Features:
        project = fit.sources.each[group].projector(lefts[group], rights[group])
        own = [proxies.features(group, mean) for proxies, mean in zip(from_rows, means, strict=True)]
        factors = _leverage_factors(fit, group) if fit.table.products else None

        def of_rows(rows: slice) -> Array:
            block = np.concatenate([project(rows), *(each(rows)[None] for each in own)], axis=-2)
            return block if factors is None else np.multiply(block, factors[..., rows], out=block)

        return of_rows

    nudged = _nudged(fit, first, second, pulls)
    size, count = len(fit.base.values), nudged.shape[-1]
    coefficients = np.zeros((*nudged.shape[:3], count + len(direct)))
    coefficients[..., :count] = nudged
    for group in range(fit.groups):
        coefficients[:, group * size + direct, group, count + np.arange(len(direct))] = 1.0
    # Summary statistics have no rows for a sandwich, so there the data count as normal.
    normal = (
        None if fit.sample.covariance is None else fit.sources.each[0].normal_covariance(lefts[0], rights[0])
    )
    return Linearization(coefficients.reshape(1, *nudged.shape[:2], -1), features, normal)

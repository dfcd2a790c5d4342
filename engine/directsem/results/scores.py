"""Factor scores, on the scale of each factor's scaling indicator."""

import numpy as np

from directsem.estimators.corrected import Corrected
from directsem.inference.fit import Fit
from directsem.moments import bivariate
from directsem.moments.polychoric import Polychoric
from directsem.stacks import Array, or_zero


def _responses(fit: Fit, group: int) -> Array:
    """The group's rows less their means, with an ordinal answer replaced by the mean response in its
    category.
    """
    source, base, p = fit.estimator.sources.each[group], fit.estimator.sources.base, len(fit.table.observed)
    centered: Array = source.values[0] - base.mean[:, group, None]
    if isinstance(source, Polychoric):
        cuts = source.cuts[..., 0]
        means = -np.diff(bivariate.density(cuts), axis=0, prepend=0.0, append=0.0) / bivariate.shares(cuts)
        means = np.vstack([means, np.full(len(source.items), np.nan)]).T * base.sd[source.items, group, None]
        centered[source.items] = np.take_along_axis(means, source.codes, axis=1)
    return centered[:p]


def _proxies(estimator: Corrected, group: int, centered: Array) -> Array:
    measured, members = estimator.measured, estimator.measurement.members[: len(estimator.table.latent)]
    weights = members * measured.weights[:, group]
    proxies: Array = (
        weights @ or_zero(centered) / ((weights * measured.loadings[:, group]) @ ~np.isnan(centered))
    )
    return proxies + measured.means[: len(members), group, None]


def _regression_scores(fit: Fit, group: int, centered: Array) -> Array:
    """Each factor's best linear prediction from the cells that a row has, under the fitted linear model."""
    paths, count, p = fit.estimator.paths, len(fit.table.latent), len(centered)
    implied, vectors = (
        a[group] for a in paths.derivatives(fit.estimator.linear_values(fit.estimator.base.values))
    )
    with_factors = vectors[:, p + len(paths.parents) :][:, :count]
    scores = np.full((count, centered.shape[1]), np.nan)
    if not np.isfinite(implied).all():
        return scores
    sd = fit.estimator.sources.base.sd[:p, group, None]
    correlation, cross, standardized = implied[:p, :p] / sd / sd.T, with_factors[:p] / sd, centered / sd
    patterns, pattern_of = np.ones((1, p), dtype=bool), np.zeros(centered.shape[1], dtype=int)
    if fit.sample.incomplete:
        patterns, pattern_of = np.unique(~np.isnan(centered.T), axis=0, return_inverse=True)
    by_pattern = np.split(np.argsort(pattern_of, kind="stable"), np.cumsum(np.bincount(pattern_of))[:-1])
    for present, rows in zip(patterns, by_pattern, strict=True):
        weights = np.linalg.lstsq(correlation[np.ix_(present, present)], cross[present])[0]
        scores[:, rows] = weights.T @ standardized[np.ix_(present, rows)] + with_factors[p, :, None]
    return scores


def factor_scores(fit: Fit) -> Array:
    """(factors, rows of the sample): the proxies of `mom` and `croon`, or else regression scores."""
    estimator, parts = fit.estimator, []
    for group in range(fit.groups):
        centered = _responses(fit, group)
        parts.append(
            _proxies(estimator, group, centered)
            if isinstance(estimator, Corrected)
            else _regression_scores(fit, group, centered)
        )
    return np.concatenate(parts, axis=1)

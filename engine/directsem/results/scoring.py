"""What a result keeps of its fit, so that factor scores never need the fit again."""

from collections.abc import Sequence

import numpy as np

from directsem.inference.fit import Fit
from directsem.moments import bivariate
from directsem.numerics.stacks import Array
from directsem.results.implied import implied_moments
from directsem.schema.measures import Descriptive, Scoring, ScoringTerm


def category_means(cuts: Sequence[float | None]) -> Array:
    """E(z | a < z < b) = (φ(a) - φ(b)) / (Φ(b) - Φ(a)) for a standard normal z, between each pair of cuts."""
    inner = np.array(cuts, dtype=float)
    return -np.diff(bivariate.density(inner), prepend=0.0, append=0.0) / bivariate.shares(inner)


def scoring(fit: Fit, descriptives: Sequence[Descriptive]) -> list[Scoring]:
    """One for each group, or none if the fit has no factors or no rows."""
    estimator, observed = fit.estimator, fit.table.observed
    if not fit.table.latent or fit.table.two_level or fit.imputed or fit.sample.covariance is not None:
        return []
    linear, values = estimator.paths.table, estimator.linear
    moments, found = estimator.sources.base, []
    for g, group in enumerate(fit.sample.group_names):
        rows = [(linear.parameters[row], values[row, g]) for row in linear.rows("=~", "~", "~~", "~1")]
        terms = [ScoringTerm(lhs=p.lhs, op=p.op, rhs=p.rhs, value=value) for p, value in rows]
        means = implied_moments(terms, linear.variables)[0]
        means[: len(observed)] = moments.mean[: len(observed), g] + fit.sample.center[: len(observed), 0]
        sds = dict(zip(observed, moments.sd[:, g].tolist(), strict=False))
        found.append(
            Scoring(
                group=group,
                means=dict(zip(linear.variables, means.tolist(), strict=True)),
                sds=sds,
                responses={
                    d.name: (category_means(d.thresholds) * sds[d.name]).tolist()
                    for d in descriptives
                    if d.thresholds and d.group == group and d.name in sds
                },
                terms=[term for term in terms if term.op != "~1"],
            )
        )
    return found

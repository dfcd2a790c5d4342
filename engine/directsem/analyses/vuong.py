"""Vuong's (1989) tests of two models that are not nested, as in Merkle, You and Preacher (2016)."""

from functools import partial
from typing import cast

import numpy as np
from scipy import linalg, special

from directsem.analyses.assessed import Assessed
from directsem.analyses.distances import distances
from directsem.estimators.likelihood.ml import MaximumLikelihood
from directsem.inference.uncertainty import two_sided_p
from directsem.numerics.stacks import Array
from directsem.schema.steps import Vuong


def row_likelihoods(model: Assessed) -> Array:
    """-(D² + log|Σ|) / 2, each row's log-likelihood but for a constant."""
    sample, implied = model.sample, model.estimator.local.implied
    means = implied.mean - sample.center
    parts = (
        distances(sample.values[0, :, span], means[:, g], implied.covariance[..., g])
        for g, span in enumerate(sample.groups)
    )
    return -np.concatenate([squares + log_determinants for squares, log_determinants in parts]) / 2


def weighted_chi_square_p(value: float, weights: Array) -> float:
    """P(Σ w χ²₁ > value), by a chi-square with the same three moments (Imhof 1961)."""
    first, second, third = ((weights**power).sum() for power in (1, 2, 3))
    df = second**3 / third**2
    return float(special.chdtrc(df, max((value - first) * np.sqrt(df / second) + df, 0.0)))


def _distinguishable_p(first: Assessed, second: Assessed, variance: float) -> float:
    """N ω² follows Σ λ² χ²₁ for the roots λ of B diag(A₁⁻¹, -A₂⁻¹).

    B is the covariance of both models' row scores, and A each one's observed information.
    """
    sample, models = first.sample, (first, second)
    scores = [model.estimator.influence(True).features for model in models]
    bases = [model.basis.reshape(model.space.groups, -1, model.space.size) for model in models]

    def both(group: int, rows: slice) -> Array:
        own = (basis[group].T @ score[group](rows) for basis, score in zip(bases, scores, strict=True))
        return np.concatenate(list(own), axis=1) * sample.counts[group]

    size = first.space.size + second.space.size
    within = sample.covariance_within([partial(both, g) for g in range(first.space.groups)], size)
    one, other = (cast(MaximumLikelihood, model.estimator).inverse_hessian[..., 0] for model in models)
    roots = np.linalg.eigvals(within.sum(axis=0) / sample.n @ linalg.block_diag(one, -other)).real
    return weighted_chi_square_p(variance, roots**2)


def vuong(first: Assessed, second: Assessed) -> Vuong:
    """z = Σ d / √Var(Σ d) for the rows' differences d in log-likelihood. The variance follows the design."""
    sample, gaps = first.sample, row_likelihoods(second) - row_likelihoods(first)
    counts, weighted = np.array(sample.counts), gaps if sample.weights is None else gaps * sample.weights
    centered = [gaps[span] - weighted[span].mean() for span in sample.groups]
    features = [partial(lambda own, rows: own[None, None, rows].copy(), own) for own in centered]
    variance = float(counts @ sample.covariance_of(features, (1, 1))[0] @ counts)
    z = weighted.sum() / np.sqrt(variance)
    plain = not sample.is_survey and sample.design.replicates is None
    return Vuong(
        z=z,
        p=float(two_sided_p(z, sample.design.df)),
        distinguishable_p=_distinguishable_p(first, second, variance) if plain else None,
    )

"""The fit of each level. The rows outnumber the clusters, so overall indices mostly describe level 1.

For clusters of one size the likelihood ratio is (N - J) F(S_W, Σ_W) plus a part for the J cluster means
(Muthén 1994). So level 1's statistic is taken as the first, and level 2's as the rest. Each is close to that
of a model which is saturated at the other level (Ryu and West 2009).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from directsem.diagnostics.fit_notices import p_text
from directsem.diagnostics.hypotheses import NO_DEGREES_OF_FREEDOM, chi_square
from directsem.diagnostics.overall_fit import cfi, rmsea, srmr, tli
from directsem.errors import series
from directsem.estimators.likelihood.levels import TwoLevelML
from directsem.inference.fit import Fit
from directsem.model.statements import level_of, only_within, plain_name
from directsem.moments.levels import intraclass_correlations
from directsem.numerics import stacks
from directsem.numerics.stacks import Array
from directsem.objectives.likelihood import discrepancy
from directsem.schema.base import Notice, Test
from directsem.schema.fit import LevelFit


def _shares(fit: TwoLevelML) -> tuple[list[float], list[int]]:
    """Each level's statistic and degrees of freedom. A parameter that both have counts at level 1."""
    whole, within = fit.test(scaled=False), np.ix_(*[fit.each[0].levels.within] * 2)
    observed, implied = (each[within] for each in fit.residual_moments()[:2])
    p, table = len(observed), fit.table
    misfit = (
        discrepancy(*stacks.invert(implied), observed, np.zeros(observed.shape[1:]))
        - stacks.invert(observed)[1]
        - p
    )
    statistic = float(misfit @ [own.n - len(own.sizes) for own in fit.each])
    rows = [level_of((q := table.parameters[row]).lhs) == 1 and q.op != "~1" for row in fit.space.rows]
    free = np.linalg.matrix_rank(fit.space.spread(np.eye(fit.space.size))[np.tile(rows, fit.groups)])
    df = fit.groups * p * (p + 1) // 2 - int(free)
    return [statistic, whole.value - statistic], [df, whole.df - df]


def level_fits(fit: TwoLevelML, scaling: float, copies: int) -> Iterator[LevelFit]:
    """`scaling` is that of the whole statistic. `fit` may be to a stack of several `copies` of the data."""
    (observed, implied, _), levels = fit.residual_moments(), fit.each[0].levels
    clusters = np.array([len(own.sizes) for own in fit.each])
    parts = zip(
        *_shares(fit),
        *_shares(fit.independent),
        (levels.within, levels.between),
        (np.array(fit.sample.counts), clusters),
        strict=True,
    )
    for level, (statistic, df, null, null_df, own, sizes) in enumerate(parts, 1):
        block, statistic, null, counts = np.ix_(own, own), statistic / copies, null / copies, sizes / copies
        sd, fitted = (np.sqrt(stacks.diagonal(each[block])) for each in (observed, implied))
        residual = srmr(observed[block] / sd / sd[:, None], implied[block] / fitted / fitted[:, None], None)
        found = LevelFit(
            level=level,
            chi_square=Test(df=0, note=NO_DEGREES_OF_FREEDOM),
            srmr=residual @ counts / counts.sum(),
        )
        if df > 0 and np.isfinite(statistic):
            misfit, null_misfit = max(statistic, 0.0) - scaling * df, null - scaling * null_df
            found.chi_square = chi_square(statistic / scaling, df)
            found.rmsea, found.rmsea_lower, found.rmsea_upper = rmsea(
                max(statistic, 0.0), scaling, df, counts.sum(), fit.groups
            )
            if null_misfit > 0 and null_df > 0:
                found.cfi, found.tli = cfi(misfit, null_misfit), tli(misfit, df, null_misfit, null_df)
        yield found


def about_levels(levels: Sequence[LevelFit]) -> Iterator[Notice]:
    for own in levels:
        if own.level == 2 and own.chi_square.p is not None and own.chi_square.p < 0.05:
            yield Notice(
                code="level_rejected",
                message=f"The test of fit rejects the model between clusters ({p_text(own.chi_square.p)}), "
                "which the overall indices hardly show.",
            )


def shares_between(fit: Fit) -> Array:
    """Each column's intraclass correlation, (columns, groups).

    That of a column with two parts is σ²_B / (σ²_B + σ²_W). Any other's is by analysis of variance.
    """
    sample, clusters = fit.sample, fit.sample.design.clusters
    found = np.full((len(sample.names), fit.groups), np.nan)
    for g, span in enumerate(sample.groups) if clusters is not None else ():
        found[:, g] = intraclass_correlations(sample.values[0, :, span], np.asarray(clusters)[span])
    if fit.table.two_level:
        variances, parts = stacks.diagonal(fit.estimator.moments.covariance), fit.table.parts_of_columns
        split = (parts.sum(axis=1) @ parts) > 1
        found[split] = (variances / (parts.T @ parts @ variances))[split]
        found[~split & [level_of(name) == 2 for name in sample.names]] = np.nan
    return found


def about_unsplit(fit: Fit) -> Iterator[Notice]:
    """Without a cluster effect, an intraclass correlation has the variance 2 / (N (n - 1))."""
    sample, unsplit = fit.sample, only_within(fit.table.observed)
    size = sample.n / len(np.unique(np.asarray(sample.design.clusters)))
    least = max(0.05, 3 * (2 / (sample.n * max(size - 1, 1))) ** 0.5)
    shares = zip(map(plain_name, sample.names), shares_between(fit).mean(axis=1), strict=True)
    if found := [f"'{name}' ({share:.2f})" for name, share in shares if name in unsplit and share > least]:
        yield Notice(
            code="unsplit_variable",
            message="Some variables stand at level 1 only, although their intraclass correlations show that "
            f"they differ between clusters: {series(found)}. Their paths blend the effects within and "
            "between clusters.",
        )

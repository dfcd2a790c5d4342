"""The chi-square test of the whole model, and the indices that follow from it.

An index takes a statistic T with the mean c df under the model, so that T - c df estimates N times the
misfit.
"""

from typing import Any, Literal

import numpy as np
from scipy import special

from directsem.diagnostics.hypotheses import NO_DEGREES_OF_FREEDOM, chi_square
from directsem.diagnostics.pooled_tests import PooledTests
from directsem.estimators.likelihood.iterative import Iterative
from directsem.inference.fit import Fit
from directsem.numerics import stacks
from directsem.numerics.stacks import Array, upper_triangle
from directsem.schema.base import Test
from directsem.schema.fit import Convergence, Indices, OverallFit
from directsem.schema.measures import Matrix


def rmsea(statistic: float, scaling: float, df: float, n: float, groups: int) -> list[float]:
    """√(G (T - c df) / (N df)), and the ends of its 90% interval (Brosseau-Liard, Savalei and Li 2012)."""
    scaled = statistic / scaling
    ends = [special.chndtrinc(scaled, df, p) if special.chdtr(df, scaled) > p else 0.0 for p in (0.95, 0.05)]
    return [float(np.sqrt(max(excess, 0.0) * scaling * groups / (df * n))) for excess in (scaled - df, *ends)]


def cfi(misfit: float, baseline_misfit: float) -> float:
    """1 - (T - c df) / (T₀ - c₀ df₀), kept between 0 and 1 (Brosseau-Liard and Savalei 2014)."""
    return 1 - misfit / max(misfit, baseline_misfit) if misfit > 0 else 1.0


def tli(misfit: float, df: int, baseline_misfit: float, baseline_df: int) -> float:
    """1 - [(T - c df) / df] / [(T₀ - c₀ df₀) / df₀]."""
    return 1 - misfit / df * baseline_df / baseline_misfit


def srmr(observed: Array, implied: Array, means: Array | None) -> Array:
    """The root mean square of (s_ij - σ_ij) / √(s_ii s_jj) for i ≤ j, and of any means' residuals, by
    group.
    """
    p, variances = len(observed), stacks.diagonal(observed)
    squares = ((observed - implied) ** 2 / variances / variances[:, None])[upper_triangle(p)]
    return np.sqrt((squares if means is None else np.vstack([squares, means**2 / variances])).mean(axis=0))


Scaled = tuple[float | None, float] | None


def _indices(
    own: Scaled, df: int, baseline: Scaled, baseline_df: int, n: float, groups: int
) -> Indices | None:
    if own is None or own[0] is None or not (np.isfinite(own[0]) and own[1] > 0):
        return None
    statistic = max(own[0], 0.0)
    found = dict(
        zip(("rmsea", "rmsea_lower", "rmsea_upper"), rmsea(statistic, own[1], df, n, groups), strict=True)
    )
    if (
        baseline
        and baseline[0] is not None
        and (null := baseline[0] - baseline[1] * baseline_df) > 0
        and baseline_df
    ):
        misfit = statistic - own[1] * df
        found |= {"cfi": cfi(misfit, null), "tli": tli(misfit, df, null, baseline_df)}
    return Indices(**found)


def _tests(reference: Iterative | PooledTests, scaled: bool) -> dict[str, Any]:
    own = reference.test(scaled)
    if own.df <= 0:
        return {"chi_square": Test(df=0, note=NO_DEGREES_OF_FREEDOM), "note": NO_DEGREES_OF_FREEDOM}
    if not np.isfinite(own.value):
        note = "The saturated model has no estimate, as too many cells are missing. So there is no test."
        return {"chi_square": Test(df=own.df, note=note), "note": note}
    null, sample = reference.baseline(scaled), reference.sample
    found: dict[str, Any] = {
        "chi_square": chi_square(own.value, own.df),
        "baseline": chi_square(null.value, null.df),
    }

    def indices(statistic: Scaled, baseline: Scaled, n: int = reference.rows_in_test) -> Indices | None:
        return _indices(statistic, own.df, baseline, null.df, n, reference.groups)

    main = found["plain"] = indices((own.value, 1.0), (null.value, 1.0))
    if own.scaled is not None or sample.incomplete:
        found["robust"] = indices(own.population, null.population, sample.n)
    if own.scaled is not None and own.scaling > 0:
        found |= {
            "unadjusted": found["chi_square"],
            "chi_square": chi_square(own.scaled, own.df),
            "scaling_factor": own.scaling,
        }
        found["baseline"] = chi_square(null.value if null.scaled is None else null.scaled, null.df)
        found["scaled"] = indices((own.scaled, 1.0), (null.scaled, 1.0))
        if found["scaled"] and not own.shifted:
            # As in lavaan, the interval takes T itself as a chi-square on c df degrees of freedom.
            ends = rmsea(max(own.value, 0.0), 1.0, own.scaling * own.df, sample.n, reference.groups)[1:]
            found["scaled"].rmsea_lower, found["scaled"].rmsea_upper = ends
        main = found["robust"] or found["scaled"]
        if not found["robust"]:
            found["note"] = "The indices are the scaled ones, as the robust ones do not exist for these data."
    elif scaled:
        found["note"] = (
            "The statistic is not scaled, because the estimate of its scaling factor is not positive."
        )
    if main and main.cfi is None:
        found["note"] = "CFI and TLI do not exist, because the baseline model is not rejected."
    return found | dict(main or ())


def overall_fit(fit: Fit, reference: Iterative | str, pooled: PooledTests | None = None) -> OverallFit:
    """`reference` is the model's own fit, or why there is none.

    With imputations it is that of their stack.
    """
    sample, name = fit.sample, "DWLS" if fit.table.ordinal else "ML"
    whole = not fit.table.products or (not isinstance(reference, str) and reference.table.columns)
    scope: Literal["model", "measurement"] = "model" if whole else "measurement"
    if isinstance(reference, str):
        note = f"The model has no {name} fit, so it has no chi-square or indices. {reference}"
        return OverallFit(
            scope=scope, estimator=name.lower(), method="none", chi_square=Test(note=note), note=note
        )
    scaled = (pooled.each[0] if pooled else reference).scales_test
    (observed, implied, means), tests = reference.residual_moments(), _tests(pooled or reference, scaled)
    sd, fitted_sd = np.sqrt(stacks.diagonal(observed)), np.sqrt(stacks.diagonal(implied))
    differences = stacks.batch_first(observed / sd / sd[:, None] - implied / fitted_sd / fitted_sd[:, None])
    names = [name for name in reference.table.observed if name not in reference.table.covariates]
    return OverallFit(
        scope=scope,
        estimator=reference.name,
        method=reference.test_name(scaled and "unadjusted" in tests)
        + ", pooled over the imputations" * bool(pooled),
        srmr=float(srmr(observed, implied, means) @ sample.counts / sample.n),
        convergence=Convergence(converged=True, iterations=int(reference.minimum.iterations[0])),
        residuals=[
            Matrix.of(names, each, group) for each, group in zip(differences, sample.group_names, strict=True)
        ],
        **tests | (pooled.further(scaled) if pooled else reference.criteria()),
    )

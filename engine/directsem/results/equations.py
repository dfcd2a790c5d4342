"""The equations of a two-stage fit, in observed names, with their tests."""

import numpy as np

from directsem.diagnostics.instruments import InstrumentTests
from directsem.diagnostics.suggestions import Suggestions
from directsem.estimators.two_stage import TwoStage
from directsem.results.estimates import Estimates
from directsem.results.schema import Equation, RidgeChoice


def _ridge(fit: TwoStage, index: int, group: int, unpenalized: list[float]) -> RidgeChoice | None:
    if fit.penalties is None:
        return None
    grid = list(fit.settings.grid)
    if len(grid) == 1:
        return RidgeChoice(penalty=grid[0], unpenalized=unpenalized)
    penalty, curve = float(fit.penalties[index, group]), fit.cv_errors[index, group].tolist()
    return RidgeChoice(
        penalty=penalty,
        cv_error=curve[grid.index(penalty)],
        grid=grid,
        cv_curve=curve,
        unpenalized=unpenalized,
    )


def equations(estimates: Estimates, fit: TwoStage, tests: InstrumentTests) -> list[Equation]:
    system, table, results, found = fit.system, fit.table, tests.run(), []
    reported = fit.penalize(fit.base.values.copy(), fit.base.values)
    for g, group in enumerate(fit.sample.group_names):
        rows, core, unpenalized = estimates.rows[g], reported[:, g].tolist(), fit.unpenalized[:, g].tolist()
        for index, e in enumerate(system.regressions):
            own, slopes = results[index, g], list(zip(e.rows[: e.free], e.units, strict=False))
            intercept = table.intercept_row(e.target)
            # The table's intercept is the equation's own only while nothing has shifted it.
            same = fit.sample.has_means and rows[intercept]["est"] == core[intercept]
            found.append(
                Equation(
                    dependent=system.names[e.dependent],
                    predictors=[system.names[column] for column in e.predictors],
                    instruments=[system.names[column] for column in own.instruments],
                    group=group,
                    slopes=[core[row] / unit for row, unit in slopes],
                    slopes_se=[rows[row]["se"] / abs(unit) for row, unit in slopes],
                    intercept=core[intercept] * e.scale if fit.sample.has_means else None,
                    intercept_se=rows[intercept]["se"] * abs(e.scale) if same else None,
                    sargan=own.sargan,
                    robust_overidentification=own.robust,
                    first_stage=own.first_stage,
                    anderson_rubin=own.confidence_sets,
                    suspects=own.suspects,
                    ridge=_ridge(fit, index, g, [unpenalized[row] / unit for row, unit in slopes]),
                )
            )
    return found


def explain_suspects(found: list[Equation], tests: InstrumentTests, suggestions: Suggestions) -> None:
    table, regressions = tests.fit.table, tests.system.regressions
    for (group, index), equation in zip(np.ndindex(tests.fit.groups, len(regressions)), found, strict=True):
        if table.products and regressions[index].target in table.structural:
            continue
        for suspect in equation.suspects:
            if suspect.instrument in table.observed:
                residual = tests.residuals[group, index]
                suspect.explanations = suggestions.explaining(
                    table.position[suspect.instrument], residual, group
                )

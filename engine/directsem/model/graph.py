"""Which variables and errors a model allows to be correlated."""

from collections.abc import Iterable

import numpy as np

from directsem.errors import DirectSEMError
from directsem.model.paths import reachable
from directsem.model.statements import Parameter
from directsem.model.table import Table
from directsem.numerics.stacks import Array


class Graph:
    def __init__(self, table: Table) -> None:
        self.position = position = table.position
        arrows = np.zeros((len(position), len(position)), dtype=bool)
        for row in table.rows("=~", "~"):
            to, parts = table.ends(row)
            arrows[position[to], [position[part] for part in parts]] = True
        self.errors_covary = np.zeros_like(arrows)
        for row in table.rows("~~"):
            a, b = position[table.parameters[row].lhs], position[table.parameters[row].rhs]
            self.errors_covary[a, b] = self.errors_covary[b, a] = True
        self.descends = reachable(arrows)
        """[variable, ancestor], with each variable its own ancestor."""
        reach = self.descends.astype(float)
        self._with_error = reach @ self.errors_covary > 0
        self.correlated = self._with_error @ reach.T > 0

    def clear_of(self, errors: Iterable[str]) -> Array:
        """For each variable, whether it is uncorrelated with the errors of all these variables."""
        return ~self._with_error[:, [self.position[name] for name in errors]].any(axis=1)


def _unsupported(p: Parameter, what: str, problem: str) -> DirectSEMError:
    return p.place.error("unsupported_model", f"{what} cannot be used here: {problem}.")


def require_separate_indicators(table: Table, what: str) -> None:
    """Refuses a model that does not split into a measurement part and regressions among the rest."""
    structural = set(table.structural)
    for p in table.parameters:
        names = {p.lhs, *p.parts}
        indicator = min(names - structural, default=None)
        if p.op == "~" and indicator:
            raise _unsupported(p, what, f"the indicator '{indicator}' takes part in the regression '{p}'")
        if p.op == "~~" and p.value != 0 and indicator and names & structural:
            raise _unsupported(p, what, f"'{p}' correlates an indicator's error with a structural variable")


def require_structural_form(table: Table, what: str) -> None:
    """Also refuses what restricts the structural variables' disturbances, other than zero covariances."""
    require_separate_indicators(table, what)
    structural = set(table.structural)
    for row, p in enumerate(table.parameters):
        if p.op != "~~" or not {p.lhs, *p.parts} <= structural:
            continue
        if not p.free and (p.value != 0 or p.lhs == p.rhs):
            problem = f"'{p}' is fixed; structural variances must be free, and covariances free or 0"
            raise _unsupported(p, what, problem)
        if row in table.constrained:
            raise _unsupported(p, what, f"'{p}' is under an equality constraint")

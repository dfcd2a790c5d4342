"""What a questionnaire does to simulated answers: categories and gaps."""

from collections.abc import Mapping
from typing import cast

import numpy as np
from scipy import special

from directsem.errors import invalid, suggestion
from directsem.model.statements import plain_name
from directsem.model.table import Table
from directsem.numerics.stacks import Array
from directsem.schema.request import Likert, MissingCells


def _thresholds(likert: Likert) -> Array:
    if (likert.categories is None) == (likert.thresholds is None):
        raise invalid("'likert' needs either 'categories' or 'thresholds'.")
    if likert.thresholds and (np.diff(likert.thresholds) <= 0).any():
        raise invalid("'likert.thresholds' must increase.")
    return np.array(likert.thresholds or np.linspace(-2.5, 2.5, (likert.categories or 0) + 1)[1:-1])


class Questionnaire:
    """Items are the factors' indicators, or in a population without factors every variable."""

    def __init__(
        self, table: Table, means: Array, sd: Array, likert: Likert | None, missing: MissingCells | None
    ) -> None:
        """`means` and `sd` are those of the table's columns."""
        self.means, self.sd, self.names = means[:, None], sd[:, None], table.inputs
        measured = {
            plain_name(name) for name in table.observed if name not in table.structural or not table.latent
        }
        items = [index for index, name in enumerate(self.names) if name in measured]
        self.cuts = {item: means[item] + sd[item] * _thresholds(likert) for item in items} if likert else {}
        """In each column's own units."""
        self.cause, self.rates = None, dict[int, float]()
        if missing and missing.depends_on is not None:
            self.cause = self._column("depends_on", missing.depends_on)
        if missing and isinstance(missing.rate, dict):
            self.rates = {self._column("rate", name): rate for name, rate in missing.rate.items()}
        elif missing:
            self.rates = {item: cast(float, missing.rate) for item in items if item != self.cause}

    def _column(self, option: str, name: str) -> int:
        if name not in self.names:
            hint = suggestion(name, self.names)
            raise invalid(
                f"'missing_cells.{option}' names '{name}', which the population does not observe.{hint}"
            )
        return self.names.index(name)

    def apply(self, values: Array, random: np.random.Generator, stated: Mapping[int, Array]) -> Array:
        """`stated` are the cut points that the population itself gives to this group."""
        cause = None if self.cause is None else ((values - self.means) / self.sd)[:, self.cause, None]
        for item, cuts in {**self.cuts, **stated}.items():
            values[:, item] = 1 + np.searchsorted(cuts, values[:, item])
        if items := list(self.rates):
            urge = random.standard_normal(values[:, items].shape)
            urge = urge if cause is None else (urge + cause) / np.sqrt(2)
            limits = -special.ndtri(list(self.rates.values()))[:, None]
            values[:, items] = np.where(urge > limits, np.nan, values[:, items])
        return values

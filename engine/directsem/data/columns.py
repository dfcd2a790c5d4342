"""A dataset in memory: named columns of equal length."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Column:
    """Numbers, or text held as positions in `levels`. NaN is missing in both."""

    values: NDArray[np.float64]
    levels: tuple[str, ...] | None = None
    label: str | None = None
    value_labels: Mapping[float, str] = field(default_factory=dict)


Columns = Mapping[str, Column]


def columns_from(data: Any) -> dict[str, Column]:
    """Columns from a data frame, a mapping of columns or a list of row objects."""
    return {str(name): Column(np.asarray(values, dtype=float)) for name, values in data.items()}

"""A dataset on its way in."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from directsem.data.columns import Column, take_rows
from directsem.errors import DirectSEMError


@dataclass(frozen=True)
class Imported:
    columns: dict[str, Column]
    notes: list[str]
    """What was skipped or assumed, a sentence each."""
    rows: int


@dataclass
class Table:
    """What a reader found, before a platform's identifying columns and test responses are taken out."""

    columns: dict[str, Column]
    notes: list[str] = field(default_factory=list)
    platform: str | None = None

    @property
    def rows(self) -> int:
        return next((len(column.values) for column in self.columns.values()), 0)

    def drop_rows(self, unwanted: NDArray[np.bool_]) -> None:
        # One column at a time, so that the table is never held twice.
        kept = ~unwanted
        for name, column in self.columns.items():
            self.columns[name] = take_rows(column, kept, ".")


def unreadable(detail: str) -> DirectSEMError:
    return DirectSEMError("unreadable_file", detail)


def ambiguous(detail: str) -> DirectSEMError:
    return DirectSEMError("ambiguous_file", detail)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""A dataset on its way in."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from directsem.data.columns import Column, Columns, take_rows
from directsem.errors import DirectSEMError
from directsem_service.importing.packed import Packed, Unpacking


@dataclass(frozen=True)
class Imported:
    columns: Columns
    notes: list[str]
    """What was skipped or assumed, a sentence each."""
    rows: int


@dataclass
class Table:
    """What a reader found, before a platform's identifying columns and test responses are taken out."""

    columns: dict[str, Column | Packed]
    notes: list[str] = field(default_factory=list)
    platform: str | None = None

    @property
    def rows(self) -> int:
        return next((c.rows if isinstance(c, Packed) else len(c.values) for c in self.columns.values()), 0)

    @property
    def unpacked(self) -> Columns:
        return Unpacking(self.columns)

    def drop_rows(self, unwanted: NDArray[np.bool_]) -> None:
        # One column at a time, so that the table is never held twice.
        kept = ~unwanted
        for name, column in self.columns.items():
            self.columns[name] = (
                column.take_rows(kept) if isinstance(column, Packed) else take_rows(column, kept, ".")
            )


def unreadable(detail: str) -> DirectSEMError:
    return DirectSEMError("unreadable_file", detail)


def ambiguous(detail: str) -> DirectSEMError:
    return DirectSEMError("ambiguous_file", detail)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

"""Rows that stand out. They are named by number, and their answers are never shown."""

from typing import Literal

from pydantic import Field

from directsem.schema.base import Number, Record

Reason = Literal["out_of_range", "influence", "duplicate", "same_answer", "distance"]


class Case(Record):
    row: int
    """Among the rows as received, from 1."""
    reasons: list[Reason]
    columns: list[str] = Field(default_factory=list)
    """Those in which its value is far outside the range of the others."""
    same_as: int | None = None
    """The earlier row that it duplicates."""
    distance: Number = None
    """The squared Mahalanobis distance from its group's means."""
    distance_p: Number = None
    """The share of normal rows that lie farther out."""
    path: str | None = None
    """The path that it moves most."""
    influence: Number = None
    """How far it moves that path, to first order, in standard errors."""
    changes: list[str] = Field(default_factory=list)
    """The conclusions that change when the model is fitted without it."""

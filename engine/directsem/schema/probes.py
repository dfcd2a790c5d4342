"""Simple slopes and curves of products."""

from typing import Literal

from pydantic import Field

from directsem.schema.base import Number, Record
from directsem.schema.estimates import Estimate
from directsem.schema.measures import AtLevel


class SimpleSlope(Estimate):
    at: dict[str, float]
    """Moderator values, in their own units. Other moderators are at their centre."""
    labels: dict[str, str] = Field(default_factory=dict)
    """What those values are called, such as `mean - 1 SD` or a level's label."""


class Distribution(Record):
    """A histogram. A factor's is of its items' sum, with the factor's mean and variance."""

    edges: list[float]
    shares: list[Number]


class ConditionalEffect(SimpleSlope, AtLevel):
    """The effect of `source` on `outcome`, at some values of whatever moderates it."""

    kind: Literal["indirect", "total_indirect", "direct", "total"]
    source: str
    outcome: str
    through: list[str]
    """The mediators of an `indirect` effect, in order."""
    group: str | None = None
    std: Number = None
    """In standard deviations of both."""
    index: dict[str, Estimate] = Field(default_factory=dict)
    """The index of moderated mediation: an indirect effect's change for one unit of a moderator, where that
    is the same at all of its values.
    """


class Curve(Record):
    """A line with a pointwise band."""

    at: dict[str, float] = Field(default_factory=dict)
    labels: dict[str, str] = Field(default_factory=dict)
    x: list[float]
    y: list[Number]
    lower: list[Number]
    upper: list[Number]


class Region(Record):
    """A stretch of the moderator. A null end is unbounded."""

    lower: Number
    upper: Number
    slope: Literal["negative", "not significant", "positive"]


class Probe(Record):
    """How the slope of `outcome` on `focal` changes along `moderator`, which for a curve is `focal`."""

    outcome: str
    term: str
    focal: str
    moderator: str
    group: str | None = None
    center: dict[str, float]
    """Where each variable of the term is centred."""
    levels: dict[str, tuple[str, str]] = Field(default_factory=dict)
    """For a moderator that stands for a level of a text column, what its values 0 and 1 mean."""
    simple_slopes: list[SimpleSlope]
    distribution: Distribution | None = None
    """Where the moderator's data lie."""
    johnson_neyman: list[float]
    """Moderator values at which the slope's test changes its verdict."""
    regions: list[Region]
    turning_point: Estimate | None = None
    slope_curve: Curve
    """The slope along the moderator."""
    outcome_curves: list[Curve]
    """The expected outcome along `focal`, one for each moderator value; past 64, for the ends and middle."""
    note: str | None = None

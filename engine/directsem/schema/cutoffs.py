"""Cut-offs for fit indices, simulated for one model and sample size."""

from pydantic import Field

from directsem.schema.base import Number, Record


class CutoffLevel(Record):
    """Level 0 is the fitted model taken as true. Each further level omits more from it."""

    level: int
    omitted: list[str] = Field(default_factory=list)
    """What the population has and the model lacks, with standardised values."""
    draws: int
    """Samples that had a fit."""
    cfi: Number = None
    """At level 0, 95% of samples fit better than this. At others, 95% fit worse (failing that, 90%).

    It is null where the index cannot tell that level from level 0.
    """
    rmsea: Number = None
    srmr: Number = None


class SimulatedCutoffs(Record):
    levels: list[CutoffLevel]
    conclusion: str
    """Where the observed indices lie among them."""

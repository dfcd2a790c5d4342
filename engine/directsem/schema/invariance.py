"""What a test of measurement invariance finds."""

from directsem.schema.base import Number, ParameterName, Record
from directsem.schema.estimates import Estimate


class Permuted(Record):
    """A step against its distribution when rows are dealt to the groups at random."""

    draws: int
    """Those in which the models had a fit."""
    p: Number = None
    """Of the rise in the unscaled chi-square; for the configural step, of the chi-square itself."""
    cfi_p: Number = None
    """Of the fall in the plain CFI; for the configural step, of CFI itself."""
    cfi_critical: Number = None
    """The change in that CFI, or the configural CFI, below which 5% of the permutations lie."""


class ItemTest(ParameterName):
    """The score test of one equality across groups or waves. With waves it has the first wave's names."""

    step: str
    """The step that brings it in, and in which it is tested."""
    statistic: Number
    """Scaled where the step's test is."""
    unadjusted: Number
    df: int
    p: Number
    p_holm: Number = None
    """Adjusted over all of `items`."""
    effect: Number
    """dMACS, in the item's pooled standard deviations. For an error variance, the change in its root."""
    largest_in: str
    """The group or wave that differs most from the first."""


class LatentMean(Estimate):
    """A factor's mean in `second` minus that in `first`, in the scalar model."""

    factor: str
    first: str
    second: str
    d: Number
    """Cohen's d: the difference over the factor's pooled standard deviation."""
    partial: Estimate | None = None
    """The difference once the result's `group_partial` is freed."""
    partial_d: Number = None
    shift: Number = None
    """`partial_d` minus `d`."""

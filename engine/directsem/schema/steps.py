"""Models that are tested against one another."""

from typing import Literal

from directsem.schema.base import Number, Record, Test
from directsem.schema.fit import OverallFit
from directsem.schema.invariance import Permuted


class Step(Record):
    """One of several models, listed from the least restricted."""

    name: str
    model: str
    """As lavaan syntax."""
    fit: OverallFit
    against: str | None = None
    """The nearest earlier step in which this one is nested."""
    difference: Test | None = None
    """The chi-square difference test against that step."""
    cfi_change: Number = None
    """This step's index minus that one's."""
    rmsea_change: Number = None
    srmr_change: Number = None
    permutation: Permuted | None = None


class Vuong(Record):
    """Vuong's tests of two models that are not nested."""

    z: Number
    """Positive where `second` has the higher likelihood."""
    p: Number
    """Two-sided, that both are equally close to the truth."""
    distinguishable_p: Number = None
    """That both give each row the same likelihood. Unless this is small, `p` says nothing."""


class ModelPair(Record):
    """`second` has at least as many degrees of freedom as `first`."""

    first: str
    second: str
    relation: Literal["nested", "equivalent", "not_nested", "different_variables"]
    difference: Test | None = None
    aic_difference: Number = None
    """`second` minus `first`, from the likelihood of all variables. The lower is the better."""
    bic_difference: Number = None
    vuong: Vuong | None = None
    conclusion: str

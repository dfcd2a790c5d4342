"""What simulated samples say of an estimator."""

from directsem.schema.base import Number, ParameterName, Record
from directsem.schema.measures import AtLevel


class StudyRow(AtLevel, ParameterName):
    """One parameter under one estimator and sample size. `_mcse` fields are Monte Carlo errors.

    A row whose `lhs` is a class of `group_equal` is the Wald statistic of those ties, given the earlier
    classes.
    """

    group: str | None = None
    estimator: str
    n: int
    true: Number
    mean: Number
    median: Number
    bias: Number
    sd: Number
    mse: Number
    mean_se: Number
    coverage: Number
    power: Number
    mean_mcse: Number
    bias_mcse: Number
    sd_mcse: Number
    mse_mcse: Number
    coverage_mcse: Number
    power_mcse: Number
    used: int
    failed: int
    improper: int
    note: str | None = None


class SampleSize(Record):
    estimator: str
    parameter: str
    power: float
    n: int | None
    n_lower: int | None = None
    """The ends of a 95% interval for the simulation's error."""
    n_upper: int | None = None
    simulated_power: Number = None
    """The power found in samples of size `n`."""
    simulated_power_mcse: Number = None
    note: str | None = None


class PopulationValue(AtLevel, ParameterName):
    group: str | None = None
    value: Number
    std: Number
    """The fully standardised value that the population implies."""

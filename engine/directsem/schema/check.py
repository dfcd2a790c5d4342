"""What can be said of a model without data."""

from directsem.schema.base import Notice, ParameterName, Record
from directsem.schema.measures import AtLevel


class CheckedParameter(AtLevel, ParameterName):
    label: str | None
    free: bool
    value: float | None
    """The fixed value."""
    default: bool
    """True if the model's text does not name it."""


class CheckedEquation(Record):
    dependent: str
    predictors: list[str]
    instruments: list[str]
    identified: bool
    overidentifying_restrictions: int
    note: str | None = None


class ModelCheck(Record):
    """What can be said of a model without data."""

    model: str
    observed: list[str]
    latent: list[str]
    products: list[str]
    parameters: list[CheckedParameter]
    equations: list[CheckedEquation]
    identified: bool
    df: int | None
    estimators: list[str]
    """Those that can fit the model."""
    refusals: dict[str, str]
    """Why each other estimator cannot."""
    warnings: list[Notice]

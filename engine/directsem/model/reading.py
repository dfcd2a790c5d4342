"""Everything beside a model's text that decides what it means."""

from dataclasses import dataclass
from typing import Any, Self

from directsem.schema.request import ModelOptions

Indicators = tuple[tuple[str, tuple[str, ...]], ...]
"""Text predictors, each with the names of the indicator columns that replace it."""


@dataclass(frozen=True)
class Reading:
    model_type: str = "sem"
    scaling: str = "marker"
    orthogonal: bool = False
    parameterization: str = "delta"
    group_equal: tuple[str, ...] = ()
    group_partial: tuple[str, ...] = ()
    group_labels: str | None = None
    center: bool | None = None

    groups: tuple[str | None, ...] | None = None
    """Their names in order. None before the data are seen, when what depends on them is not checked."""
    categories: tuple[tuple[str, int], ...] = ()
    """Each ordinal variable, with its number of categories."""
    indicators: Indicators = ()

    thresholds: bool = False
    """Whether thresholds and scale factors are parameters.

    Otherwise a response is a variable like any other.
    """
    product_columns: bool = False
    """Whether a product of observed variables is a variable of its own, as in lavaan."""
    joint_predictors: bool = False
    """Whether exogenous factors covary with observed predictors, which in lavaan they do not."""

    @classmethod
    def of(cls, options: ModelOptions) -> Self:
        given: dict[str, Any] = {name: getattr(options, name, None) for name in cls.__dataclass_fields__}
        given = {name: tuple(v) if isinstance(v, list) else v for name, v in given.items() if v is not None}
        return cls(**given)

    @property
    def has_reference_group(self) -> bool:
        """Whether the first group's means or scales are fixed and the others' free."""
        equal = set(self.group_equal)
        return bool(equal & {"intercepts", "thresholds"}) or (
            "loadings" in equal and self.scaling == "variance"
        )

"""The recoding that is kept with a dataset, and the columns as it leaves them."""

from pydantic import Field

from directsem.schema.base import Record, Strict
from directsem.schema.prepare import LabelMap, RowFilter


class ColumnRecoding(Strict):
    """One column's entries in a request's `prepare`, and whether it belongs in `ordinal`."""

    rename: str | None = Field(None, min_length=1)
    missing_codes: list[float | str] = Field(default_factory=list)
    split: list[float | str] = Field(default_factory=list)
    labels: LabelMap = Field(default_factory=dict)
    real_values: list[float] = Field(default_factory=list)
    reverse: tuple[float, float] | None = None
    reference: float | str | None = None
    ordinal: bool = False


class Recoding(Strict):
    """Columns go by their stored names. A job uses only what its own request says."""

    columns: dict[str, ColumnRecoding] = Field(default_factory=dict)
    filters: list[RowFilter] = Field(default_factory=list, max_length=100)


class Refusal(Record):
    code: str
    detail: str


class Bar(Record):
    label: str
    count: int


class RecodedColumn(Record):
    name: str
    """The stored one."""
    battery: str
    """What its new name shares with the other items of its battery, such as `Q1_`."""
    missing: int
    range: tuple[float, float] | None
    """Given if it now holds numbers."""
    bars: list[Bar]
    """Its distribution. A text column with more than 12 answers has none."""
    scales: list[str]
    """The known scales that its stored labels fit, judged together with the rest of its battery."""
    codes: dict[str, float]
    """Each stored answer's number on the first of them."""
    ends: tuple[float, float] | None
    """That scale's lowest and highest point."""
    problem: Refusal | None
    """Why a fit would refuse the column."""


class Preview(Record):
    rows: int
    """Those that pass the filters. The columns describe only these."""
    columns: list[RecodedColumn]
    problem: Refusal | None
    """Why the filters cannot be applied."""

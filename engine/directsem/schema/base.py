"""What requests and results are built from. A number that does not exist is null, with a `note` nearby."""

import math
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, model_validator

from directsem.schema.advice import ADVICE, SEVERITIES, USUAL, Severity


class Strict(BaseModel):
    """Refuses unknown fields and non-finite numbers."""

    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
        protected_namespaces=(),
    )


Number = Annotated[float | None, AfterValidator(lambda x: x if x is not None and math.isfinite(x) else None)]


class Record(BaseModel):
    model_config = ConfigDict(use_attribute_docstrings=True, defer_build=True, protected_namespaces=())


class Notice(Record):
    """Something that a reader of the numbers must know."""

    code: str
    message: str
    severity: Severity = "check"
    """The result cannot be trusted; check this; or for information. By default it follows from `code`."""
    next_step: str = ""

    @model_validator(mode="after")
    def _advised(self) -> Self:
        if not self.next_step:
            self.severity, self.next_step = ADVICE.get(self.code, USUAL)
        return self


def _merged(repeats: list[Notice]) -> Notice:
    """Messages that end in the same sentence have it once, at the end."""
    if len(messages := list(dict.fromkeys(notice.message for notice in repeats))) > 1:
        sentences = [re.split(r"(?<=\.) (?=[A-Z])", message) for message in messages]
        shared = sentences[-1][-1]
        messages[:-1] = [" ".join(own[:-1] if own[-1] == shared else own) for own in sentences[:-1]]
    return repeats[0].model_copy(update={"message": " ".join(filter(None, messages))})


def arranged(notices: list[Notice]) -> list[Notice]:
    """The gravest first, with repeats merged."""
    by_code: dict[tuple[str, str], list[Notice]] = {}
    for notice in notices:
        by_code.setdefault((notice.code, notice.severity), []).append(notice)
    place = {code: index for index, code in enumerate(ADVICE)}
    return sorted(
        map(_merged, by_code.values()),
        key=lambda notice: (SEVERITIES.index(notice.severity), place.get(notice.code, len(place))),
    )


class Test(Record):
    """A chi-square test, or an F test if `df2` is given."""

    __test__ = False

    statistic: Number = None
    df: Number = None
    df2: Number = None
    p: Number = None
    p_holm: Number = None
    """Adjusted over the model's equations."""
    note: str | None = None


class ParameterName(Record):
    lhs: str
    op: Literal["=~", "~", "~~", "~1", "|", "~*~", ":="]
    rhs: str

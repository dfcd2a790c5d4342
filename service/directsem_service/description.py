"""What a user is shown of a column."""

from collections.abc import Callable, Collection
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from directsem.data.cells import MISSING_TEXT, cell_text, folded, is_ambiguous, read_cell
from directsem.data.columns import Column
from directsem.data.missing_codes import extremes, likely_missing_codes, may_be_codes
from directsem.data.scales import NON_ANSWERS, Answers, recognise

LEVELS_SHOWN = 50


class ScaleDescription(BaseModel):
    """A rating scale recognised from a column's labels."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str
    """Such as `5-point agreement scale`."""
    codes: dict[str, float]
    """Each label's number, in the form that `prepare.labels` takes."""


class ColumnDescription(BaseModel):
    """One column of a dataset."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    name: str
    """What a model calls it."""
    type: Literal["numeric", "text"]
    """Text needs a known scale or `prepare.labels`, unless it is a predictor or names groups."""
    label: str | None = None
    """The question text, if the file has one."""
    missing: int
    """Number of missing cells."""
    range: tuple[float, float] | None = None
    """The least and greatest finite number."""
    levels: list[str] | None = None
    """A text column's distinct answers, up to 50."""
    level_count: int | None = None
    """How many distinct answers a text column has."""
    value_labels: dict[str, str] | None = None
    """The labels that the file gives to codes."""
    likely_missing_codes: list[float | str] = []
    """Answers that look like "no answer". A fit asks what they mean."""
    scale: ScaleDescription | None = None
    """The scale that the other labels fit. A fit also weighs the labels of the neighbouring items."""


def describe(name: str, column: Column) -> ColumnDescription:
    missing = int(np.isnan(column.values).sum())
    kind: Literal["numeric", "text"] = "numeric" if column.levels is None else "text"
    result = ColumnDescription(name=name, type=kind, label=column.label, missing=missing)
    if column.levels is None:
        low, high = extremes(column.values)
        if np.isinf([low, high]).any():
            low, high = extremes(column.values[np.isfinite(column.values)])
        result.range = None if np.isnan(low) else (low, high)
        result.value_labels = {cell_text(code): label for code, label in column.value_labels.items()} or None
        result.likely_missing_codes = list(likely_missing_codes(column, low, high))
        return result
    result.levels, result.level_count = list(column.levels[:LEVELS_SHOWN]), len(column.levels)
    result.value_labels = dict(column.level_labels) or None
    if len(column.levels) <= LEVELS_SHOWN:
        blanks = [level for level in column.levels if folded(level) in NON_ANSWERS or level == "-99"]
        labels = [level for level in column.levels if level not in blanks]
        result.likely_missing_codes = list(blanks)
        scales = recognise({name: Answers(labels, len(column.values) - missing)})[name] if labels else []
        if len(scales) == 1:
            codes = {label: scales[0].codes[folded(label)] for label in labels}
            ordered = sorted(codes, key=codes.__getitem__)
            result.scale = ScaleDescription(
                name=scales[0].name, codes={label: codes[label] for label in ordered}
            )
            result.levels = [*ordered, *blanks]
    return result


def with_plain_rows(
    before: ColumnDescription, new: Column, among: Callable[[Collection[str]], set[str]]
) -> ColumnDescription | None:
    """The description after these rows are appended, if that is clear without going through the old ones.

    So it is for most: more numbers, answers that were given before, and further ids or remarks.
    `among` gives those of some texts that the old rows hold.
    """
    after = before.model_copy(update={"missing": before.missing + int(np.isnan(new.values).sum())})
    if np.isnan(new.values).all():
        return after if new.label in (None, before.label) and not new.value_labels else None
    if new.value_labels or new.level_labels or (new.label and not before.label):
        return None
    if new.levels is None:
        if before.range is None or before.value_labels:
            return None
        after.range = extremes(np.append(new.values, before.range))
        is_plain = np.isfinite(after.range).all() and not may_be_codes(*after.range)
        return after if is_plain and not before.likely_missing_codes else None
    if before.level_count is None or any(map(_may_be_read_otherwise, new.levels)):
        return None
    if before.level_count <= LEVELS_SHOWN:
        return after if set(new.levels) <= set(before.levels or ()) else None
    known = among([*new.levels, "NA"])
    after.level_count = before.level_count + len(new.levels) - len(known)
    return None if "NA" in known else after


def _may_be_read_otherwise(text: str) -> bool:
    return text in MISSING_TEXT or ("," in text and (is_ambiguous(text) or read_cell(text, ",") is not None))

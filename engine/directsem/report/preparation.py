"""The sentences of a methods paragraph that tell what was done to the data before the fit."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from directsem.data.cells import cell_text
from directsem.errors import series
from directsem.report.wording import counted
from directsem.schema.results import FitResult

_CONDITIONS = {
    "==": "was",
    "!=": "was not",
    "<": "was below",
    "<=": "was at most",
    ">": "was above",
    ">=": "was at least",
    "in": "was",
    "not_in": "was none of",
    "missing": "was missing",
    "present": "was present",
}
_REASONS = {
    "filters": "did not meet the filters",
    "missing cells": "lacked answers that the method needs",
    "zero weight": "had a weight of zero",
    "no group": "had no group",
    "no weights": "had no weight",
    "no cluster": "had no cluster",
    "no finite_population": "had no population size",
    "no strata": "had no stratum",
    "no replicate_weights": "lacked a replicate weight",
}
_TOLD_FROM_OPTIONS = ("The filter ", "Applied prepare.labels", "No cell in use holds")
_ADVICE = re.compile(
    r"(?:;|(?<=\.)) (?:[Tt]he (?:option|filter) |prepare\.|if letters look).*| \(prepare\..*?\)"
)
"""A note may end by telling the analyst what else could be set, which is nothing to a paper's reader."""
_REVERSED = re.compile(r"Reversed '(.*)' as (\S+) minus its value, from (.*)\.", re.DOTALL)
_BLANKED = "Cells made missing by prepare.missing_codes"


def _value(value: float | str | None) -> str:
    return "missing" if value is None else f"'{value}'" if isinstance(value, str) else cell_text(value)


def _condition(rule: Mapping[str, Any]) -> str:
    op, value = rule.get("op", "=="), rule.get("value")
    values = value if isinstance(value, list) else [] if value is None else [value]
    joined = (", " if op == "not_in" else " or ").join(map(_value, values))
    return f"{rule['column']} {_CONDITIONS[op]} {joined}".strip()


def _by_column(option: Any, is_shared: bool) -> list[tuple[str, Any]]:
    """Columns that are treated alike stand together."""
    alike: dict[str, list[str]] = {}
    for name, own in () if is_shared else option.items():
        alike.setdefault(repr(own), []).append(name)
    return [("", option)] if is_shared else [(f" in {series(own)}", option[own[0]]) for own in alike.values()]


def _requested(prepare: Mapping[str, Any]) -> Iterator[str]:
    if renamed := prepare.get("rename"):
        yield f"Columns were renamed ({', '.join(f'{old} to {new}' for old, new in renamed.items())})."
    for option, fate in (("missing_codes", "treated as missing"), ("real_values", "kept as real answers")):
        if given := prepare.get(option):
            lists = _by_column(given, isinstance(given, list))
            yield f"Cells with {'; '.join(' or '.join(map(_value, v)) + at for at, v in lists)} were {fate}."
    if labels := prepare.get("labels"):
        for at, own in _by_column(labels, not isinstance(next(iter(labels.values())), dict)):
            changes = ", ".join(f"'{label}' as {_value(value)}" for label, value in own.items())
            yield f"Answers{at} were recoded: {changes}."
    if filters := prepare.get("filters"):
        yield f"Rows were kept only if {series(map(_condition, filters))}."


def for_readers(note: str) -> str:
    """Without advice to the analyst, or an option's name."""
    note = _ADVICE.sub("", note).removesuffix(".").replace(_BLANKED, "Cells made missing by their codes")
    return note.replace("Applied prepare.labels to", "Gave numbers to the labels of") + "."


def _noted(notes: Sequence[str]) -> Iterator[str]:
    """A note that is not known here passes as it is, so that none is lost."""
    reversals: dict[tuple[str, str], list[str]] = {}
    for note in (for_readers(note) for note in notes if not note.startswith(_TOLD_FROM_OPTIONS)):
        if match := _REVERSED.fullmatch(note):
            reversals.setdefault((match[2], match[3]), []).append(match[1])
        else:
            yield note
    for (total, basis), items in reversals.items():
        were = "were" if len(items) > 1 else "was"
        yield f"{series(items)} {were} reverse-scored (as {total} minus the answer, from {basis})."


def preparation(fit: FitResult, reading_notes: Sequence[str]) -> Iterator[str]:
    """All that changed the numbers: in reading the file, in recoding, and in selecting rows."""
    rows = fit.rows
    yield from (f"In reading the data: {note}" for note in _noted(reading_notes))
    yield from _requested(fit.options["prepare"])
    yield from _noted(rows.notes)
    received = f" of the {rows.received:,} received" * (rows.used < rows.received)
    reasons = [f"{count:,} {_REASONS.get(why, f'left for: {why}')}" for why, count in rows.dropped.items()]
    why = f": {series(reasons)}" if reasons else ""
    yield f"The analysis used {counted(rows.used, 'row')}{received}{why}."

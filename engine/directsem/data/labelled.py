"""Decides what a model's text columns become: scores on a scale, categories, or a refusal."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from directsem.data.cells import folded, is_ambiguous, is_number, read_numbers, tick_lists
from directsem.data.columns import Column, Columns, holds_ticks
from directsem.data.recoding import labels_in, scored
from directsem.data.scales import NON_ANSWERS, SCALE_WORDS, Answers, Scale, by_position, recognise
from directsem.errors import DirectSEMError, listing


@dataclass(frozen=True)
class Scored:
    """A text column as numbers. Without a scale, its cells were numbers already."""

    column: Column
    scale: Scale | None = None


def score_labels(columns: Columns, rows: NDArray[np.bool_], predictors: Collection[str]) -> dict[str, Scored]:
    """Scores for these text columns. Those of the `predictors` that are categories are left out."""
    results: dict[str, Scored] = {}
    items: dict[str, Answers] = {}
    columns = {name: _worded(column) for name, column in columns.items()}
    for name, column in columns.items():
        counts = labels_in(column, rows)
        if holds_ticks(column) and tick_lists(counts):
            raise _several_ticks(name, column)
        numbers = read_numbers(list(counts))
        if numbers is not None:
            values = scored(column, dict(zip(counts, numbers, strict=True)))
            results[name] = Scored(Column(values, label=column.label))
        else:
            # Rows that a filter drops still show which points the scale has.
            points = [level for level in column.levels or () if folded(level) in SCALE_WORDS]
            items[name] = Answers(list(dict.fromkeys([*counts, *points])), sum(counts.values()))
    for name, scales in recognise(items).items():
        labels = items[name].labels
        if not scales and name not in predictors and (fallback := by_position(labels)):
            scales = [fallback]
        if len(scales) == 1:
            scores = {label: scales[0].codes[folded(label)] for label in labels}
            value_labels = {score: label for label, score in scores.items()}
            column = Column(scored(columns[name], scores), None, columns[name].label, value_labels)
            results[name] = Scored(column, scales[0])
        elif name not in predictors or _looks_measured(labels):
            raise _refusal(name, labels, scales, name in predictors)
    return results


def mapping_notes(results: Mapping[str, Scored]) -> list[str]:
    """One sentence for each scale in use, with the numbers given to its labels."""
    users: dict[tuple[str, frozenset[tuple[str, float]]], list[str]] = {}
    for name, result in results.items():
        if result.scale:
            users.setdefault((result.scale.name, frozenset(result.scale.codes.items())), []).append(name)
    notes = []
    for (scale, _), names in users.items():
        points = {point for name in names for point in results[name].column.value_labels.items()}
        mapping = ", ".join(f"'{label}' = {score:g}" for score, label in sorted(points))
        notes.append(
            f"Read {listing(names, len(names))} on a {scale}: {mapping}. prepare.labels sets other numbers."
        )
    return notes


def _worded(column: Column) -> Column:
    """Text codes that the file labels as the points of a scale, under those labels."""
    words = tuple(column.level_labels.get(level, level) for level in column.levels or ())
    is_rating = any(folded(word) in SCALE_WORDS for word in column.level_labels.values())
    return replace(column, levels=words) if is_rating and len(set(words)) == len(words) else column


def _several_ticks(name: str, column: Column) -> DirectSEMError:
    levels = column.levels or ()
    example = next(level for level in levels if tick_lists([level]))
    choices = {choice for ticked in tick_lists(levels) for choice in ticked}
    choices |= {int(level) for level in levels if level.isdecimal()}
    return DirectSEMError(
        "several_ticks",
        f"Column '{name}' holds '{example}', which looks like several ticks in a multiple-choice question, "
        f'not one number. Split it into 0/1 indicators: set prepare.split to {{"{name}": {sorted(choices)}}} '
        f"and write {name}_{min(choices)} and so on in the model. If the comma is a decimal mark, read the "
        "file with the option decimal set to ',', or write the numbers with a point.",
    )


def _looks_measured(labels: Collection[str]) -> bool:
    """Numbers or ratings with a few stray labels, which indicators would hide."""
    measured = sum(is_number(label) or folded(label) in SCALE_WORDS for label in labels)
    return measured >= 2 and 2 * measured > len(labels)


def _refusal(name: str, labels: Collection[str], scales: list[Scale], is_predictor: bool) -> DirectSEMError:
    if any(label.startswith('{"ImportId"') for label in labels):
        problem = f"Column '{name}' still holds Qualtrics' heading rows."
        return DirectSEMError(
            "unmapped_labels", f"{problem} Give the exported file itself, or its path, as the data."
        )
    words = [label for label in labels if not is_number(label)]
    remedy = (
        f'Give each label its number in prepare.labels, as in {{"{name}": {{"{next(iter(labels))}": 1}}}}.'
    )
    if scales:
        kinds = " or a ".join(dict.fromkeys(scale.name for scale in scales))
        cause = f"holds {listing(labels, 20)}, which can be numbered in more than one way (on a {kinds})"
    elif not words and (unclear := [label for label in labels if is_ambiguous(label) or "," in label]):
        cause = f"holds numbers whose decimal mark is unclear, such as {listing(unclear, 3)}"
        remedy = "Write them all with a decimal point and no thousands separator."
    elif len(words) < len(labels):
        cause = f"holds text among its numbers: {listing(words, 20)}"
        remedy = "List what means no answer in prepare.missing_codes, and map the rest in prepare.labels."
    else:
        cause = f"holds labels that are not a known scale: {listing(labels, 20)}"
        if blanks := [label for label in labels if folded(label) in NON_ANSWERS]:
            remedy = (
                f"If {listing(blanks)} means no answer, list it in prepare.missing_codes. Otherwise: {remedy}"
            )
    if is_predictor:
        remedy += " To use the labels as categories, name one of them in prepare.reference."
    return DirectSEMError("unmapped_labels", f"Column '{name}' {cause}. {remedy}")

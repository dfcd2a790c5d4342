"""Recoding that a request asks for."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from directsem.data.cells import cell_text, folded
from directsem.data.columns import Column, Columns
from directsem.data.filters import passing, rule_text
from directsem.data.labelled import Scored, mapping_notes, score_labels
from directsem.data.missing_codes import extremes, likely_missing_codes
from directsem.data.options import label_maps, real_values_in, refuse_idle_options
from directsem.data.recoding import as_categories, indicators, relabelled, reversed_on, without_codes
from directsem.data.scales import SCALE_WORDS, is_out_of_order, stem
from directsem.errors import DirectSEMError, listing, suggestion
from directsem.schema.prepare import Prepare, RowFilter

__all__ = ["Prepared", "passing_all", "prepare", "source_names", "visible_names"]


@dataclass(frozen=True)
class Prepared:
    columns: dict[str, Column]
    """The wanted columns under their new names, each with every row received."""
    kept: NDArray[np.bool_]
    """Which rows pass the filters."""
    notes: list[str]
    """What was mapped or assumed, a sentence each."""


def visible_names(options: Prepare, stored: Collection[str]) -> list[str]:
    """The column names that a request may use, after renaming and splitting."""
    for old in options.rename:
        if old not in stored:
            raise DirectSEMError(
                "unknown_variable",
                f"prepare.rename: the data have no column '{old}'.{suggestion(old, stored)}",
            )
    names = [options.rename.get(name, name) for name in stored]
    if len(set(names)) < len(names):
        repeated = [name for name, count in Counter(names).items() if count > 1]
        raise DirectSEMError(
            "duplicate_column",
            f"prepare.rename leaves more than one column named {listing(repeated)}. Choose another name.",
        )
    for source in options.split:
        if source not in names:
            raise DirectSEMError(
                "unknown_variable",
                f"prepare.split: the data have no column '{source}'.{suggestion(source, names)}",
            )
    made = _split_from(options)
    if taken := [name for name in made if name in names]:
        raise DirectSEMError(
            "duplicate_column",
            f"prepare.split would make {listing(taken)}, which the data have already. Give the column "
            "to split another name in prepare.rename.",
        )
    return [*names, *made]


def source_names(options: Prepare, wanted: Sequence[str], stored: Collection[str]) -> list[str]:
    """The stored columns that `prepare` reads to make the `wanted` ones."""
    return list(dict.fromkeys([*_sources(options, wanted, stored).values(), *options.rename]))


def prepare(
    columns: Columns,
    options: Prepare,
    *,
    numeric: Sequence[str],
    predictors: Sequence[str],
    keys: Sequence[str],
) -> Prepared:
    """Recode the wanted columns.

    `numeric` come back as numbers. `predictors` may also come back as text with a few levels, the reference
    first. `keys` (groups, clusters, strata, weights) are identifiers, and are not screened as answers.
    """
    answers = list(dict.fromkeys([*numeric, *predictors]))
    nominal = set(predictors) - set(numeric)
    work = {name: columns[old] for name, old in _sources(options, [*answers, *keys], columns).items()}
    refuse_idle_options(options, work, answers, nominal)
    notes = _blank_missing_codes(work, options) + _split(work, options)
    notes += _apply_labels(work, options, set(keys) - set(answers))
    kept = passing_all(work, options.filters, notes)

    texts = {name: work[name] for name in answers if work[name].levels is not None}
    scores = score_labels({n: c for n, c in texts.items() if n not in options.reference}, kept, nominal)
    work |= {name: result.column for name, result in scores.items()}
    notes += mapping_notes(scores)
    measured = [name for name in answers if work[name].levels is None]
    _screen({name: work[name] for name in measured}, kept, options)

    ends = {
        name: _scale_ends(name, work, measured, kept, options, scores.get(name)) for name in options.reverse
    }
    for name, ((low, high), basis) in ends.items():
        work[name] = reversed_on(name, work[name], kept, (low, high))
        notes.append(f"Reversed '{name}' as {low + high:g} minus its value, from {basis}.")
    for name in answers:
        column = work[name]
        if (column.levels is not None or name in options.reference) and not np.isnan(
            column.values[kept]
        ).all():
            work[name] = column = as_categories(name, column, kept, options.reference.get(name))
            notes.append(
                f"'{name}' enters as indicators, with {listing((column.levels or ())[:1])} as reference."
            )
        elif name in nominal and _looks_nominal(column):
            notes.append(
                f"'{name}' enters as a number, though its codes have labels "
                f"({listing(column.value_labels.values(), 3)}). prepare.reference makes it categorical."
            )
    return Prepared({name: work[name] for name in (*answers, *keys)}, kept, notes)


def _sources(options: Prepare, wanted: Sequence[str], stored: Collection[str]) -> dict[str, str]:
    """The stored name of each column that is wanted or filtered on."""
    origin = dict(zip(visible_names(options, stored), stored, strict=False))
    split_from = _split_from(options)
    names = [split_from.get(name, name) for name in (*wanted, *(rule.column for rule in options.filters))]
    for name in names:
        if name not in origin:
            hint = suggestion(name, origin)
            if name in options.rename:
                hint = f" prepare.rename calls it '{options.rename[name]}'."
            raise DirectSEMError("unknown_variable", f"The data have no column '{name}'.{hint}")
    return {name: origin[name] for name in names}


def _blank_missing_codes(work: dict[str, Column], options: Prepare) -> list[str]:
    if not options.missing_codes:
        return []
    counts = []
    for name, column in work.items():
        codes = options.missing_codes
        codes = codes.get(name, []) if isinstance(codes, dict) else codes
        codes = [code for code in codes if code not in real_values_in(options, name)]
        if codes:
            work[name], count = without_codes(column, codes)
            if count:
                counts.append(f"{count} in '{name}'")
    if not counts:
        return ["No cell in use holds any of prepare.missing_codes."]
    return [f"Cells made missing by prepare.missing_codes: {', '.join(counts)}."]


def _indicator_names(source: str, choices: Sequence[float | str]) -> list[str]:
    return [f"{source}_{cell_text(choice)}" for choice in choices]


def _split_from(options: Prepare) -> dict[str, str]:
    """The column from which each indicator is made."""
    return {
        name: source
        for source, choices in options.split.items()
        for name in _indicator_names(source, choices)
    }


def _split(work: dict[str, Column], options: Prepare) -> list[str]:
    notes = []
    for source, choices in options.split.items():
        names = _indicator_names(source, choices)
        work |= zip(names, indicators(source, work[source], choices), strict=True)
        notes.append(f"Split '{source}' into {listing(names, len(names))}, each 1 if its choice was ticked.")
    return notes


def _apply_labels(work: dict[str, Column], options: Prepare, keys: Collection[str]) -> list[str]:
    shared, own = label_maps(options)
    maps = own
    if shared:
        maps = {name: shared for name, column in work.items() if column.levels and name not in keys}
    changed = []
    for name, labels in maps.items():
        column = relabelled(name, work[name], labels)
        if column is not None:
            work[name] = column
            changed.append(name)
        elif own:
            holds = listing(work[name].levels or (), 20) or "other numbers"
            raise DirectSEMError(
                "invalid_option",
                f"prepare.labels: column '{name}' holds none of {listing(labels)}. It holds {holds}.",
            )
    if shared and not changed:
        raise DirectSEMError(
            "invalid_option",
            f"prepare.labels: no text column in use holds any of {listing(shared)}. Remove the option, or "
            'recode numbers column by column, as in {"column": {"6": 2}}.',
        )
    return [f"Applied prepare.labels to {listing(changed, len(changed))}."] if changed else []


def passing_all(work: Columns, rules: Sequence[RowFilter], notes: list[str]) -> NDArray[np.bool_]:
    kept = np.ones(max((len(column.values) for column in work.values()), default=0), dtype=bool)
    for rule in rules:
        before = int(kept.sum())
        kept &= passing(rule, work[rule.column])
        if not kept.any():
            raise DirectSEMError(
                "invalid_filter", f"No row is left after the filter {rule_text(rule)}. Loosen it."
            )
        notes.append(f"The filter {rule_text(rule)} left out {before - int(kept.sum())} of {before} rows.")
    return kept


def _screen(columns: Columns, kept: NDArray[np.bool_], options: Prepare) -> None:
    """Refuse numbers that cannot be taken as answers, naming all suspect columns at once."""
    suspects: dict[str, list[float]] = {}
    for name, whole in columns.items():
        column = replace(whole, values=whole.values[kept]) if options.filters else whole
        low, high = extremes(column.values)
        if low == -np.inf or high == np.inf:
            row = np.flatnonzero(np.isinf(whole.values) & kept)[0] + 1
            raise DirectSEMError(
                "infinite_value",
                f"Column '{name}' is infinite in row {row}. Correct the value, or make it missing.",
            )
        if column.value_labels and name not in options.reference and is_out_of_order(column.value_labels):
            coding = ", ".join(f"{code:g} = '{label}'" for code, label in sorted(column.value_labels.items()))
            raise DirectSEMError(
                "unmapped_labels",
                f"The codes of column '{name}' are out of scale order: {coding}. "
                f'Give each label its number in prepare.labels, as in {{"{name}": {{"label": 1}}}}.',
            )
        real = real_values_in(options, name)
        if codes := [code for code in likely_missing_codes(column, low, high) if code not in real]:
            suspects[name] = codes
    if suspects:
        name, codes = next(iter(suspects.items()))
        values = columns[name].values[kept]
        low, high = extremes(values[~np.isin(values, codes)])
        others = f" Also check {listing(list(suspects)[1:], 30)}." if len(suspects) > 1 else ""
        every = ", ".join(map(cell_text, sorted({code for found in suspects.values() for code in found})))
        raise DirectSEMError(
            "undeclared_missing_code",
            f"Column '{name}' holds {', '.join(map(cell_text, codes))}, which looks like a code for a "
            f"missing answer: its other values run from {low:g} to {high:g}.{others} If so, set "
            f"prepare.missing_codes to [{every}]. If it is a real value, list it in prepare.real_values.",
        )


def _scale_ends(
    name: str,
    work: Columns,
    measured: Sequence[str],
    kept: NDArray[np.bool_],
    options: Prepare,
    score: Scored | None,
) -> tuple[tuple[float, float], str]:
    """The ends to reverse an item on, and where they come from."""
    column = work[name]
    if column.levels is not None or name in options.reference:
        raise DirectSEMError(
            "invalid_option",
            f"prepare.reverse: '{name}' is categorical, so it has no order. Map it in prepare.labels first.",
        )
    if isinstance(options.reverse, Mapping):
        return options.reverse[name], "the scale given"
    if score and score.scale:
        return score.scale.ends, "the ends of its scale"
    points = [point for point in label_maps(options)[1].get(name, {}).values() if isinstance(point, float)]
    points += [point for point, label in column.value_labels.items() if folded(label) in SCALE_WORDS]
    if _is_rating(column.values[kept]):
        # An end that nobody chose on this item usually shows on its neighbours.
        battery = (work[other].values[kept] for other in measured if stem(other) == stem(name))
        points += [end for values in battery if _is_rating(values) for end in extremes(values)]
    low, high = extremes(np.append(column.values[kept], points))
    return (low, high), f"an assumed scale of {low:g} to {high:g} (prepare.reverse can give other ends)"


def _is_rating(values: NDArray[np.float64]) -> bool:
    low, high = extremes(values)
    return high - low <= 10 and not (values % 1 > 0).any()


def _looks_nominal(column: Column) -> bool:
    labels = column.value_labels.values()
    return len(labels) > 2 and not any(folded(label) in SCALE_WORDS for label in labels)

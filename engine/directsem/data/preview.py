"""What each column holds once it is recoded, before any model is written."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from directsem.data.cells import cell_text, folded
from directsem.data.columns import Column, Columns
from directsem.data.missing_codes import extremes
from directsem.data.prepare import passing_all, prepare
from directsem.data.recoding import indicators, labels_in, scored
from directsem.data.scales import NON_ANSWERS, Answers, Scale, is_out_of_order, recognise, stem
from directsem.errors import DirectSEMError
from directsem.schema.prepare import Prepare
from directsem.schema.recoding import Bar, ColumnRecoding, Preview, RecodedColumn, Recoding, Refusal

MOST_BARS = 12
MOST_LABELS = 50


def _relabelled(name: str, column: Column, own: ColumnRecoding) -> Column:
    """After the steps that come before the filters."""
    if not (own.missing_codes or own.labels):
        return column
    options = Prepare(missing_codes=own.missing_codes, labels={name: own.labels} if own.labels else {})
    return prepare({name: column}, options, numeric=[], predictors=[], keys=[name]).columns[name]


def _wordings(column: Column) -> dict[str, str]:
    """The words of each answer, by its cell. Those that mean no answer are left out."""
    words = {cell_text(code): label for code, label in column.value_labels.items()}
    if len(column.levels or ()) <= MOST_LABELS:
        words |= {level: column.level_labels.get(level, level) for level in column.levels or ()}
    return {cell: label for cell, label in words.items() if folded(label) not in NON_ANSWERS}


def _bars(column: Column, kept: NDArray[np.bool_]) -> list[Bar]:
    if column.levels is not None:
        counts = labels_in(column, kept) if len(column.levels) <= MOST_BARS else {}
        return [Bar(label=label, count=count) for label, count in counts.items()]
    values = column.values[kept & np.isfinite(column.values)]
    distinct, tallies = np.unique(values, return_counts=True)
    if len(distinct) <= MOST_BARS:
        return [Bar(label=cell_text(v), count=n) for v, n in zip(distinct.tolist(), tallies, strict=True)]
    # Unlike an edge made by subtracting, a weighted mean of two numbers cannot overflow.
    shares = np.linspace(0, 1, MOST_BARS + 1)
    edges = np.sort(distinct[0] * (1 - shares) + distinct[-1] * shares)
    bins = zip(edges, edges[1:], np.histogram(values, edges)[0], strict=False)
    return [Bar(label=f"{low:.3g} to {high:.3g}", count=count) for low, high, count in bins]


def _finished(name: str, column: Column, own: ColumnRecoding, kept: NDArray[np.bool_]) -> Column:
    """After the screening and the steps that follow the filters. Refuses what a fit would."""
    if own.split:
        indicators(name, column, own.split)
        return column
    if column.levels is not None and not own.reverse and own.reference is None:
        return column
    options = Prepare(
        real_values=own.real_values,
        reverse={name: own.reverse} if own.reverse else {},
        reference={} if own.reference is None else {name: own.reference},
    )
    remaining = {name: replace(column, values=np.where(kept, column.values, np.nan))}
    numeric, predictors = ([name], []) if own.reference is None else ([], [name])
    return prepare(remaining, options, numeric=numeric, predictors=predictors, keys=[]).columns[name]


class _Previewer:
    """Reads one column at a time, so that `columns` may be lazy."""

    def __init__(self, columns: Columns, recoding: Recoding, rows: int) -> None:
        self._columns, self._recoding = columns, recoding
        self.kept = np.ones(rows, dtype=bool)
        self._scales = recognise(dict(self._answers()))

    def _own(self, stored: str) -> tuple[str, ColumnRecoding]:
        own = self._recoding.columns.get(stored) or ColumnRecoding()
        return own.rename or stored, own

    def _answers(self) -> Iterator[tuple[str, Answers]]:
        for stored in self._columns:
            name, own = self._own(stored)
            column, blank = self._columns[stored], {folded(cell_text(code)) for code in own.missing_codes}
            if words := [label for cell, label in _wordings(column).items() if folded(cell) not in blank]:
                yield name, Answers(words, int((~np.isnan(column.values)).sum()))

    def filter(self) -> None:
        for rule in self._recoding.filters:
            name, own = self._own(rule.column)
            if rule.column not in self._columns:
                raise DirectSEMError(
                    "invalid_filter", f"A filter names '{name}', which the data do not have."
                )
            column = {name: _relabelled(name, self._columns[rule.column], own)}
            self.kept &= passing_all(column, [rule.model_copy(update={"column": name})], [])

    def column(self, stored: str) -> RecodedColumn:
        (name, own), column, problem = self._own(stored), self._columns[stored], None
        scales, words = self._scales.get(name, []), _wordings(column)
        suggested = next(iter(scales), None)
        is_numbered = column.levels is None and not is_out_of_order(column.value_labels)
        codes = {} if is_numbered else _codes(words, suggested)
        try:
            column = _relabelled(name, column, own)
            if (
                column.levels
                and own.reference is None
                and len(scales) == 1
                and set(column.levels) <= set(codes)
            ):
                column = Column(scored(column, codes))
            column = _finished(name, column, own, self.kept)
        except DirectSEMError as error:
            problem = Refusal(code=error.code, detail=error.detail)
        values = column.values[self.kept]
        low, high = extremes(values[np.isfinite(values)])
        return RecodedColumn(
            name=stored,
            battery=stem(name),
            missing=int(np.isnan(values).sum()),
            range=None if column.levels is not None or np.isnan(low) else (low, high),
            bars=_bars(column, self.kept),
            scales=[scale.name for scale in scales],
            codes=codes,
            ends=suggested.ends if suggested and codes else None,
            problem=problem,
        )


def _codes(words: dict[str, str], scale: Scale | None) -> dict[str, float]:
    known = scale.codes if scale else {}
    return {cell: known[folded(label)] for cell, label in words.items() if folded(label) in known}


def preview(columns: Columns, recoding: Recoding, rows: int) -> Preview:
    previewer, problem = _Previewer(columns, recoding, rows), None
    try:
        previewer.filter()
    except DirectSEMError as error:
        previewer.kept[:], problem = True, Refusal(code=error.code, detail=error.detail)
    return Preview(
        rows=int(previewer.kept.sum()), columns=list(map(previewer.column, columns)), problem=problem
    )

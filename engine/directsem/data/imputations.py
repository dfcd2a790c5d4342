"""Imputed data sets and plausible values: taking them apart, and noticing those that a request overlooks."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

import numpy as np

from directsem.data.columns import Column, Columns
from directsem.data.prepare import source_names
from directsem.data.survey import value_text
from directsem.errors import DirectSEMError, invalid, listing
from directsem.numerics.stacks import Array
from directsem.schema.base import Notice
from directsem.schema.request import DataAnalysis

MOST_DATA_SETS = 1000
_NUMBERING = (".imp", "imputation_", "_imputation_", "_mi_m", "_mj")
"""The columns by which mice, SPSS, SAS and Stata number imputations."""


def _stacked(name: str, number: Column, columns: Columns) -> dict[str, Columns]:
    if np.isnan(number.values).any():
        raise invalid(
            f"'imputation' names '{name}', which is empty in row {np.argmax(np.isnan(number.values)) + 1}."
        )
    original = [
        value
        for value in np.unique(number.values)
        if value_text(number, value).casefold() in ("0", "original data")
    ]
    numbers, counts = np.unique(
        number.values[~np.isin(number.values, original if number.levels else 0)], return_counts=True
    )
    if not 2 <= len(numbers) <= MOST_DATA_SETS:
        raise invalid(
            f"'imputation' needs 2 to {MOST_DATA_SETS:,} data sets, and '{name}' numbers {len(numbers):,}."
        )
    if (odd := np.flatnonzero(counts != counts[0])).size:
        first, other = (f"{value_text(number, numbers[i])} has {counts[i]:,}" for i in (0, odd[0]))
        raise invalid(f"The data sets of '{name}' need the same rows, but {first} and {other}.")
    return {
        f"Imputation {value_text(number, value)}": {
            key: replace(own, values=own.values[rows]) for key, own in columns.items()
        }
        for value in numbers
        for rows in [np.flatnonzero(number.values == value)]
    }


def data_sets(request: DataAnalysis, columns: Columns) -> dict[str, Columns]:
    """Each one's columns, by what a message calls it. Plausible values pair up with any stacked data sets."""

    def stored(name: str) -> Column:
        return columns[source_names(request.prepare, [name], columns)[0]]

    if len(counts := {len(names) for names in request.plausible_values.values()}) > 1:
        raise invalid("Every variable of 'plausible_values' needs the same number of columns.")
    sets = (
        _stacked(request.imputation, stored(request.imputation), columns)
        if request.imputation
        else {f"Plausible value {number}": columns for number in range(1, max(counts) + 1)}
    )
    if counts - {len(sets)}:
        raise invalid(f"'plausible_values' needs a column for each of the {len(sets)} imputations.")
    for name, names in request.plausible_values.items():
        if len(set(names)) < len(names):
            raise invalid(f"'plausible_values' names a column of '{name}' twice.")
        sources = [source_names(request.prepare, [own], columns)[0] for own in names]
        sets = {
            key: {**own, name: own[source]} for (key, own), source in zip(sets.items(), sources, strict=True)
        }
    return sets


def numbering_columns(names: Iterable[str]) -> list[str]:
    return [name for name in names if name.casefold() in _NUMBERING]


def require_one_data_set(request: DataAnalysis, columns: Columns, kept: Array) -> None:
    for name in numbering_columns(columns):
        shown = request.prepare.rename.get(name, name)
        if shown != request.group and len(np.unique(columns[name].values[kept])) > 1:
            raise DirectSEMError(
                "stacked_imputations",
                f"'{shown}' shows that these are stacked imputations. Taken as one sample they would shrink "
                f'every error. Add "imputation": {json.dumps(shown)}.',
            )


def plausible_sets(used: Iterable[str], names: Collection[str]) -> dict[str, list[str]]:
    """For each column in use that is named as in PISA or PIAAC, all of its set, if it alone is used."""
    found = {}
    for name in (used := list(used)):
        if parts := re.fullmatch(r"(PV\D*)\d+(.*)", name, re.IGNORECASE):
            pattern = re.compile(rf"{re.escape(parts[1])}(\d+){re.escape(parts[2])}")
            numbered = sorted((int(own[1]), own[0]) for own in map(pattern.fullmatch, names) if own)
            if len(numbered) > 2 and sum(own in used for _, own in numbered) == 1:
                found[name] = [own for _, own in numbered]
    return found


def about_plausible_values(used: Iterable[str], names: Collection[str]) -> Iterator[Notice]:
    if sets := plausible_sets(used, names):
        yield Notice(
            code="one_plausible_value",
            message=f"{listing(sets)}: only one of several plausible values, so the errors leave out the "
            'uncertainty of the test and are too small. Add "plausible_values": '
            f"{json.dumps(sets, ensure_ascii=False)}.",
        )

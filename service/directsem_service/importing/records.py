"""The records of a CSV file: its separator, its first rows, and a check of every row's length."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from directsem.data.cells import is_number
from directsem_service.importing.header import HEAD_ROWS, Header
from directsem_service.importing.options import SEPARATORS, ImportLimits
from directsem_service.importing.table import ambiguous, counted, unreadable

# An open-ended answer can pass the module's default of 128 kB.
csv.field_size_limit(max(csv.field_size_limit(), 2**24))
_HEAD_CHARACTERS = 2**20


@dataclass(frozen=True)
class Head:
    separator: str
    rows: list[list[str]]
    last_lines: list[int]
    """The line on which each row ends. A quoted cell may span several."""


def read_head(path: Path, separator: str | None) -> Head:
    """The first rows, split by the given separator or else by the one that makes them most regular."""
    lines, size = [], 0
    with path.open(encoding="utf-8-sig", newline="") as file:
        for line in file:
            lines.append(line)
            size += len(line)
            if (size > _HEAD_CHARACTERS and len(lines) > 2 * HEAD_ROWS) or len(lines) > 20 * HEAD_ROWS:
                break
    if any("\0" in line for line in lines):
        raise unreadable("The file is not text. Send CSV, TSV, Excel, SPSS, Stata, Parquet or JSON.")
    if separator is None and lines and (hint := re.fullmatch(r'"?sep=([,;|\t])"?\s*', lines[0])):
        separator = hint[1]
    if separator is None:
        marks = [mark for mark in SEPARATORS.values() if mark != " "]
        separator = max(marks, key=lambda mark: _regularity(_split(lines, mark, 60)))
        if _regularity(_split(lines, separator, 60)) < 0.5:
            spaced = _split(lines, " ", 60)
            if _regularity(spaced) > 0.8 and any(is_number(cell) for row in spaced.rows for cell in row):
                separator = " "
            elif not _regularity(_split(lines, separator, 60)):
                separator = ","
    return _split(lines, separator, HEAD_ROWS)


def checked_copy(path: Path, head: Head, header: Header, limits: ImportLimits, copy: Path) -> list[str]:
    """Write the data rows as regular CSV, refusing any whose cells may have slipped. Returns notes."""
    width, written = len(header.names), len(head.rows[header.row])
    named = max(position for position, name in enumerate(header.names, 1) if name)
    short: list[int] = []
    with copy.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, delimiter=head.separator)
        records = islice(_records(path, head.separator), header.start, None)
        for line, row in islice(records, limits.rows_to_read(width)):
            if len(row) > max(written, named) and any(cell.strip() for cell in row[named:]):
                raise ambiguous(
                    f"Line {line} has {len(row)} cells but there are {named} column names, so its values may "
                    f"stand in the wrong columns. Put quotes around any cell that holds {head.separator!r}, "
                    "or set the option separator or header_row."
                )
            if 1 < len(row) < named:
                short.append(line)
            writer.writerow(row[:width] + [""] * (width - len(row)))
    if not short:
        return []
    return [
        f"Took the last cells as missing in {counted(len(short), 'row')} with fewer cells than names, "
        f"first on line {short[0]}. Check that no cell was lost earlier in the row."
    ]


def _records(path: Path, separator: str) -> Iterator[tuple[int, list[str]]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        lines = (_trimmed(line, separator) for line in file)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
        line = 1
        try:
            for row in reader:
                yield line, row
                line = reader.line_num + 1
        except csv.Error:
            raise unreadable(
                f"The row that starts on line {line} has a quotation mark that is not closed at the end of "
                "its cell. Close it, and write a quotation mark inside a cell twice."
            ) from None


def _trimmed(line: str, separator: str) -> str:
    """Without the padding after a closing quote, or at the end of aligned columns, that `csv` trips on."""
    if separator == " ":
        return line.strip() + "\n"
    return re.sub(rf'" +(?=[{separator}\r\n]|$)', '"', line) if '" ' in line else line


def _split(lines: list[str], separator: str, most: int) -> Head:
    reader = csv.reader(
        (_trimmed(line, separator) for line in lines), delimiter=separator, skipinitialspace=True
    )
    head = Head(separator, [], [])
    try:
        for row in islice(reader, most):
            head.rows.append(row)
            head.last_lines.append(reader.line_num)
    except csv.Error as error:
        raise unreadable(f"Line {reader.line_num} cannot be read as a row of a table: {error}.") from None
    return head


def _regularity(head: Head) -> float:
    """The share of rows that the separator splits, with a little more for splitting them equally."""
    widths = [len(row) for row in head.rows if any(row)]
    split = Counter(width for width in widths if width > 1)
    return (0.9 * split.total() + 0.1 * max(split.values())) / len(widths) if split else 0.0

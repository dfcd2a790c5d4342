"""A report's tables as an Excel workbook: a sheet for each, with numbers as numbers and all else as text."""

import io
import re
import textwrap
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from xlsxwriter import Workbook
from xlsxwriter.worksheet import Worksheet

from directsem.report.blocks import Contents, Items, Paragraph, Table
from directsem.report.wording import ABSENT, MINUS, Printed

_NUMBER = rf"[{MINUS}-]?(?:\d{{1,3}}(?:,\d{{3}})+|\d*\.?\d+)(?:e[+{MINUS}-]\d+)?%?"
_FORMS = {
    rf"({_NUMBER})": ("",),
    rf"({_NUMBER}) \(({_NUMBER})\)": ("", "in brackets"),
    rf"\[({_NUMBER})[,;] ({_NUMBER})\]": ("lower", "upper"),
}
_NOT_IN_NAMES = re.compile(r"[\[\]:*?/\\'\x00-\x1f]")
_MARK = "Tables from DirectSEM"
_ABOUT_WIDTH, _LINE_POINTS = 90, 15
_IN_ABOUT = ("Summary", "Warnings")

type Parts = dict[str, float | str | None]


def _value(text: str) -> float:
    return float(text.replace(MINUS, "-").replace(",", "").removesuffix("%")) / (100 if "%" in text else 1)


def _parts(cell: str) -> Parts:
    """What a cell holds, by the word that follows its column's heading.

    A number that is only part of a longer text has lost its further digits, and is taken as printed.
    """
    if isinstance(cell, Printed):
        return dict(cell.numbers)
    for pattern, names in _FORMS.items():
        if match := re.fullmatch(pattern, cell):
            return dict(zip(names, map(_value, match.groups()), strict=True))
    return {} if cell in ("", ABSENT) else {"": cell}


def _columns(table: Table) -> list[tuple[str, Sequence[float | str | None]]]:
    """Each with its heading. The headings among the rows become a column, so that rows can be sorted."""
    part, sections, rows = "", list[str](), list[Sequence[str]]()
    for row in table.rows:
        if isinstance(row, str):
            part = row
        else:
            sections.append(part)
            rows.append(row)
    above = [name for name, span in table.spanners for _ in range(span)] or [""] * len(table.columns)
    columns: list[tuple[str, Sequence[float | str | None]]] = [("Part", sections)] if any(sections) else []
    for index, heading in enumerate(zip(above, table.columns, strict=True)):
        cells: list[Parts] = [
            {"": row[index]} if index < table.worded else _parts(row[index]) for row in rows
        ]
        for name in dict.fromkeys(name for cell in cells for name in cell) or [""]:
            columns.append((" ".join(filter(None, (*heading, name))), [cell.get(name) for cell in cells]))
    return columns


class _Writer:
    def __init__(self, book: Workbook) -> None:
        self._book = book
        self._bold = book.add_format({"bold": True})
        self._heading = book.add_format({"bold": True, "bottom": 1, "align": "right"})
        self._first = book.add_format({"bold": True, "bottom": 1})
        self._decimals = book.add_format({"num_format": "0.000"})
        self._powers = book.add_format({"num_format": "0.0E+00"})
        self._wrapped = book.add_format({"text_wrap": True, "valign": "top", "align": "left"})

    def _cell(self, sheet: Worksheet, row: int, column: int, value: float | str | None) -> None:
        if isinstance(value, str):
            sheet.write_string(row, column, value)
        elif value is not None:
            style = self._decimals if abs(value) >= 1e-3 else self._powers
            sheet.write_number(row, column, value, style if value % 1 else None)

    def about(self, contents: Contents) -> None:
        sheet = self._book.add_worksheet("About")
        sheet.set_column(0, 0, 20)
        sheet.set_column(1, 1, _ABOUT_WIDTH, self._wrapped)
        sheet.fit_to_pages(1, 0)
        sheet.write_string(0, 0, contents.title, self._bold)
        lines = list(contents.facts.items())
        for section in (each for each in contents.sections if each.title in _IN_ABOUT):
            lines += [(section.title, block.text) for block in section.blocks if isinstance(block, Paragraph)]
            lines += [
                (section.title, e)
                for block in section.blocks
                if isinstance(block, Items)
                for e in block.entries
            ]
        for row, (name, text) in enumerate(lines, 2):
            sheet.set_row(row, _LINE_POINTS * len(textwrap.wrap(text, _ABOUT_WIDTH - 10) or [text]))
            sheet.write_string(row, 0, name, self._wrapped)
            self._cell(sheet, row, 1, _parts(text).get("", text) if name == "N" else text)

    def table(self, number: int, table: Table) -> None:
        sheet = self._book.add_worksheet(_NOT_IN_NAMES.sub("", f"{number} {table.title}")[:31].rstrip())
        columns = _columns(table)
        for place, (heading, values) in enumerate(columns):
            is_worded = all(isinstance(value, str) for value in values)
            sheet.write_string(0, place, heading, self._first if is_worded else self._heading)
            longest = max(len(text) for text in (heading, *values) if isinstance(text, str))
            sheet.set_column(place, place, min(max(longest + 2, 10), 50))
            for row, value in enumerate(values, 1):
                self._cell(sheet, row, place, value)
        below = len(columns[0][1]) + 2
        sheet.write_string(below, 0, f"Table {number}. {table.title}", self._bold)
        for row, note in enumerate(filter(None, table.notes), below + 1):
            sheet.write_string(row, 0, note)
        sheet.freeze_panes(1, 0)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)


def is_ours(file: Path) -> bool:
    with suppress(zipfile.BadZipFile, KeyError), zipfile.ZipFile(file) as parts:
        return _MARK.encode() in parts.read("docProps/core.xml")
    return False


def workbook_file(contents: Contents) -> bytes:
    """The tables keep their numbers from the report. Headings are in the first row, and notes below."""
    file = io.BytesIO()
    with Workbook(file, {"in_memory": True}) as book:
        book.set_properties({"subject": _MARK})
        writer = _Writer(book)
        writer.about(contents)
        tables = (b for section in contents.sections for b in section.blocks if isinstance(b, Table))
        for number, table in enumerate(tables, 1):
            writer.table(number, table)
    return file.getvalue()

"""The one rule by which a text cell is a number, missing, or a label."""

import math
import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence
from typing import Literal

DecimalMark = Literal[".", ","]

# "None" is absent on purpose: as an answer it can mean zero.
MISSING_TEXT = frozenset(
    {"", ".", "-", "NA", "na", "N/A", "n/a", "NaN", "nan", "NAN", "NULL", "null", "<NA>"}
    | {"#N/A", "#NV", "#NULL!", "#DIV/0!", "#VALUE!"}
    | {f".{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"}
)
# From here on neighbouring integers share a float, which would merge two identifiers.
EXACT_INTEGERS = 2**53

_WORDS = {"true": 1.0, "false": 0.0, "inf": math.inf, "-inf": -math.inf}
_WORDS |= {"infinity": math.inf, "-infinity": -math.inf}
_GROUPING = " '\u2019\u00a0\u202f"
# No quantity is written as +12025550100 or 01705550100.
_DIALLED = re.compile(r"\+[1-9]\d{9,14}|0[1-9]\d{8,10}")
_TICKS = re.compile(r"(0|[1-9]\d{0,2})(, ?[1-9]\d{0,2})+")
_USUAL_CHOICES = 12


def _syntax(mark: str, grouping: str) -> tuple[re.Pattern[str], dict[int, int | None]]:
    whole = rf"(?:\d+|[1-9]\d{{0,2}}(?:[{grouping}]\d{{3}})+)"
    pattern = rf"[-+\u2212]?(?:{whole}(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][-+]?\d+)?"
    return re.compile(pattern), str.maketrans(mark + "\u2212", ".-", grouping)


_SYNTAX = {".": _syntax(".", _GROUPING + ","), ",": _syntax(",", _GROUPING + ".")}


def read_cell(cell: str | float, mark: DecimalMark = ".") -> float | None:
    """The cell's number, NaN if it is missing, or None if it is a label."""
    if not isinstance(cell, str):
        return cell
    text = cell.strip()
    if text in MISSING_TEXT:
        return math.nan
    pattern, plain = _SYNTAX[mark]
    if not pattern.fullmatch(text) or _DIALLED.fullmatch(text):
        return _WORDS.get(text.lower())
    number = float(text.translate(plain))
    return None if math.isinf(number) or (abs(number) >= EXACT_INTEGERS and text.isdigit()) else number


def is_number(cell: str | float) -> bool:
    """Whether the cell holds a number under either decimal mark."""
    number = read_cell(cell)
    if number is None:
        number = read_cell(cell, ",")
    return number is not None and not math.isnan(number)


def is_ambiguous(cell: str | float) -> bool:
    """Whether the cell is a different number under each decimal mark, as 1.234 is."""
    point, comma = read_cell(cell, "."), read_cell(cell, ",")
    return point is not None and comma is not None and abs(point - comma) > 0


def evident_mark(cells: Iterable[str | float]) -> DecimalMark | None:
    """The decimal mark, if the cells that can be read in only one way agree on it."""
    marks: set[DecimalMark] = set()
    for cell in cells:
        if isinstance(cell, str) and ("." in cell or "," in cell):
            point, comma = read_cell(cell, "."), read_cell(cell, ",")
            if (point is None) != (comma is None):
                marks.add("." if comma is None else ",")
    return marks.pop() if len(marks) == 1 else None


def tick_lists(cells: Collection[str | float]) -> list[list[int]]:
    """The choices of each cell such as 1,3, if every other number among the cells is whole."""
    if not any(isinstance(cell, str) and "," in cell for cell in cells):
        return []
    lists = []
    for cell in cells:
        if isinstance(cell, str) and _TICKS.fullmatch(cell.strip()):
            choices = list(map(int, cell.split(",")))
            if len(set(choices)) < len(choices):
                return []
            lists.append(choices)
        elif is_number(cell) and not cell_text(cell).lstrip("-").isdigit():
            return []
    return lists


def may_be_ticks(cells: Collection[str | float], halves: bool = False) -> bool:
    """Whether a column's cells such as 1,3 may be the choices ticked in a multiple-choice question.

    Choices are few and are listed in order, which the digits of measurements soon contradict. A column
    of 1,5 and 2,5 is taken for half points, unless `halves` says that those may be ticks too.
    """
    lists = tick_lists(cells)
    choices = {choice for ticked in lists for choice in ticked}
    if not lists or max(choices) > max(_USUAL_CHOICES, 2 * len(choices)):
        return False
    if not halves and all(ticked[1:] == [5] for ticked in lists):
        return False
    leading = {ticked[0] for ticked in lists} | {read_cell(cell) for cell in cells}
    return choices <= leading or all(ticked == sorted(ticked) for ticked in lists)


def read_numbers(cells: Sequence[str | float], mark: DecimalMark | None = None) -> list[float] | None:
    """A column's cells as numbers, or None if any is a label.

    Without a `mark` the column itself must show that a comma is decimal, or that it groups thousands.
    """
    if mark is None:
        if not all(is_number(cell) or read_cell(cell) is not None for cell in cells[:20]):
            return None
        mark = "."
        if any(isinstance(cell, str) and "," in cell for cell in cells):
            mark = evident_mark(cells)
            if mark is None or may_be_ticks(cells):
                return None
    numbers = []
    for cell in cells:
        number = read_cell(cell, mark)
        if number is None:
            return None
        numbers.append(number)
    return numbers


def cell_text(cell: str | float) -> str:
    """A cell as a level's name: 3.0 is '3', and a missing number is empty."""
    if isinstance(cell, str):
        return cell.strip()
    return "" if math.isnan(cell) else repr(float(cell)).removesuffix(".0")


def missing_labels(labels: Sequence[str]) -> frozenset[str]:
    """The texts that mean missing in a column with these labels.

    Among codes such as EU and APAC, NA is a place.
    """
    answers = (label for label in labels if label not in MISSING_TEXT)
    coded = all(2 <= len(label) <= 5 and label.isalpha() and label.isupper() for label in answers)
    return MISSING_TEXT - {"NA"} if coded and not {"YES", "NO"} & set(labels) else MISSING_TEXT


def folded(label: str) -> str:
    """A label without the differences of case, spacing, apostrophes and encoding that typing brings."""
    return " ".join(unicodedata.normalize("NFC", label.casefold()).replace("\u2019", "'").split())

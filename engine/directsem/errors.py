"""The one exception that bad input raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class DirectSEMError(ValueError):
    """A request that cannot be honoured. `code` is stable; `detail` names the cause and the remedy."""

    def __init__(self, code: str, detail: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(code, detail, line, column)
        self.code = code
        self.line = line
        self.column = column
        self.detail = detail if line is None else f"Line {line}, column {column}: {detail}"

    def __str__(self) -> str:
        return self.detail


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence naming the entry of `known` nearest to `name`, or nothing if none is near."""
    folded = {candidate.casefold(): candidate for candidate in known}
    nearest = get_close_matches(name.casefold(), folded, n=1, cutoff=0.5)
    return f" Did you mean '{folded[nearest[0]]}'?" if nearest else ""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names for a message: quoted, and cut short if there are many."""
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def invalid(detail: str) -> DirectSEMError:
    return DirectSEMError("invalid_option", detail)


def within_group(group: str | None) -> str:
    """The end of a phrase in a message."""
    return "" if group is None else f" in group '{group}'"


def series(words: Iterable[object]) -> str:
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def p_text(p: float) -> str:
    return "p < .001" if p < 0.001 else f"p = {p:.3f}"

"""Splits model text into statements of tokens."""

import re
from typing import NamedTuple, NoReturn

from directsem.errors import DirectSEMError

# Anything outside ASCII may be part of a name: Python's \w would cut words at their combining marks.
_LETTER = r"A-Za-z_\u00a1-\U0010ffff"
PLAIN_NAME = re.compile(rf"(?:(?!\s)[{_LETTER}]|\.(?!\d))(?:(?!\s)[{_LETTER}0-9.])*")
_TOKEN = re.compile(
    rf"""(?P<newline>\r\n?|\n)|(?P<skip>[^\S\r\n]+|\ufeff|[#!][^\r\n]*)
    |(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)
    |(?P<name>{PLAIN_NAME.pattern})|(?P<quoted>"(?:[^"]|"")+")
    |(?P<symbol>=[ \t]*~|~\*~|~~|<~|:=|==|<=|>=|.)""",
    re.VERBOSE,
)
_CONTINUING = frozenset(["+", "-", "*", "/", "^", ":", "=~", "~", "~~", ":=", "=="])


class Place(NamedTuple):
    """Where something stands in the model's text. A JSON spec has no lines."""

    line: int | None = None
    column: int | None = None

    def error(self, code: str, detail: str) -> DirectSEMError:
        return DirectSEMError(code, detail, self.line, self.column)


NOWHERE = Place()


class Token(NamedTuple):
    kind: str
    """`name`, `quoted`, `number`, `end`, or the symbol itself."""
    text: str
    place: Place


class Cursor:
    """Reads through the tokens of one statement."""

    def __init__(self, tokens: list[Token]) -> None:
        self.tokens = tokens
        self.at = 0

    def peek(self, ahead: int = 0) -> Token:
        return self.tokens[min(self.at + ahead, len(self.tokens) - 1)]

    def next(self) -> Token:
        token = self.peek()
        self.at += 1
        return token

    def accept(self, *kinds: str) -> Token | None:
        return self.next() if self.peek().kind in kinds else None

    def expect(self, what: str, *kinds: str) -> Token:
        return self.accept(*kinds) or self.fail(what)

    def fail(self, what: str) -> NoReturn:
        token = self.peek()
        found = "the statement ends" if token.kind == "end" else f"found '{token.text}'"
        raise token.place.error("syntax_error", f"Expected {what}, but {found}.")


def quote(name: str) -> str:
    """A name as model text must spell it."""
    return name if PLAIN_NAME.fullmatch(name) and name != "NA" else '"' + name.replace('"', '""') + '"'


def _scan(text: str, numbered: bool) -> list[Token]:
    tokens = []
    line, line_start = 1, 0
    for match in _TOKEN.finditer(text):
        kind, word = str(match.lastgroup), match.group()
        if kind == "skip":
            continue
        place = Place(line, match.start() - line_start + 1) if numbered else Place()
        if kind == "newline":
            line, line_start = line + 1, match.end()
        elif kind == "quoted":
            if "\n" in word:
                line, line_start = line + word.count("\n"), match.start() + word.rindex("\n") + 1
            word = word[1:-1].replace('""', '"')
        elif kind == "symbol":
            kind = word = "".join(word.split())
            if word == '"':
                raise place.error("syntax_error", "A quoted name is empty or has no closing quote.")
        tokens.append(Token(kind, word, place))
    end = Place(line, len(text) - line_start + 1) if numbered else Place()
    return [*tokens, Token(";", ";", end)]


def statements(text: str, numbered: bool = True) -> list[Cursor]:
    """A line continues when it ends with an operator, the next starts with one, or a bracket is open."""
    found: list[Cursor] = []
    current: list[Token] = []
    line_end: Token | None = None
    depth = 0
    for token in _scan(text, numbered):
        if token.kind == "newline":
            line_end = line_end or token
            continue
        if current:
            continues = depth > 0 or current[-1].kind in _CONTINUING or token.kind in _CONTINUING
            if token.kind == ";" or (line_end and not continues):
                found.append(Cursor([*current, Token("end", "", (line_end or token).place)]))
                current, depth = [], 0
        line_end = None
        if token.kind != ";":
            current.append(token)
            depth += (token.kind == "(") - (token.kind == ")")
    return found

"""Reads lavaan syntax or a JSON spec into the statements that the user made."""

import math
import re
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from directsem.errors import listing
from directsem.limits import Limits
from directsem.model.expressions import parse_expression
from directsem.model.statements import Definition, Parameter, Relation, Statements, merged
from directsem.model.tokens import NOWHERE, Cursor, Token, quote, statements
from directsem.schema.model import ModelSpec, Term

_REFUSED_OPERATORS = {
    "<~": "Formative composites (<~) are not supported. Regress the outcome on the items instead.",
    "%": "Class weights (%) are not supported.",
}
_REFUSED_MODIFIERS = {
    "efa": "Exploratory blocks, efa(), are not supported.",
    "rv": "Random slopes, rv(), are not supported.",
    "prior": "Priors, prior(), belong to Bayesian estimation, which is not supported.",
}
_RELATIONS = ("==", "<", ">", "<=", ">=")
_NAME = ("name", "quoted")
_WRAPPERS = {"start": "start", "lower": "lower", "upper": "upper", "label": "label", "equal": "label"}


@dataclass(frozen=True)
class _Block:
    group: str | None = None
    level: int | None = None

    def entered(self, keyword: Token, name: str) -> _Block:
        """As in lavaan, levels go by their order, whatever they are called."""
        if keyword.text == "group":
            return _Block(name)
        if keyword.text != "level":
            raise keyword.place.error("unsupported_syntax", f"'{keyword.text}:' blocks are not supported.")
        if self.level == 2:
            raise keyword.place.error("unsupported_syntax", "Three levels are not supported.")
        if name.casefold() in (("1", "within") if self.level else ("2", "between")):
            raise keyword.place.error(
                "invalid_model", "The block 'level: 1' must come first, and then 'level: 2'."
            )
        return _Block(self.group, 2 if self.level else 1)


def _is_call(cursor: Cursor, *names: str) -> bool:
    return cursor.peek().kind == "name" and cursor.peek().text in names and cursor.peek(1).kind == "("


def _entry(cursor: Cursor, bare: Parameter, kind: str | None, depth: int) -> Parameter:
    """NA, a label or a number. `kind` is the field that a wrapper such as start() asks for."""
    token = cursor.peek()
    if (token.kind, token.text) in (("name", "NA"), ("quoted", "")):
        return replace(bare, freed=cursor.next().kind == "name" and kind is None)
    expression = parse_expression(cursor, depth, modifier=True)
    if len(expression.steps) == 1 and expression.labels and kind in (None, "label"):
        label = expression.labels[0].text
        # equal() names a parameter, whose spelling may have spaces.
        return replace(bare, label="".join(label.split()) if "~" in label or "|" in label else label)
    with np.errstate(all="ignore"):
        value = math.nan if expression.labels or kind == "label" else float(expression.evaluate({}))
    if not math.isfinite(value):
        raise token.place.error(
            "syntax_error",
            f"'{expression.text}' is not a {'label' if kind == 'label' else 'number or a single label'}. To "
            "tie a parameter to others, label it and add a constraint such as 'c == a*b'.",
        )
    given: dict[str, Any] = {kind or "value": value}
    return replace(bare, **given)


def _entries(cursor: Cursor, bare: Parameter, kind: str | None, depth: int) -> Parameter:
    """One entry, or c() with one for each group."""
    if not _is_call(cursor, "c"):
        return _entry(cursor, bare, kind, depth)
    cursor.at += 2
    each = [_entry(cursor, bare, kind, depth)]
    while cursor.accept(","):
        each.append(_entry(cursor, bare, kind, depth))
    cursor.expect("',' or ')'", ")")
    return replace(bare, each=tuple(each)) if len(each) > 1 else each[0]


def _modifier(cursor: Cursor, bare: Parameter, depth: int) -> Parameter | None:
    """Reads one `modifier*` or `start?`, or nothing if the term's own name comes next."""
    token = cursor.peek()
    if token.kind in (*_NAME, "number", "end") and cursor.peek(1).kind not in ("*", "?", "(", "/", "^"):
        return None
    if _is_call(cursor, *_WRAPPERS):
        cursor.at += 2
        modified = _entries(cursor, bare, _WRAPPERS[token.text], depth)
        cursor.expect("')'", ")")
    else:
        modified = _entries(cursor, bare, None, depth)
    if cursor.expect("'*' and a variable", "*", "?").kind == "?":
        return replace(
            bare, start=modified.value, each=tuple(replace(bare, start=p.value) for p in modified.each)
        )
    return modified


def _product(cursor: Cursor, what: str) -> tuple[str, ...]:
    parts = [cursor.expect(what, *_NAME)]
    while cursor.accept(":"):
        parts.append(cursor.expect("a variable", *_NAME))
    if not all(part.text for part in parts):
        raise parts[0].place.error("syntax_error", "A quoted name is empty.")
    return tuple(part.text for part in parts)


def _term(cursor: Cursor, op: str, depth: int) -> Parameter:
    """One right-hand term; the caller fills in the left-hand side."""
    start, modifiers = cursor.peek().place, []
    while modifier := _modifier(cursor, Parameter("", op, (), place=start), depth):
        modifiers.append(modifier)
    token = cursor.peek()
    if token.kind == "number" and (op, token.text) in (("~", "0"), ("~", "1"), ("=~", "0")):
        value = 0.0 if cursor.next().text == "0" and op == "~" else None
        term = Parameter("", "~1" if op == "~" else op, (), value=value, place=token.place)
    else:
        parts = _product(cursor, "a variable (quote a name that starts with a digit)")
        term = Parameter("", op, parts, place=token.place)
    if len(term.parts) > 1 and op not in ("~", "~~"):
        raise token.place.error(
            "unsupported_syntax", f"The product '{term.rhs}' can only be a predictor, after '~'."
        )
    for modifier in modifiers:
        term = merged(term, modifier)
    return term


def _formula(cursor: Cursor, into: Statements, block: _Block, limits: Limits) -> None:
    left = [(cursor.peek().place, _product(cursor, "a variable"))]
    while cursor.accept("+"):
        left.append((cursor.peek().place, _product(cursor, "a variable")))
    op = cursor.expect("one of =~, ~, ~~, |, ~*~, := or ==", "=~", "~", "~~", "|", "~*~").kind
    for place, parts in left:
        if len(parts) > 1 and op != "~~":
            raise place.error(
                "unsupported_syntax", f"The product '{':'.join(parts)}' can only be a predictor."
            )
    terms = [_term(cursor, op, limits.max_expression_depth)]
    while cursor.accept("+"):
        terms.append(_term(cursor, op, limits.max_expression_depth))
    cursor.expect("'+' or a new line (put a name with spaces or signs in double quotes)", "end")
    limits.enforce("max_model_parameters", len(into.parameters) + len(left) * len(terms), "The term count")
    # In a covariance, a product is one variable.
    terms = [replace(t, parts=(t.rhs,)) if op == "~~" else t for t in terms]
    into.parameters += [
        replace(t, lhs=":".join(parts), lhs_place=at, block=block.group, level=block.level)
        for at, parts in left
        for t in terms
    ]


def _statement(cursor: Cursor, into: Statements, limits: Limits, block: _Block) -> _Block:
    """Returns the block that the next statement stands in."""
    for token, following in pairwise(cursor.tokens):
        if token.kind in _REFUSED_OPERATORS:
            raise token.place.error("unsupported_syntax", _REFUSED_OPERATORS[token.kind])
        if following.kind == "(" and token.text in _REFUSED_MODIFIERS:
            raise token.place.error("unsupported_syntax", _REFUSED_MODIFIERS[token.text])
    kinds, first = {token.kind for token in cursor.tokens}, cursor.peek()
    place, depth = first.place, limits.max_expression_depth
    if first.kind == "name" and cursor.peek(1).kind == ":" and not kinds & {"~~", "~", "=~"}:
        return block.entered(first, "".join(token.text for token in cursor.tokens[2:]))
    if ":=" in kinds:
        name = cursor.expect("a name for the defined parameter", *_NAME).text
        cursor.expect("':='", ":=")
        into.definitions.append(Definition(name, parse_expression(cursor, depth), place))
    elif kinds & set(_RELATIONS):
        left = parse_expression(cursor, depth)
        op = cursor.expect("'==', '<' or '>'", *_RELATIONS).kind
        into.relations.append(Relation(left, op, parse_expression(cursor, depth), place))
    else:
        _formula(cursor, into, block, limits)
    cursor.expect("an operator or a new line", "end")
    return block


def _spec_term(lhs: str, op: str, term: str | Term) -> Parameter:
    term = Term(name=term) if isinstance(term, str) else term
    parts = [term.name]
    if op == "~":
        pieces = re.findall(r'\s*"((?:[^"]|"")+)"\s*|([^:]+)', term.name)
        parts = [quoted.replace('""', '"') or plain.strip() for quoted, plain in pieces] or [""]
    if not lhs or not all(parts):
        raise NOWHERE.error("syntax_error", f"A name is empty in '{lhs} {op} {term.name}'.")
    bare = Parameter(lhs, op, tuple(parts), label=term.label or None, value=term.value)
    return merged(bare, replace(bare, value=None, freed=term.free))


def _from_spec(spec: ModelSpec, limits: Limits) -> Statements:
    found = Statements()
    for op, section in (("=~", spec.factors), ("~", spec.regressions)):
        for lhs, terms in section.items():
            if not terms:
                raise NOWHERE.error("syntax_error", f"'{lhs}' has an empty list of terms.")
            found.parameters += [_spec_term(lhs, op, term) for term in terms]
    found.parameters += [_spec_term(lhs, "~~", term) for lhs, term in spec.covariances]
    found.parameters += [Parameter(name, "~1", (), i.label, i.value) for name, i in spec.intercepts.items()]
    texts = [(f"{quote(name)} := {text}", [":="]) for name, text in spec.defined.items()]
    for text, ops in [*texts, *((text, list(_RELATIONS)) for text in spec.constraints)]:
        cursors = statements(text, numbered=False)
        if len(cursors) != 1 or all(token.kind not in ops for token in cursors[0].tokens):
            raise NOWHERE.error("syntax_error", f"'{text}' must be a single statement with {listing(ops)}.")
        _statement(cursors[0], found, limits, _Block())
    return found


def parse(model: str | ModelSpec, limits: Limits) -> Statements:
    size = len(model if isinstance(model, str) else model.model_dump_json(exclude_defaults=True))
    limits.enforce("max_model_characters", size, "The model's length")
    if isinstance(model, str):
        found, block = Statements(), _Block()
        for cursor in statements(model):
            block = _statement(cursor, found, limits, block)
    else:
        found = _from_spec(model, limits)
    if not found.parameters:
        raise NOWHERE.error("empty_model", "The model has no terms. Write one such as 'f =~ x1 + x2 + x3'.")
    return found

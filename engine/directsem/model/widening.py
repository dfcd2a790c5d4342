"""Wider models, against which one with products is tested."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from directsem.model.compile import reread
from directsem.model.constraints import labels_used
from directsem.model.graph import Graph
from directsem.model.statements import Parameter, Statements
from directsem.model.table import Table


def _with(table: Table, kept: Sequence[Parameter], added: Sequence[Parameter]) -> Table:
    """A constraint or definition that has lost a label goes."""
    old = table.statements
    labels = {own.label for p in kept for own in (p, *p.each)}
    relations = [r for r in old.relations if labels >= set(labels_used([r.left, r.right], table.definitions))]
    definitions = [
        d for d in table.definitions if labels >= set(labels_used([d.expression], table.definitions))
    ]
    added = [replace(p, block=block) for block in old.blocks for p in added] or added
    statements = Statements([*kept, *added], definitions, relations)
    return reread(table, statements, center=table.reading.center is not False)


@lru_cache(maxsize=64)
def with_squares(table: Table, binary: frozenset[str]) -> Table | None:
    """With the squares of both variables of each interaction, if any is absent."""
    squares = {
        square.key: square
        for p in (table.parameters[row] for row in table.product_rows)
        if len(p.parts) == len(set(p.parts)) == 2
        for square in (Parameter(p.lhs, "~", (name, name)) for name in p.parts if name not in binary)
        if square.key not in table.row
    }
    return _with(table, table.statements.parameters, list(squares.values())) if squares else None


@lru_cache(maxsize=64)
def saturated_structure(table: Table) -> Table | None:
    """Each outcome depends freely on all that may come before it, products included, and exogenous variables
    all covary. None if that is the model itself.
    """
    graph, at, structural = Graph(table), table.position, set(table.structural)
    causes = {name for row in table.rows("~") for name in table.parameters[row].parts}
    # Outcomes that affect nothing come last, so that they keep their default covariances.
    order = sorted(
        table.structural,
        key=lambda n: (bool(table.incoming[n]), n not in causes, graph.descends[at[n]].sum()),
    )
    terms = {
        p.key: p for p in (table.parameters[row] for row in table.rows("~", "~~")) if p.lhs in structural
    }
    terms = {key: Parameter(p.lhs, p.op, p.parts) for key, p in terms.items() if p.lhs != p.rhs}
    known = set(terms)
    for index, name in enumerate(order):
        before = [other for other in order[:index] if not graph.errors_covary[at[name], at[other]]]
        if table.incoming[name]:
            before = [other for other in before if not graph.descends[at[other], at[name]]]
            sources = [*((other,) for other in before), *(h for h in table.products if set(h) <= set(before))]
            new = [Parameter(name, "~", parts) for parts in sources]
        else:
            new = [Parameter(other, "~~", (name,)) for other in before]
        terms = {p.key: p for p in new} | terms
    rows = [table.row[key] for key in known]
    if len(terms) == len(known) and all(
        table.parameters[r].free and r not in table.constrained for r in rows
    ):
        return None
    return _with(table, [p for p in table.statements.parameters if p.key not in terms], list(terms.values()))

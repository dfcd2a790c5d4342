"""Whether variables are centred in products, and whether the choice matters.

lavaan and `lm` multiply variables as they are. Centring x in x:w adds a multiple of w to the equation, which
changes nothing but the coefficient of w if that is free and nothing else depends on it.
"""

from collections.abc import Collection, Iterator
from itertools import combinations

from directsem.errors import DirectSEMError
from directsem.model.constraints import labels_used
from directsem.model.table import Table

_CHOICE = (
    'Set "center": false to multiply the variables as they are, as lavaan and lm do, or "center": true to '
    "centre them first, so that each lower-order coefficient is an effect at the others' means."
)


def _rows_used(table: Table) -> dict[str, set[int]]:
    """For each definition, the table rows that it depends on."""
    definitions, rows = table.definitions, {label: row for label, (_, row) in table.labels.items()}
    return {d.name: {rows[label] for label in labels_used([d.expression], definitions)} for d in definitions}


def lower_terms(parts: tuple[str, ...], movable: Collection[str]) -> Iterator[tuple[str, ...]]:
    """The terms that moving the origins of `movable` brings out of a product.

    The last may be the constant.
    """
    places = [index for index, name in enumerate(parts) if name in movable]
    for count in range(1, len(places) + 1):
        for taken in combinations(places, count):
            yield tuple(name for index, name in enumerate(parts) if index not in taken)


def why_origins_matter(table: Table, movable: Collection[str]) -> Iterator[DirectSEMError]:
    definitions, tied = _rows_used(table), {row: c for c in table.constraints for row in c.weights}
    for row in table.product_rows:
        p = table.parameters[row]
        for parts in lower_terms(p.parts, movable):
            lower = table.row.get(("~", p.lhs, *sorted(parts)) if parts else ("~1", p.lhs))
            term = f"'{p.lhs} ~ {':'.join(parts) or 1}'"
            both = [name for name, rows in definitions.items() if {row, lower} <= rows]
            if not parts and (p.lhs in table.latent or p.lhs in table.ordinal) and not both:
                continue
            if lower is None or not table.parameters[lower].free:
                reason = f"{term} is {'absent' if lower is None else 'fixed'}"
            elif lower in tied:
                reason = f"{term} is under the equality '{tied[lower].text}'"
            elif lower in table.constrained and row not in table.shared:
                reason = f"{term} is fixed or tied across groups"
            elif any(
                {row, lower} <= {index % len(table.parameters) for index in r.rows}
                for r in table.restrictions
            ):
                reason = f"a constraint combines its coefficient with that of {term}"
            elif both:
                reason = f"'{both[0]}' combines its coefficient with that of {term}"
            else:
                continue
            yield p.place.error(
                "ambiguous_centering",
                f"Centring in '{p.rhs}' would change the answer, as {reason}. {_CHOICE}",
            )


def uncentered(table: Table, center: bool | None) -> frozenset[str]:
    """The variables that enter products as they are. A factor's mean is 0 unless the model frees it."""
    if center is not None and not table.products:
        raise DirectSEMError("invalid_option", "'center' has no effect: the model has no products.")
    parts = {name for product in table.products for name in product}
    observed = parts & set(table.observed)
    means = {name: table.intercept_row(name) for name in parts - observed}
    if center is None:
        used = set().union(*_rows_used(table).values())
        for error in why_origins_matter(table, observed | {f for f, row in means.items() if row in used}):
            raise error
    if center is not False:
        return frozenset()
    freed = {
        f for f, row in means.items() if table.parameters[row].free and not table.parameters[row].default
    }
    for factor in freed:
        if factor in table.markers and table.parameters[table.intercept_row(table.marker(factor))].value != 0:
            raise table.parameters[means[factor]].place.error(
                "unsupported_model",
                f"To enter a product uncentred, '{factor}' needs '{table.marker(factor)} ~ 0*1' as its "
                "origin.",
            )
    for row in table.product_rows:
        p = table.parameters[row]
        for column in set(p.parts) & table.text_columns.keys():
            rest = sorted(name for name in p.parts if name != column)
            if ("~", p.lhs, *rest) not in table.row:
                raise p.place.error(
                    "unsupported_model",
                    f"'{p.rhs}' would leave out the reference level of '{table.text_columns[column]}'. Add "
                    f"'{p.lhs} ~ {':'.join(rest)}'.",
                )
    return frozenset(observed | freed)

"""A joint Wald test of equalities among a model's labels."""

from collections.abc import Callable, Sequence

import numpy as np

from directsem.errors import invalid, suggestion
from directsem.limits import Limits
from directsem.model.constraints import labels_used, with_definitions
from directsem.model.syntax import parse
from directsem.model.table import Table
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.base import Test
from directsem.schema.model import Intercept, ModelSpec


class Wald:
    """W = h'(J V J')⁻¹ h, for the gaps h of the equalities, their Jacobian J and the estimates' covariance V.

    An equality with a label that holds within each group is tested in each.
    """

    def __init__(self, table: Table, equalities: Sequence[str], limits: Limits) -> None:
        self.table = table
        # The parser takes no model without a term.
        spec = ModelSpec(intercepts={"wald": Intercept()}, constraints=list(equalities))
        self.relations = parse(spec, limits).relations
        for relation in self.relations:
            if relation.op != "==":
                raise invalid(f"'wald' takes equalities, and '{relation}' is not one.")
        sides = [side for relation in self.relations for side in (relation.left, relation.right)]
        self.labels = labels_used(sides, table.definitions)
        for label in self.labels:
            if label not in table.labels:
                hint = suggestion(label, [*table.labels, *(d.name for d in table.definitions)])
                raise invalid(f"'wald' names '{label}', which is not a label of the model.{hint}")
        if not self.labels:
            raise invalid("'wald' needs equalities among labels, such as 'a == b'.")

    def _gaps(self, values: Array) -> Array:
        """From the labels' values, (labels, groups, batch), to (equalities x groups, batch)."""
        definitions = self.table.definitions
        needed = [d for d in definitions if set(labels_used([d.expression], definitions)) <= set(self.labels)]
        known = with_definitions(dict(zip(self.labels, values, strict=True)), needed)
        gaps = (r.left.evaluate(known) - r.right.evaluate(known) for r in self.relations)
        return np.vstack([np.broadcast_to(gap, values.shape[1:]) for gap in gaps])

    def test(
        self,
        est: Array,
        covariance: Callable[[Array, Array], Array],
        joint: Callable[[Array, Array, Array, Array], Test],
    ) -> Test:
        """`est` is (groups, quantities). The two functions are `covariance` and `test` of its `Estimates`."""
        places = [self.table.labels[label] for label in self.labels]
        count = self.table.groups if any(group is None for group, _ in places) else 1
        groups, rows = np.array([(g if own is None else own, r) for own, r in places for g in range(count)]).T
        values, spread = est[groups, rows], covariance(groups, rows)
        steps = 1e-4 * or_zero(np.sqrt(spread.diagonal()))

        def gaps(moves: Array) -> Array:
            return self._gaps((values[:, None] + moves).reshape(len(places), count, -1))

        jacobian = or_zero((gaps(np.diag(steps)) - gaps(-np.diag(steps))) / np.where(steps > 0, 2 * steps, 1))
        gap, among = gaps(np.zeros(1))[:, 0], jacobian @ spread @ jacobian.T
        # What the model itself fixes has no error but that of the differences above.
        fixed = among.diagonal() <= 1e-9 * (jacobian**2 @ spread.diagonal())
        if (np.abs(gap[fixed]) > 1e-8).any():
            return Test(note="An equality contradicts what the model fixes.")
        if fixed.all():
            return Test(df=0, note="The model already imposes these equalities.")
        return joint(gap[~fixed], jacobian[~fixed], groups, rows)

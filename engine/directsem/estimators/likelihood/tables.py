"""The tables that `ml` derives from a model's: with auxiliary columns, its baseline, and for
identification.
"""

from collections.abc import Sequence
from functools import lru_cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from directsem.estimators.likelihood.iterative import require_identified
from directsem.model.identification import generic_point
from directsem.model.paths import Paths, linear_paths
from directsem.model.space import fitted_space
from directsem.model.statements import Parameter, level_of, marked_name, plain_name
from directsem.model.table import Table
from directsem.numerics import normal, stacks
from directsem.numerics.failures import quietly
from directsem.numerics.stacks import or_zero
from directsem.objectives.likelihood import bordered


@lru_cache(maxsize=64)
def with_auxiliary(table: Table, auxiliary: tuple[str, ...]) -> Paths:
    """Each auxiliary column covaries freely with every error and with the others (Graham 2003)."""
    observed = (*table.observed, *auxiliary)
    pairs = [(a, b) for index, a in enumerate(auxiliary, len(table.observed)) for b in observed[: index + 1]]
    rows = [
        *table.parameters,
        *(Parameter(a, "~~", (b,)) for a, b in pairs),
        *(Parameter(a, "~1", ()) for a in auxiliary),
    ]
    return Paths(table.with_rows(rows, {row: row for row in range(len(table.parameters))}, observed=observed))


@lru_cache(maxsize=64)
def independence(table: Table) -> Table:
    pairs = [*((name, name) for name in table.observed), *combinations(table.exogenous, 2)]
    rows = [
        *(Parameter(a, "~~", (b,)) for a, b in pairs),
        *(Parameter(name, "~1", ()) for name in table.observed),
    ]
    return Table(tuple(rows), table.observed, (), {}, groups=table.groups)


def _given_covariates(table: Table) -> Table:
    """Without the covariates' default covariances, often thousands, which their moments identify."""
    own = set(table.exogenous)
    among = {
        row: (p.lhs in own) + (p.rhs in own)
        for row, p in enumerate(table.parameters)
        if p.op == "~~" and p.lhs != p.rhs
    }
    if table.groups > 1 or table.products or 1 in among.values():
        return table
    kept = [row for row, p in enumerate(table.parameters) if not (among.get(row) and p.default and p.free)]
    return table.with_rows(
        [table.parameters[row] for row in kept], {row: new for new, row in enumerate(kept)}
    )


@lru_cache(maxsize=64)
@quietly
def require_identified_by_ml(table: Table) -> None:
    table = _given_covariates(table)
    paths, space = linear_paths(table), fitted_space(table.linear)
    point = generic_point(paths, space)
    implied, directions = paths.implied(space.values(point)), paths.directions[space.rows]
    # Any definite metric gives the rank. This one keeps long chains of effects well conditioned.
    roots, vectors = np.linalg.eigh(or_zero(stacks.batch_first(implied.covariance)))
    metric = stacks.batch_last(vectors / (np.abs(roots) + 1e-3)[:, None] @ vectors.mT)
    information = normal.information(implied.inner(bordered(metric, 1.0)), directions, directions)
    require_identified(table.linear, space.reduce_both(information), point)


def _with_level_means(table: Table, rows: list[Parameter], latent: Sequence[str] = ()) -> Table:
    for name in (*table.observed, *latent):
        partner = level_of(name) == 1 and marked_name(plain_name(name), 2) in table.observed
        rows.append(Parameter(name, "~1", (), value=0.0 if partner or name in latent else None))
    return Table(tuple(rows), table.observed, tuple(latent), {}, groups=table.groups)


@lru_cache(maxsize=64)
def independent_levels(table: Table) -> Table:
    pairs = [(name, name) for name in table.observed]
    pairs += [(a, b) for a, b in combinations(table.exogenous, 2) if level_of(a) == level_of(b)]
    return _with_level_means(table, [Parameter(a, "~~", (b,)) for a, b in pairs])


@lru_cache(maxsize=64)
def saturated_levels(table: Table) -> Table:
    """Σ_W is free, and Σ_B = LL' for a triangular L. A free Σ_B could make the likelihood unbounded."""
    within, between = ([name for name in table.observed if level_of(name) == level] for level in (1, 2))
    roots = [f"{name} root" for name in between]
    rows = [Parameter(root, "=~", (name,)) for index, root in enumerate(roots) for name in between[index:]]
    rows += [Parameter(a, "~~", (b,)) for a, b in combinations_with_replacement(within, 2)]
    rows += [Parameter(name, "~~", (name,), value=float(name in roots)) for name in (*between, *roots)]
    return _with_level_means(table, rows, roots)

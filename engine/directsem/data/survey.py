"""Groups, sampling weights, clusters and strata, from the columns that a request names."""

import numpy as np

from directsem.data.columns import Column, Columns
from directsem.data.replicates import replicate_design
from directsem.errors import DirectSEMError, invalid, listing
from directsem.limits import Limits
from directsem.moments.design import Design, one_stratum
from directsem.numerics.stacks import Array
from directsem.schema.request import DataAnalysis


def design_columns(request: DataAnalysis) -> list[tuple[str, str]]:
    """Each option that names a column, with that column."""
    options = ("weights", "cluster", "strata", "finite_population", "group")
    named = [(option, getattr(request, option)) for option in options]
    replicates = request.replicate_weights.columns if request.replicate_weights else []
    return [
        *((option, name) for option, name in named if name is not None),
        *(("replicate_weights", n) for n in replicates),
    ]


def value_text(column: Column, value: float) -> str:
    if column.levels is not None:
        return column.levels[int(value)]
    return column.value_labels.get(value) or f"{value:.15g}"


def group_codes(
    request: DataAnalysis, data: Columns, kept: Array, as_they_appear: bool, limits: Limits
) -> tuple[Array, tuple[str | None, ...], tuple[int, ...]]:
    """The kept rows in order of group, and the groups' names and sizes.

    Groups are sorted by text or code, or for a model that treats them differently, come in lavaan's order.
    """
    positions, name = np.flatnonzero(kept), request.group
    if name is None:
        if request.group_order:
            raise invalid("'group_order' needs 'group'.")
        return positions, (None,), (len(positions),)
    column = data[name]
    values, codes, counts = np.unique(column.values[positions], return_inverse=True, return_counts=True)
    limits.enforce("max_groups", len(values), f"The number of groups in '{name}'")
    if len(values) < 2:
        raise invalid(f"'group' needs two groups or more, and '{name}' has one value in the rows used.")
    names = [value_text(column, value) for value in values.tolist()]
    names = [
        f"{text} ({value:g})" if names.count(text) > 1 else text
        for text, value in zip(names, values, strict=True)
    ]
    order = np.arange(len(names)) if column.levels is None else np.argsort(names)
    if request.group_order:
        if sorted(request.group_order) != sorted(names):
            raise invalid(f"'group_order' must name each group once: {listing(names)}.")
        order = np.array([names.index(text) for text in request.group_order])
    elif as_they_appear:
        order = np.argsort([np.argmax(column.values == value) for value in values])
    positions = positions[np.argsort(np.argsort(order)[codes], kind="stable")]
    return positions, tuple(names[i] for i in order), tuple(counts[order].tolist())


def _weights(name: str, column: Column, positions: Array) -> Array:
    weights: Array = column.values[positions]
    if column.levels is not None or not (np.isfinite(weights) & (weights >= 0)).all():
        raise DirectSEMError(
            "invalid_weights", f"The weights in '{name}' must be finite numbers, none below zero."
        )
    return weights


def normalized_weights(
    request: DataAnalysis, data: Columns, positions: Array, counts: tuple[int, ...]
) -> tuple[Array | None, tuple[float, ...]]:
    """Weights that sum to each group's count, so that their scale changes nothing, and the groups' shares."""
    if request.weights is None:
        return None, tuple(count / len(positions) for count in counts)
    weights = _weights(request.weights, data[request.weights], positions)
    weights /= weights.max()
    totals = np.add.reduceat(weights, np.cumsum(counts) - counts)
    return weights * np.repeat(counts / totals, counts), tuple((totals / totals.sum()).tolist())


def _whole_sample(request: DataAnalysis, data: Columns, positions: Array) -> Array:
    """The rows used, and then all others that were drawn in their strata.

    How many of a cluster's rows pass a filter or have answers is itself random. So the others stay in the
    design, and count as zero (West, Berglund and Heeringa 2008).
    """
    named = [data[name].values for name in (request.weights, request.cluster, request.strata) if name]
    others = ~np.isnan(np.array(named or [data[str(request.finite_population)].values])).any(axis=0)
    others[positions] = False
    if request.strata:
        others &= np.isin(data[request.strata].values, data[request.strata].values[positions])
    return np.append(positions, np.flatnonzero(others))


def _clusters(codes: Array, strata: Array, rows: int) -> tuple[Array, Array]:
    """The cluster of each of the first `rows`, and each cluster's stratum. Vacant clusters come last."""
    # Cluster codes often restart in each stratum.
    keys = strata * len(codes) + np.unique(codes, return_inverse=True)[1]
    used, clusters = np.unique(keys[:rows], return_inverse=True)
    return clusters, np.append(used, np.setdiff1d(keys[rows:], used)) // len(codes)


def _sampling_fractions(name: str, column: Column, positions: Array, strata: Array, sizes: Array) -> Array:
    """f = n / N for each stratum. `strata` is that of each row used, and `sizes` holds each n."""
    stated, population = column.values[positions], np.empty(len(sizes))
    population[strata] = stated
    problem = None
    if column.levels is not None:
        problem = "holds text"
    elif (population[strata] != stated).any():
        problem = "varies within a stratum"
    elif (short := np.flatnonzero(population < sizes)).size:
        problem = f"is {population[short[0]]:g} where the sample alone has {sizes[short[0]]}"
    if problem:
        raise invalid(
            f"'finite_population' needs each stratum's number of clusters (without 'cluster', of rows) in "
            f"the population, but '{name}' {problem}."
        )
    return sizes / population


def _require_pairs(request: DataAnalysis, data: Columns, lonely: Array) -> None:
    """`lonely` are the values of the strata that have one unit, drawn by chance."""
    if not len(lonely):
        return
    unit = "cluster" if request.cluster else "row"
    where = (
        f"Stratum {listing(value_text(data[request.strata], label) for label in lonely)} of "
        f"'{request.strata}'"
        if request.strata
        else f"'{request.cluster}'"
    )
    raise DirectSEMError(
        "single_cluster",
        f"{where} has a single {unit}, so its variance cannot be estimated. Merge it with a similar stratum.",
    )


def _degrees_of_freedom(units: Array, strata: Array, group: str | None) -> int:
    """Units less strata, of those that hold a group's rows (Korn and Graubard 1999).

    `units` is each row's, and `strata` each unit's. With one unit in each stratum, the variance is a sum
    of squares of those units' totals, which sum to zero; it then has units less 1.
    """
    own = np.unique(units)
    if len(own) < 2:
        who = "The rows used have" if group is None else f"Group '{group}' has"
        remedy = "Widen the filter." if group is None else "Merge it with another group, or filter it out."
        raise DirectSEMError(
            "single_cluster", f"{who} no two clusters, so the variance cannot be estimated. {remedy}"
        )
    return len(own) - len(np.unique(strata[own])) or len(own) - 1


def make_design(
    request: DataAnalysis,
    data: Columns,
    positions: Array,
    counts: tuple[int, ...],
    group_names: tuple[str | None, ...],
) -> Design:
    rows, declared = len(positions), request.cluster or request.strata or request.finite_population
    groups = one_stratum(rows) if len(counts) == 1 else np.repeat(np.arange(len(counts)), counts)
    if request.replicate_weights:
        if request.weights is None or declared:
            raise invalid(
                "'replicate_weights' needs 'weights', and takes the place of 'cluster', 'strata' and "
                "'finite_population'."
            )
        return replicate_design(request.replicate_weights, request.weights, data, positions, groups)
    if not declared:
        return Design(rows, groups)
    whole = _whole_sample(request, data, positions)
    labels, row_strata = np.unique(
        data[request.strata].values[whole] if request.strata else np.zeros(len(whole)), return_inverse=True
    )
    units, strata = np.arange(rows), row_strata
    if request.cluster:
        units, strata = _clusters(data[request.cluster].values[whole], row_strata, rows)
    sizes, fractions = np.bincount(strata), np.zeros(len(labels))
    if name := request.finite_population:
        fractions = _sampling_fractions(name, data[name], positions, row_strata[:rows], sizes)
    _require_pairs(request, data, labels[(sizes < 2) & (fractions < 1)])
    by_group = zip(np.split(units, np.cumsum(counts)[:-1]), group_names, strict=True)
    return Design(
        rows,
        strata,
        units if request.cluster else None,
        declared=True,
        df=min(_degrees_of_freedom(own, strata, group) for own, group in by_group),
        vacant=len(strata) - int(units.max()) - 1,
        fractions=fractions,
    )

"""Groups, sampling weights, clusters and strata, from the columns that a request names."""

import numpy as np

from directsem.data.columns import Column, Columns
from directsem.errors import DirectSEMError, listing
from directsem.limits import Limits
from directsem.moments.design import Design, one_stratum
from directsem.request import DataAnalysis, ReplicateWeights
from directsem.settings import invalid
from directsem.stacks import Array


def design_columns(request: DataAnalysis) -> list[tuple[str, str]]:
    """Each option that names a column, with that column."""
    named = [(option, getattr(request, option)) for option in ("weights", "cluster", "strata", "group")]
    replicates = request.replicate_weights.columns if request.replicate_weights else []
    return [
        *((option, name) for option, name in named if name is not None),
        *(("replicate_weights", n) for n in replicates),
    ]


def _text(column: Column, value: float) -> str:
    if column.levels is not None:
        return column.levels[int(value)]
    return column.value_labels.get(value) or f"{value:.15g}"


def group_codes(
    column: Column | None, kept: Array, name: str | None, limits: Limits
) -> tuple[Array, tuple[str | None, ...], tuple[int, ...]]:
    """The kept rows in order of group, and the groups' names and sizes. Groups are sorted by text or code."""
    positions = np.flatnonzero(kept)
    if column is None:
        return positions, (None,), (len(positions),)
    values, codes, counts = np.unique(column.values[positions], return_inverse=True, return_counts=True)
    limits.enforce("max_groups", len(values), f"The number of groups in '{name}'")
    if len(values) < 2:
        raise invalid(f"'group' needs two groups or more, and '{name}' has one value in the rows used.")
    names = [_text(column, value) for value in values.tolist()]
    names = [
        f"{text} ({value:g})" if names.count(text) > 1 else text
        for text, value in zip(names, values, strict=True)
    ]
    order = np.arange(len(names)) if column.levels is None else np.argsort(names)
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


def _replicate_scale(replicates: ReplicateWeights) -> float:
    count = len(replicates.columns)
    if (replicates.method == "fay") != (replicates.rho is not None):
        raise invalid("'replicate_weights.rho' goes with the method 'fay', which needs it.")
    return {
        "brr": 1 / count,
        "fay": 1 / (count * (1 - (replicates.rho or 0)) ** 2),
        "jk1": (count - 1) / count,
        "jk2": 1.0,
        "sdr": 4 / count,
        "bootstrap": 1 / (count - 1),
    }[replicates.method]


def make_design(
    request: DataAnalysis,
    data: Columns,
    positions: Array,
    counts: tuple[int, ...],
    group_names: tuple[str | None, ...],
) -> Design:
    rows = len(positions)
    groups = one_stratum(rows) if len(counts) == 1 else np.repeat(np.arange(len(counts)), counts)
    if replicates := request.replicate_weights:
        if request.weights is None or request.cluster or request.strata:
            raise invalid(
                "'replicate_weights' needs 'weights', and takes the place of 'cluster' and 'strata'."
            )
        if len(set(replicates.columns)) < len(replicates.columns):
            raise invalid("'replicate_weights.columns' names a column twice.")
        matrix = np.array([_weights(name, data[name], positions) for name in replicates.columns])
        multipliers = matrix / data[request.weights].values[positions]
        scale = _replicate_scale(replicates)
        # One factor for all, which cancels in every estimate but keeps the weights summing to about N.
        multipliers *= data[request.weights].values[positions].sum() * len(matrix) / matrix.sum()
        return Design(rows, groups, replicates=multipliers, replicate_scale=scale, df=len(multipliers) - 1)
    if request.cluster is None and request.strata is None:
        return Design(rows, groups)
    labels, strata = np.unique(
        data[request.strata].values[positions] if request.strata else np.zeros(rows), return_inverse=True
    )
    clusters = None
    if request.cluster:
        # Cluster codes often restart in each stratum.
        codes = np.unique(data[request.cluster].values[positions], return_inverse=True)[1]
        _, first, clusters = np.unique(strata * rows + codes, return_index=True, return_inverse=True)
        strata = strata[first]
    lonely = np.flatnonzero(np.bincount(strata) < 2)
    if len(lonely):
        unit = "cluster" if request.cluster else "row"
        where = (
            f"Stratum {listing(_text(data[request.strata], labels[i]) for i in lonely)} of '{request.strata}'"
            if request.strata
            else f"'{request.cluster}'"
        )
        raise DirectSEMError(
            "single_cluster",
            f"{where} has a single {unit}, so its variance cannot be estimated. Merge it with a similar "
            "stratum.",
        )
    units = np.split(np.arange(rows) if clusters is None else clusters, np.cumsum(counts)[:-1])
    df = [len(own) - len(np.unique(strata[own])) for own in map(np.unique, units)]
    if min(df) < 1:
        raise DirectSEMError(
            "single_cluster",
            f"Group '{group_names[np.argmin(df)]}' has no two clusters in one stratum, so its variance "
            "cannot be "
            "estimated. Merge it with another group, or filter it out.",
        )
    return Design(rows, strata, clusters, declared=True, df=min(df))

"""What a two-level model asks of a request and of its columns."""

from collections.abc import Callable, Sequence

import numpy as np

from directsem.errors import DirectSEMError, invalid
from directsem.model.statements import marked_name
from directsem.model.table import Table
from directsem.moments.levels import cluster_means
from directsem.numerics.stacks import Array, or_zero
from directsem.schema.request import DataAnalysis


def require_options(request: DataAnalysis) -> None:
    if not request.cluster:
        raise invalid(
            "A model with 'level:' blocks needs rows of data, and 'cluster' to name each row's cluster."
        )
    for option in ("weights", "replicate_weights", "finite_population", "ordinal"):
        if getattr(request, option):
            raise invalid(f"'{option}' cannot be used with 'level:' blocks.")


def require_parts(
    table: Table, names: Sequence[str], values: Array, clusters: Array, labels: Callable[[int], str]
) -> None:
    """`values` are (columns, rows), and `labels` names the cluster of a row."""
    means = cluster_means(values, clusters)
    for name, column, own in zip(names, values, means, strict=True):
        deviations, least = or_zero(np.abs(column - own[clusters])), 1e-9 * np.nanstd(column)
        within, between = (marked_name(name, level) in table.observed for level in (1, 2))
        if not within and deviations.max() > least:
            problem = (
                "is only at level 2, but varies within the cluster "
                f"{labels(int(np.argmax(deviations > least)))}. Add it to level 1, or correct the data"
            )
        elif within and deviations.max() <= least:
            problem = "is at level 1, but is constant within each cluster. Keep it to level 2"
        elif between and np.nanstd(own) <= least:
            problem = "is at level 2, but every cluster has the same mean. Keep it to level 1"
        else:
            continue
        raise DirectSEMError("wrong_level", f"'{name}' {problem}.")

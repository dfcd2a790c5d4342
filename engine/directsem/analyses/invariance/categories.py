"""Equal thresholds need the same categories in every group and wave."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from directsem.errors import invalid, listing
from directsem.moments.sample import Sample
from directsem.numerics.stacks import Array
from directsem.schema.base import Notice


def _runs(counts: Array) -> list[list[int]]:
    """Neighbouring categories, joined until none is empty in a row of `counts`, (places, categories)."""
    runs = [[index] for index in range(counts.shape[1])]
    while len(runs) > 1:
        joined = np.array([counts[:, run].sum(axis=1) for run in runs])
        if joined.all():
            break
        empty = int(np.flatnonzero(~joined.all(axis=1))[0])
        neighbours = (index for index in (empty - 1, empty + 1) if 0 <= index < len(runs))
        low = min(empty, min(neighbours, key=joined.sum(axis=1).__getitem__))
        runs[low : low + 2] = [runs[low] + runs[low + 1]]
    return runs


def with_common_categories(
    sample: Sample, same: Mapping[str, tuple[str, ...]]
) -> tuple[Sample, list[Notice]]:
    """A category that is empty somewhere joins its rarer neighbour everywhere. `same` matches the waves."""
    families = {name: names for names in same.values() for name in names}
    values, categories, merges = sample.values.copy(), dict(sample.categories), []
    for names in dict.fromkeys(families.get(sample.names[c], (sample.names[c],)) for c in sample.categories):
        columns = [sample.names.index(name) for name in names]
        if not set(columns) <= set(categories):
            raise invalid(
                f"{listing(names)} are one item in several waves, so 'ordinal' must list all or none."
            )
        levels = np.unique(np.concatenate([categories[column] for column in columns]))
        counts = [(values[0, c, span, None] == levels).sum(axis=0) for c in columns for span in sample.groups]
        runs = [levels[run] for run in _runs(np.array(counts))]
        if len(runs) < 2:
            raise invalid(
                f"{listing(names)}: the groups or waves do not share two categories. Remove the item."
            )
        for run in (run for run in runs if len(run) > 1):
            values[0, columns] = np.where(np.isin(values[0, columns], run), run[0], values[0, columns])
            merges.append(f"answers {run[0]:g} to {run[-1]:g} of {listing(names)}")
        categories |= dict.fromkeys(columns, np.array([run[0] for run in runs]))
    message = (
        "A category that nobody chose in one group or wave has no threshold there. So these were merged in "
        f"all of them: {'; '.join(merges)}."
    )
    notices = [Notice(code="merged_categories", message=message)] * bool(merges)
    return replace(sample, values=values, categories=categories), notices

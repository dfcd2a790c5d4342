"""Runs a request in this process, for the library and the command."""

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from itertools import accumulate

lazy from tqdm import tqdm

from directsem.errors import invalid
from directsem.jobs import planning
from directsem.jobs.plan import Chunk, Plan
from directsem.library.results import Shown, Source, shown
from directsem.limits import Limits
from directsem.report.draws import MOST_DRAWS, distributions
from directsem.schema.request import Request, keeps_draws
from directsem.schema.results import FitResult

LONG_SECONDS = 0.5


def _is_watched() -> bool:
    """Whether a terminal or a notebook shows the standard error stream."""
    return sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)


@contextmanager
def _progress_bar(plan: Plan, wanted: bool | None) -> Iterator[Callable[[int], object]]:
    """Gives the function that hears of further draws or replications."""
    if not (_is_watched() if wanted is None else wanted):
        yield lambda _: None
        return
    total = sum(plan.chunk_sizes)
    # Left to itself, tqdm shows nothing on a terminal that reports no size.
    columns, lines = shutil.get_terminal_size()
    # The plan's time is only an estimate, so work that turns out long gets its bar late.
    delay = 0 if wanted or plan.seconds >= LONG_SECONDS else LONG_SECONDS
    layout = "{l_bar}{bar}| {n_fmt}/{total_fmt} [{elapsed}<{remaining}]" if total else "{desc}"
    with tqdm(
        desc="Working", total=total, bar_format=layout, ncols=min(columns - 1, 80), nrows=lines, delay=delay
    ) as bar:

        def advance(count: int) -> None:
            if bar.n + count == total:
                bar.set_description_str("Finishing", refresh=not delay)
            bar.update(count)

        yield advance
        bar.set_description_str("Done", refresh=False)


def run(request: Request, source: Source, limits: Limits, progress: bool | None) -> Shown:
    """The result keeps the columns that it used, for its scores, and the draws that its report plots."""
    if keeps_draws(request):
        raise invalid("'bootstrap.keep_draws' needs the service. Leave it out.")
    with planning.one_thread():
        plan = planning.plan(request, source.columns, limits)
    layout, first = plan.draw_layout(), dict[int, Chunk]()
    plotted = min(MOST_DRAWS, layout.draws) if layout and request.kind == "fit" else 0
    starts = list(accumulate(plan.chunk_sizes, initial=0))
    with _progress_bar(plan, progress) as advance:

        def watch(index: int, chunk: Chunk) -> None:
            advance(plan.chunk_sizes[index])
            if starts[index] < plotted:
                first[index] = chunk

        result = planning.run(plan, watch)
    if layout and isinstance(result, FitResult):
        source = replace(
            source, distributions=distributions(result, layout, map(first.__getitem__, sorted(first)))
        )
    if columns := source.columns:
        # The caller may go on to sort or change the arrays that it passed.
        names = planning.needed_columns(request, list(columns), limits)
        source = replace(
            source, columns={n: replace(columns[n], values=columns[n].values.copy()) for n in names}
        )
    return shown(result, source)

"""Lets a job's last step take turns, where it has further work of its own."""

import time
from collections.abc import Callable

from directsem.jobs.plan import Chunk
from directsem_worker.chunks import StoredChunks
from directsem_worker.work import RELEASE

REPLAYS = 4
"""A turn is at least this many times as long as it took to get back to where the last one ended."""


class TurnOver(Exception):
    pass


class Parts:
    """A plan's `Memo` for one turn. The step is to store what is `new`, and start again at its next turn."""

    def __init__(self, stored: StoredChunks, seconds: float) -> None:
        self._stored, self._seconds = stored, seconds
        self._began, self._ends = time.monotonic(), 0.0
        self.new: dict[int | str, Chunk] = {}

    def __call__(self, part: str, compute: Callable[[], Chunk]) -> Chunk:
        # Parts from two releases must never be mixed in one result.
        name, now = f"{RELEASE}/{part}", time.monotonic()
        if self._stored.holds(name):
            return self._stored.named(name)
        self._ends = self._ends or now + max(self._seconds, REPLAYS * (now - self._began))
        if now > self._ends:
            raise TurnOver
        self.new[name] = compute()
        return self.new[name]

"""A worker's hold on one step of a job."""

import logging
import os
import secrets
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import redis

from directsem.jobs.plan import Chunk
from directsem_worker.chunks import Batch, batches
from directsem_worker.jobs import Failure
from directsem_worker.naming import key
from directsem_worker.room import disk_full
from directsem_worker.store import OUTAGES, Store
from directsem_worker.work import Queue

RENEW_SECONDS = 0.5
OVERRUN_SECONDS = 0.9
"""Processor time after which a short job moves to the long queue."""
GRACE_SECONDS = 0.75
logger = logging.getLogger(__name__)


@dataclass
class Lease:
    store: Store
    job_id: str
    queue: Queue
    step: int
    token: str
    table: str
    stored: list[bytes]
    """The job's format, work and request. Empty if the worker said that it knew the job."""
    lost: bool = field(default=False, init=False)

    @classmethod
    def claim(cls, store: Store, queue: Queue, *, known: str | None, only: str | None) -> Lease | None:
        """The next step of the job `only`, or else of the job whose turn it is."""
        host = socket.gethostname()
        token = f"{host}:{os.getpid()}:{secrets.token_hex(8)}"
        lease = 1000 * store.settings.lease_seconds
        most = max(1, store.settings.processes(queue) - 1)
        verdict, values = store.apply(
            "claim", queue=queue, id=only, known=known, token=token, lease=lease, host=host, most=most
        )
        if verdict == "idle":
            return None
        job_id, step, table, *stored = values
        return cls(store, job_id.decode(), queue, int(step), token, table.decode(), stored)

    def _apply(self, operation: str, *blobs: bytes, **arguments: Any) -> bool:
        verdict, _ = self.store.apply(
            operation,
            *blobs,
            id=self.job_id,
            step=self.step,
            token=self.token,
            lease=1000 * self.store.settings.lease_seconds,
            **arguments,
        )
        return verdict == "ok"

    @contextmanager
    def kept(self) -> Iterator[None]:
        done = threading.Event()
        threading.Thread(target=self._renew_until, args=(done, time.process_time()), daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def _renew_until(self, done: threading.Event, began: float) -> None:
        while not self.lost:
            if done.wait(RENEW_SECONDS):
                return
            with suppress(redis.RedisError):
                self.lost = self._give_up_after(time.process_time() - began) or not self._apply("renew")
        # Nothing can interrupt compiled code, so the only way to free the core is to end the process.
        if not done.wait(GRACE_SECONDS if self.queue == "long" else 0):
            logger.info("job=%s is no longer wanted here; this process ends and is replaced", self.job_id)
            os._exit(0)

    def _give_up_after(self, seconds: float) -> bool:
        limit = self.store.settings.max_step_seconds
        if seconds > limit:
            detail = (
                f"One step of the job went past the limit max_step_seconds = {limit:g}. "
                "Use fewer variables or rows."
            )
            self.commit("failed", {}, Failure(code="timed_out", detail=detail).model_dump_json().encode())
            return True
        if seconds > OVERRUN_SECONDS and self.queue == "short":
            if self._apply("move_to_long_queue"):
                logger.info("job=%s took longer than planned, and moves to the long queue", self.job_id)
            return True
        return False

    def commit(
        self,
        outcome: str,
        chunks: Mapping[int | str, Chunk],
        report: bytes = b"",
        trace: bytes = b"",
        **facts: Any,
    ) -> bool:
        """Store the step's work, if the lease still holds."""
        if (
            chunks
            and (disk := self.store.room.disk())
            and disk.free - sum(c.nbytes for c in chunks.values()) < disk.margin / 2
        ):
            full = disk_full("the job's draws cannot be held. Submit it again later")
            self.commit("failed", {}, Failure(code=full.code, detail=full.detail).model_dump_json().encode())
            return False
        *early, last = batches(chunks)
        return all(self._store_with("renew", batch) for batch in early) and self._store_with(
            "commit", last, report, trace, outcome=outcome, **facts
        )

    def _store_with(self, operation: str, batch: Batch, *blobs: bytes, **arguments: Any) -> bool:
        """Waits out an outage, to keep what was computed."""
        while True:
            pieces = (
                self.store.redis.pipeline().hset(key("chunks", self.job_id), mapping=batch) if batch else None
            )
            try:
                return self._apply(operation, *blobs, after=pieces, **arguments)
            except OUTAGES:
                time.sleep(RENEW_SECONDS)

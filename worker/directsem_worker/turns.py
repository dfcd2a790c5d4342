"""A worker's turn at a job: claim a step, compute it, commit it, and go on for about a second."""

import logging
import time
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import redis

from directsem.errors import DirectSEMError
from directsem.jobs.plan import Chunk, Plan
from directsem_worker import draws
from directsem_worker.broker import Waker
from directsem_worker.chunks import StoredChunks
from directsem_worker.jobs import Failure
from directsem_worker.leases import Lease
from directsem_worker.logs import log_fault
from directsem_worker.parts import Parts, TurnOver
from directsem_worker.store import OUTAGES, Store, require_format
from directsem_worker.work import RELEASE, Queue, Work

TURN_SECONDS = 1.0
LONGEST_TURN_SECONDS = 10.0
logger = logging.getLogger(__name__)

OUT_OF_MEMORY = Failure(
    code="out_of_memory",
    detail="The job needs more memory than a worker has (see the limit max_worker_bytes). "
    "Use fewer variables, rows or draws.",
)
REDIS_FULL = Failure(
    code="storage_full",
    detail="The server's Redis ran out of memory. Ask the operator for room, and submit the job again.",
)
FAULT = Failure(
    code="internal_error",
    detail="The job met a fault in DirectSEM. The server's log has the details, under this job's id.",
)


@dataclass(frozen=True)
class LoadedJob:
    id: str
    work: Work
    plan: Plan


class Runner:
    """Runs steps in one process. It keeps its last job's plan, whose set-up may be costly."""

    def __init__(self, store: Store, queue: Queue) -> None:
        self._store, self._queue = store, queue
        self._job: LoadedJob | None = None
        self._waker = Waker(store)
        self._writer = ThreadPoolExecutor(1)
        self._storing: Future[bool] | None = None

    def take_turn(self) -> None:
        try:
            self._run_steps()
        except redis.RedisError as error:
            logger.warning("Redis failed (%s). The reconciler will requeue the step.", type(error).__name__)
        # If it is still under way, its job has ended, and its fate must not touch the next job.
        self._storing = None

    def _run_steps(self) -> None:
        began = time.monotonic()
        lease = self._claim(only=None)
        if not lease:
            return
        ends = None
        while lease and self._run(lease):
            # The first step pays for the set-up, so a turn is long enough to be worth that.
            ends = ends or began + min(TURN_SECONDS + 4 * (time.monotonic() - began), LONGEST_TURN_SECONDS)
            # A last step that goes on has had a whole turn.
            if time.monotonic() > ends or (self._job and lease.step == self._job.work.slices):
                self._await_storing()
                self._waker.wake(self._queue)
                return
            job_id = lease.job_id
            if not (lease := self._claim(only=job_id)):
                # Storing the last slice makes the last step ready.
                self._await_storing()
                lease = self._claim(only=job_id)
        self._job = None
        # The owner's next job may have been held back for this one.
        self._waker.wake(self._queue)

    def _await_storing(self) -> None:
        storing, self._storing = self._storing, None
        if storing:
            storing.result()

    def _claim(self, only: str | None) -> Lease | None:
        lease = Lease.claim(self._store, self._queue, known=self._job.id if self._job else None, only=only)
        if lease and not only:
            # Whatever is still ready is for another worker, which in turn wakes the next.
            self._waker.wake(self._queue)
        return lease

    def _run(self, lease: Lease) -> bool:
        """Run one step. True if the job goes on."""
        with lease.kept():
            try:
                if self._compute(lease):
                    return True
                failure = None
            except OUTAGES:
                raise
            except DirectSEMError as error:
                failure = Failure(code=error.code, detail=error.detail, line=error.line, column=error.column)
            except MemoryError:
                failure = OUT_OF_MEMORY
            except redis.OutOfMemoryError:
                failure = REDIS_FULL
            except Exception as error:
                log_fault(logger, f"job={lease.job_id}", error)
                failure = FAULT
            self._job = None
            if failure and lease.commit("failed", {}, failure.model_dump_json().encode()):
                logger.info("job=%s failed code=%s", lease.job_id, failure.code)
            return False

    def _compute(self, lease: Lease) -> bool:
        began, job = time.monotonic(), self._load(lease)
        work = job.work
        chunks: dict[int | str, Chunk] = {}
        for index in work.chunks_of(lease.step) if lease.step < work.slices or not work.stride else ():
            if lease.lost:
                return False
            chunks[index] = job.plan.run_chunk(index)
        if lease.step < work.slices:
            # One slice is stored while the next is computed.
            took = round(1000 * (time.monotonic() - began))
            self._await_storing()
            done = sum(work.chunk_sizes[index] for index in work.chunks_of(lease.step))
            self._storing = self._writer.submit(lease.commit, "computed", chunks, done=done, took=took)
            return True
        stored = StoredChunks(self._store, job.id, len(work.chunk_sizes))
        parts = Parts(stored, TURN_SECONDS)
        try:
            result, trace = draws.finish(job.plan, stored if work.stride else list(chunks.values()), parts)
        except TurnOver:
            return lease.commit("paused", parts.new)
        if lease.commit(
            "succeeded",
            chunks if work.keeps_draws else {},
            result.model_dump_json().encode(),
            trace.model_dump_json().encode() if trace else b"",
            keep=work.keeps_draws,
        ):
            logger.info("job=%s succeeded", job.id)
        return False

    def _load(self, lease: Lease) -> LoadedJob:
        if self._job is None or self._job.id != lease.job_id:
            self._job = None
            version, stored_work, request = lease.stored
            require_format(version)
            work = Work.model_validate_json(stored_work)
            plan = work.plan(self._store, request, lease.table)
            # Draws from two releases must never be mixed in one result.
            if list(plan.chunk_sizes) != work.chunk_sizes or (work.stride and work.release != RELEASE):
                raise DirectSEMError(
                    "release_changed",
                    f"The job was planned by DirectSEM {work.release}, but this worker runs {RELEASE}. "
                    "Submit it again, with the same release on every machine.",
                )
            self._job = LoadedJob(lease.job_id, work, plan)
        return self._job

"""A Celery worker for one queue."""

import gc
import logging
import os
import resource
import socket
import sys
from pathlib import Path
from typing import Any

from celery import signals
from celery.worker.consumer import Consumer
from celery.worker.state import maybe_shutdown
from threadpoolctl import threadpool_limits

from directsem_worker import broker
from directsem_worker.store import Store
from directsem_worker.turns import Runner
from directsem_worker.work import Queue

LONG_JOB_NICENESS = 10
logger = logging.getLogger(__name__)


class PromptConsumer(Consumer):  # type: ignore[misc]
    """Tries Redis again every second. Celery's own pauses grow to 30 s, and no setting changes them."""

    def ensure_connected(self, conn: Any) -> Any:
        logger.info("Connecting to Redis.")
        conn.ensure_connection(interval_start=1, interval_step=0, interval_max=1, callback=maybe_shutdown)
        self.first_connection_attempt = False
        return conn


def run_worker(store: Store, queue: Queue) -> None:
    app = broker.celery_app(store.url, broker.worker_name(queue))
    runner = Runner(store, queue)

    def take_turn() -> None:
        runner.take_turn()

    def prepare_process(**_: Any) -> None:
        # The number of threads changes the last bits of a result.
        threadpool_limits(1)
        if queue == "long":
            os.nice(LONG_JOB_NICENESS)
        if sys.platform == "linux":
            limit = store.settings.max_worker_bytes
            resource.setrlimit(resource.RLIMIT_DATA, (limit, limit))
            # If memory runs out all the same, the kernel should end this process and not Redis.
            Path("/proc/self/oom_score_adj").write_text("1000")

    app.task(name=broker.TASK)(take_turn)
    signals.worker_process_init.connect(prepare_process)
    # With a receiver here, Celery leaves logging as it is.
    signals.setup_logging.connect(lambda **_: None, weak=False)
    gc.freeze()
    worker = app.Worker(
        hostname=f"{queue}-{os.getpid()}@{socket.gethostname()}",
        queues=[broker.queue_name(queue)],
        consumer_cls=PromptConsumer,
        concurrency=store.settings.short_workers if queue == "short" else store.settings.workers,
        without_mingle=True,
        without_gossip=True,
        without_heartbeat=True,
        redirect_stdouts=False,
        quiet=True,
    )
    worker.start()
    raise SystemExit(worker.exitcode)

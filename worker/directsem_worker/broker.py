"""Celery carries only wake-ups. One may be lost or doubled, because the records say what there is to do."""

import logging
import socket
from functools import cache
from urllib.parse import quote

from celery import Celery
from kombu.exceptions import OperationalError
from redis import RedisError

from directsem_worker.store import Store
from directsem_worker.work import Queue

TASK = "directsem.take_turn"
logger = logging.getLogger(__name__)


def queue_name(queue: Queue) -> str:
    return f"directsem-{queue}"


def worker_name(queue: Queue) -> str:
    """What a worker calls its connections, which is how the service knows that one is there."""
    return f"directsem-{queue}-worker@{quote(socket.gethostname())}"


def celery_app(url: str, client_name: str) -> Celery:
    if url.startswith("unix://"):
        url = url.replace("unix://", "redis+socket://", 1).replace("?db=", "?virtual_host=")
    app = Celery("directsem", set_as_current=False)
    app.conf.update(
        # Unlike broker_url, these two are not overridden by another project's CELERY_BROKER_URL.
        broker_read_url=url,
        broker_write_url=url,
        accept_content=["json"],
        task_ignore_result=True,
        task_publish_retry=False,
        # Kombu otherwise checks no certificate for a rediss:// broker.
        broker_use_ssl={"ssl_cert_reqs": "required"} if url.startswith("rediss://") else False,
        broker_channel_error_retry=True,
        broker_transport_options={
            # Leases do this job, and without it a message costs two fewer writes to disk.
            "ack_emulation": False,
            "client_name": client_name,
            "max_retries": 0,
            "socket_timeout": 10,
            "socket_connect_timeout": 2,
            "health_check_interval": 5,
        },
        # A busy worker must leave a wake-up for an idle one.
        worker_disable_prefetch=True,
        worker_prefetch_multiplier=1,
        worker_enable_prefetch_count_reduction=False,
        # It acts only on tasks that are acknowledged late; left unset, it warns at every reconnection.
        worker_cancel_long_running_tasks_on_connection_loss=True,
        worker_enable_remote_control=False,
        worker_hijack_root_logger=False,
        worker_lost_wait=0.1,
        worker_proc_alive_timeout=60,
    )
    return app


@cache
def _sender(url: str) -> Celery:
    return celery_app(url, "directsem-sender")


def wake(store: Store, queue: Queue) -> None:
    try:
        _sender(store.url).send_task(TASK, queue=queue_name(queue), ignore_result=True, declare=[])
    except (OperationalError, RedisError):
        logger.warning("A wake-up could not be sent. The reconciler will send another.")


def connected_names(store: Store) -> set[str]:
    database = str(store.redis.get_connection_kwargs().get("db", 0))
    return {client["name"] for client in store.redis.client_list() if client["db"] == database}


def staffed_queues(store: Store) -> dict[Queue, bool]:
    """Whether a worker on any machine is connected to each queue."""
    roles = {name.partition("@")[0] for name in connected_names(store)}
    return {queue: worker_name(queue).partition("@")[0] in roles for queue in ("short", "long")}

"""`directsem serve`: Redis, the API and both kinds of worker, each started again if it dies."""

import http.client
import itertools
import logging
import os
import shutil
import signal
import socket
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from importlib import import_module

from directsem.errors import DirectSEMError
from directsem_service import embedded
from directsem_service.processes import Part
from directsem_service.settings import Settings
from directsem_service.steward import stewarding
from directsem_worker import requirements
from directsem_worker.store import OUTAGES, Store
lazy from directsem_service.forking import Forked

STOP_SECONDS = 3
logger = logging.getLogger(__name__)


def listen(settings: Settings) -> socket.socket:
    family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
    try:
        return socket.create_server((settings.host, settings.port), family=family, backlog=2048)
    except OSError as error:
        raise DirectSEMError(
            "cannot_listen",
            f"Cannot listen on {settings.host} port {settings.port}: {error.strerror}. "
            "Give another --host or --port.",
        ) from None


def _is_ready(host: str, port: int) -> bool:
    with closing(http.client.HTTPConnection(host, port, timeout=0.5)) as connection, suppress(OSError):
        connection.request("GET", "/readyz")
        return connection.getresponse().status == 200
    return False


def _stop(parts: list[Part]) -> None:
    for part in parts:
        part.interrupt()
    deadline = time.monotonic() + STOP_SECONDS
    for part in parts:
        part.finish(max(0, deadline - time.monotonic()))


def _interrupt_once() -> None:
    """A second signal, such as make passes on, must not cut the orderly stop short."""
    calls = itertools.count()

    def interrupt(*_: object) -> None:
        if not next(calls):
            raise KeyboardInterrupt

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, interrupt)


def serve(given: Settings, main: Callable[[], None]) -> None:
    """`main` is the command line's."""
    _interrupt_once()
    with suppress(KeyboardInterrupt), ExitStack() as stack:
        settings = stack.enter_context(embedded.addressed(given))
        environment = os.environ | {
            "DIRECTSEM_REDIS_URL": str(settings.redis_url),
            "DIRECTSEM_DATA_DIR": str(settings.data_dir.absolute()),
        }
        servers = []
        if given.redis_url is None:
            servers.append(stack.enter_context(embedded.running(settings)))
            stack.enter_context(stewarding(Store(settings)))
            # Uploads wait here, so that a crash leaves no one's data outside the data folder.
            uploads = settings.data_dir.absolute() / "directsem-uploads"
            shutil.rmtree(uploads, ignore_errors=True)
            uploads.mkdir(0o700)
            environment["TMPDIR"] = str(uploads)
        else:
            try:
                requirements.require(given.redis_url, warn=False)
            except OUTAGES:
                raise DirectSEMError(
                    "unavailable", "Redis does not answer at --redis-url. Check it and its password."
                ) from None
        # Holding the socket here makes clients wait, not fail, while the API is started again.
        listener = stack.enter_context(listen(settings))
        parts: list[Part] = []
        stack.callback(_stop, parts)

        def start(name: str, arguments: str, *inherited: int) -> None:
            words = arguments.split()
            # On macOS, the system's libraries are not safe in a copy of a process that has threads.
            if sys.platform == "linux":
                parts.append(Forked(name, ["directsem", *words], main, environment, inherited))
            else:
                command = [sys.executable, "-P", "-m", "directsem_service", *words]
                parts.append(Part(name, command, env=environment, pass_fds=inherited))

        for module in ("directsem_service.app", "directsem_worker.pool"):
            import_module(module)
        start("The API", f"api --socket {listener.fileno()}", listener.fileno())
        start("The short-job worker", f"worker --queue short --workers {settings.short_workers}")
        start("The long-job worker", f"worker --queue long --workers {settings.workers}")
        _supervise([*servers, *parts], *listener.getsockname()[:2])


def _supervise(parts: list[Part], host: str, port: int) -> None:
    local = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    announced = False
    while True:
        for part in parts:
            if part.revive():
                logger.warning("%s stopped, and was started again.", part.name)
        if not announced and (announced := _is_ready(local, port)):
            address = f"[{local}]" if ":" in local else local
            print(f"DirectSEM is ready at http://{address}:{port} (Ctrl-C stops it)", flush=True)
        time.sleep(0.1)

"""A real server on real processes, for tests and benchmarks."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx
import psutil

from directsem_service import embedded, keys
from directsem_worker.settings import WorkerSettings
from directsem_worker.store import connect

ROOT = Path(__file__).parents[2]
DIRECTSEM = str(Path(sys.executable).with_name("directsem"))
ENDED = ("succeeded", "failed", "cancelled")


def environment(**settings):
    """This process's environment, with these settings and no others."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DIRECTSEM_")}
    # Otherwise each of several hundred processes would compile the package anew.
    inherited.pop("PYTHONDONTWRITEBYTECODE", None)
    return inherited | {f"DIRECTSEM_{name.upper()}": str(value) for name, value in settings.items()}


def command(*arguments, check=True, **options):
    options.setdefault("env", environment())
    done = subprocess.run(
        [DIRECTSEM, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def until(condition, seconds=30, pause=0.05):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Not true within {seconds} s"
        time.sleep(pause)
    return value


@contextmanager
def started(*words, **options):
    """A program that is stopped at the end."""
    with subprocess.Popen(list(map(str, words)), **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(*processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Client(httpx.Client):
    def __init__(self, url, key=None):
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        super().__init__(base_url=url, headers=headers, timeout=120, trust_env=False, verify=False)

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.get("/readyz").status_code == 200
        return False

    def submit(self, body, **headers):
        response = self.post("/v1/jobs", json=body, headers=headers)
        assert response.status_code == 202, response.text
        return response.json()["id"]

    def job(self, id):
        return self.get(f"/v1/jobs/{id}").raise_for_status().json()

    def ended(self, id, seconds=90):
        """The reply that shows the job ended, asked for through any outage."""

        def reply():
            with suppress(httpx.TransportError):
                response = self.get(f"/v1/jobs/{id}", headers={"Prefer": "wait=5"})
                if response.status_code != 503 and response.raise_for_status().json()["status"] in ENDED:
                    return response
            return None

        return until(reply, seconds)

    def result_bytes(self, id, seconds=90):
        response = self.ended(id, seconds)
        assert response.json()["status"] == "succeeded", response.json()["error"]
        return response.content.rpartition(b',"result":')[2][:-1]

    def run(self, body):
        """The job, once it has succeeded."""
        job = self.ended(self.submit(body)).json()
        assert job["status"] == "succeeded", job["error"]
        return job

    def upload(self, columns):
        response = self.post("/v1/datasets", json=columns)
        assert response.status_code == 201, response.text
        return response.json()["id"]


class Server:
    """`directsem serve` on a free port, with its data and log in `folder`."""

    verb = "serve"

    def __init__(self, folder, *, program=DIRECTSEM, data_name="data", **settings):
        self.folder = Path(folder)
        self.data_dir = self.folder / data_name
        self.log = self.folder / "server.log"
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.client = Client(self.url)
        self.settings = {"workers": 2} | settings
        self._program = program

    def start(self):
        with self.log.open("ab") as log:
            self.process = subprocess.Popen(
                [self._program, self.verb, "--port", str(self.port), "--data-dir", self.data_dir],
                cwd=self.folder,
                env=environment(**self.settings),
                stdout=log,
                stderr=log,
            )
        try:
            until(lambda: self.process.poll() is not None or self.is_ready(), 90)
            assert self.process.poll() is None, self.log.read_text()
        except BaseException:
            self.process.kill()
            raise
        return self

    def is_ready(self):
        return self.client.is_ready()

    def stop(self):
        self.process.send_signal(signal.SIGINT)
        self.process.wait(30)

    __enter__ = start

    def __exit__(self, *_):
        self.stop()
        self.client.close()

    def family(self):
        leader = psutil.Process(self.process.pid)
        return [leader, *leader.children(recursive=True)]

    def part(self, name):
        """The process of `api`, `short`, `long` or `redis`."""

        def find():
            for child in psutil.Process(self.process.pid).children():
                with suppress(psutil.Error):
                    if name in " ".join(child.cmdline()).split() or (
                        name == "redis" and "valkey" in child.name()
                    ):
                        return child
            return None

        return until(find)

    @contextmanager
    def paused(self, queue):
        """Freeze the processes of a queue's worker."""
        processes = self.part(queue).children()
        for process in processes:
            process.suspend()
        try:
            yield processes
        finally:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

    def add_key(self, name):
        with self.store() as store:
            return keys.add(store, name)

    def revoke_keys(self, name):
        with self.store() as store:
            keys.revoke(store, name, None)

    def store(self):
        return embedded.opened(WorkerSettings(data_dir=self.data_dir, redis_url=None))

    def redis(self):
        with embedded.addressed(WorkerSettings(data_dir=self.data_dir, redis_url=None)) as settings:
            client = connect(settings.redis_url)
            client.ping()
        return client

    def holders(self, job_id):
        """The ids of the processes that hold a lease on the job."""
        with self.redis() as redis:
            claims = redis.hgetall(f"directsem:claims:{job_id}")
        return {int(token.split(b":")[-2]) for step, token in claims.items() if step.isdigit()}


class Api(Server):
    """The API and the embedded server without workers, which starts in a third of the time."""

    verb = "api"

    def start(self):
        with ExitStack() as stack:
            stack.enter_context(self.store())
            super().start()
            self._redis = stack.pop_all()
        return self

    __enter__ = start

    def is_ready(self):
        with suppress(httpx.TransportError):
            return self.client.get("/healthz").is_success
        return False

    def stop(self):
        with self._redis:
            super().stop()


def problem(response, status, code=None):
    """The `detail` of a response that must be this problem."""
    assert response.status_code == status, response.text
    assert response.headers["content-type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == status
    assert code in (None, body["code"]), body
    return body["detail"]

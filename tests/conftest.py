import os
import shutil
import subprocess

import pytest
from tests.service.harness import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server without keys that all tests share. It sends webhooks only to this machine."""
    settings = {"webhook_public_hosts": False, "webhook_allowed_hosts": '["127.0.0.1"]'}
    with Server(tmp_path_factory.mktemp("server"), **settings) as running:
        yield running


@pytest.fixture(scope="session")
def keyed(tmp_path_factory):
    """A server with keys that tests share, each under names of its own. It refuses every webhook."""
    settings = {"webhook_public_hosts": False, "trusted_proxies": '["127.0.0.1"]', "max_draws": 2000}
    with Server(tmp_path_factory.mktemp("keyed"), workers=1, max_wait_seconds=2, **settings) as running:
        running.add_key("operator")
        yield running


@pytest.fixture(scope="session")
def client(server):
    return server.client


def _lacking(what):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(what)


@pytest.fixture(scope="session")
def privileged():
    """Runs a command that needs root. If it is refused, the test is skipped, except in CI."""

    def run(*words):
        done = subprocess.run(list(map(str, words)), capture_output=True, text=True)
        if done.returncode:
            _lacking(f"{words[0]} failed: {done.stderr}")

    return run


@pytest.fixture(scope="session")
def program():
    """Finds a program on PATH. Without it a test is skipped, except in CI, where it fails."""

    def find(name):
        found = shutil.which(name)
        if not found:
            _lacking(f"{name} is not on PATH")
        return found

    return find

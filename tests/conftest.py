import os
import shutil

import pytest
from tests.service.harness import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A server without keys that all tests share. It sends webhooks only to this machine."""
    settings = {"webhook_public_hosts": False, "webhook_allowed_hosts": '["127.0.0.1"]'}
    with Server(tmp_path_factory.mktemp("server"), **settings) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    return server.client


@pytest.fixture(scope="session")
def program():
    """Finds a program on PATH. Without it a test is skipped, except in CI, where it fails."""

    def find(name):
        found = shutil.which(name)
        if not found:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not on PATH")
        return found

    return find

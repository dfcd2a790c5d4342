import asyncio
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest
from standardwebhooks.webhooks import Webhook
from tests.service.harness import Server, kill, problem, until
from tests.service.surveys import ENDLESS_DRAWS, long_fit, small_fit

from directsem.errors import DirectSEMError
from directsem_worker import webhooks
from directsem_worker.addresses import check_destination, is_public
from directsem_worker.jobs import Endpoint
from directsem_worker.settings import WorkerSettings

SECRET = "whsec_" + "c2VjcmV0" * 4


@pytest.fixture
def receiver():
    """A local server that records calls, and answers with its `status`."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            self.send_response(server.status)
            self.send_header("Location", "/moved")
            self.end_headers()
            server.calls.append((self.path, dict(self.headers), body))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.status = [], 204
        server.url = f"http://127.0.0.1:{server.server_port}/hook"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.9 224.0.0.1 240.0.0.1 "  # noqa: SIM905
    "::1 :: fe80::1 fd00::1 fec0::1 ff0e::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: 2001::1".split(),
)
def test_special_addresses_are_not_public(address):
    assert not is_public(ip_address(address))


def test_a_host_passes_only_if_every_address_is_public_or_it_is_allowed():
    settings = WorkerSettings(webhook_allowed_hosts=["Lab.example"])
    check_destination("hooks.example", ["93.184.216.34", "2606:2800:220:1::1"], settings)
    check_destination("lab.example", ["10.0.0.5"], settings)
    for host, addresses in [("hooks.example", ["93.184.216.34", "10.0.0.5"]), ("localhost", []), ("::1", [])]:
        with pytest.raises(DirectSEMError, match="not a public address"):
            check_destination(host, addresses, settings)


def test_delivery_checks_the_address_before_it_connects(receiver):
    with pytest.raises(DirectSEMError, match="not a public address"):
        asyncio.run(webhooks.post(Endpoint(url=receiver.url, secret=SECRET), "id", b"{}", WorkerSettings()))
    assert not receiver.calls


def test_a_host_that_is_not_allowed_is_refused_at_submission(client, receiver):
    webhook = {"url": receiver.url.replace("127.0.0.1", "localhost")}
    problem(client.post("/v1/jobs", json=small_fit(webhook=webhook)), 422, "webhook_refused")


def test_success_and_cancellation_are_announced_and_signed(client, receiver, large_dataset):
    job = client.run(small_fit(webhook={"url": receiver.url}))
    _, headers, body = until(lambda: receiver.calls)[0]
    event = Webhook(job["webhook"]["secret"]).verify(body, headers)
    assert (event["type"], event["data"]["id"]) == ("job.succeeded", job["id"])
    until(lambda: client.job(job["id"])["webhook"]["status"] == "delivered")

    id = client.submit(
        long_fit(large_dataset, ENDLESS_DRAWS, webhook={"url": receiver.url, "secret": SECRET})
    )
    client.post(f"/v1/jobs/{id}/cancel")
    _, headers, body = until(lambda: receiver.calls[1:])[0]
    assert Webhook(SECRET).verify(body, headers)["type"] == "job.cancelled"


def test_delivery_is_retried_across_a_crash_follows_no_redirect_and_gives_up_in_the_end(tmp_path, receiver):
    settings = {"webhook_allowed_hosts": '["127.0.0.1"]', "webhook_retry_seconds": "[2, 0.1]"}
    with Server(tmp_path, workers=1, **settings) as server:
        receiver.status = 307
        id = server.client.submit(small_fit(webhook={"url": receiver.url}))
        until(lambda: server.client.job(id)["webhook"]["failures"])
        kill(*server.family())
        server.process.wait()
        assert len(receiver.calls) == 1
        server.start()
        until(lambda: server.client.job(id)["webhook"]["status"] == "failed")
        assert "307" in server.client.job(id)["webhook"]["problem"]
    assert [(path, headers["webhook-id"]) for path, headers, _ in receiver.calls] == [
        ("/hook", f"msg_{id}")
    ] * 3

"""The shipped nginx configuration, with only its ports and paths changed."""

import re
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest
from playwright.sync_api import sync_playwright
from tests.service.harness import ROOT, Client, free_port, problem, started, until
from tests.service.surveys import answers, as_csv, small_fit

PREFIXES = ["", "/sem"]


@pytest.fixture(scope="module")
def proxy(program, tmp_path_factory):
    @contextmanager
    def start(upstream, prefix):
        folder, port = tmp_path_factory.mktemp("nginx"), free_port()
        request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=localhost"
        files = "-keyout privkey.pem -out fullchain.pem"
        subprocess.run(
            [program("openssl"), *f"{request} {files}".split()], cwd=folder, check=True, capture_output=True
        )
        site = (ROOT / "deploy/nginx.conf").read_text()
        changes = {"listen 443": f"listen 127.0.0.1:{port}", ":8000": f":{upstream}"}
        changes |= dict.fromkeys(("/etc/ssl/directsem", "/var/log/nginx"), str(folder))
        changes |= {"location / ": f"location {prefix}/ ", 'Prefix ""': f'Prefix "{prefix}"'}
        for old, new in changes.items():
            site = site.replace(old, new)
        paths = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        # This stands in for nginx's own limit of a minute, which the site's settings must override.
        impatient = "proxy_read_timeout 1s;"
        (folder / "nginx.conf").write_text(
            f"daemon off; pid pid; events {{}} http {{ {impatient} {paths}\n{site} }}"
        )
        client = Client(f"https://127.0.0.1:{port}{prefix}")
        client.logs = lambda: "".join(path.read_text() for path in folder.glob("*.log"))

        def listens():
            with suppress(httpx.TransportError):
                return client.get("/healthz")

        with started(program("nginx"), "-p", folder, "-c", "nginx.conf", "-e", "error.log"):
            until(listens)
            yield client

    return start


@pytest.fixture(scope="module")
def lab(keyed):
    keyed.key = keyed.add_key("proxied")
    return keyed


@pytest.fixture(scope="module")
def entrances(lab, proxy):
    with proxy(lab.port, "") as root, proxy(lab.port, "/sem") as below:
        for client in (root, below):
            client.headers["Authorization"] = f"Bearer {lab.key}"
        yield {"": root, "/sem": below}


@pytest.mark.parametrize("prefix", PREFIXES)
def test_links_keep_the_scheme_the_host_and_the_prefix(entrances, prefix):
    client = entrances[prefix]
    base = str(client.base_url).removesuffix("/")
    addresses = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(addresses) == 3 and all(a.startswith(base) and client.get(a).is_success for a in addresses)
    assert client.get("/openapi.json").json().get("servers", [{"url": ""}]) == [{"url": prefix}]
    assert client.get("/v1/jobs/").headers["location"] == f"{base}/v1/jobs"
    job = client.post("/v1/jobs", json=small_fit(), headers={"X-Forwarded-Prefix": "/forged"})
    assert job.headers["location"] == f"{prefix}/v1/jobs/{job.json()['id']}"


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_large_upload_and_a_token_pass_and_the_token_is_not_logged(entrances, prefix):
    client, (names, rows) = entrances[prefix], as_csv(answers(50_000)).split(b"\n", 1)
    made = client.post("/v1/datasets", files={"file": names + b"\n" + rows * 20})
    assert made.json()["rows"] == 10**6 and made.headers["location"].startswith(f"{prefix}/v1/datasets/")
    token = client.post(f"/v1/datasets/{client.upload(answers())}/tokens").json()
    posted = httpx.post(token["url"], data={"ResponseID": "R_1", "a1": 1}, verify=False, trust_env=False)
    assert posted.json() == {"added": 1}
    until(lambda: "/rows" in client.logs())
    assert token["token"] not in client.logs()


def test_a_token_is_not_logged_when_the_service_is_away(proxy):
    with proxy(free_port(), "") as client:
        assert client.post("/v1/datasets/1/rows?token=dsat_private").status_code == 502
        until(lambda: "/rows" in client.logs())
        assert "dsat_private" not in client.logs()


@pytest.mark.parametrize("prefix", PREFIXES)
def test_the_page_and_the_api_s_description_work_in_a_browser(lab, entrances, program, prefix):
    base, job = str(entrances[prefix].base_url).removesuffix("/") + "/", entrances[prefix].run(small_fit())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=program("chromium-headless-shell"), args=["--disable-background-networking"]
        )
        page, replies = browser.new_page(ignore_https_errors=True), []
        page.add_init_script(f"sessionStorage.key_in_use = '{lab.key}'")
        page.on("response", lambda reply: replies.append((reply.url, reply.status)))
        page.goto(f"{base}?job={job['id']}")
        page.wait_for_selector("article svg")
        page.click("a[href=docs]")
        page.get_by_text("/v1/usage").wait_for()
        outside = [reply for reply in replies if not reply[0].startswith((base, "data:")) or reply[1] >= 400]
        browser.close()
    assert outside == []


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_server_without_keys_is_closed_through_the_proxy(server, proxy, prefix):
    with proxy(server.port, prefix) as client:
        for headers in ({}, {"Host": f"127.0.0.1:{server.port}", "X-Forwarded-For": ""}):
            problem(client.get("/v1/jobs", headers=headers), 403, "foreign_request")


def test_forwarding_headers_from_elsewhere_are_not_trusted(lab):
    headers = {"X-Forwarded-Proto": "https", "X-Forwarded-Host": "sem.example", "X-Forwarded-Prefix": "/sem"}
    for source, expected in (("127.0.0.1", "https://sem.example/sem"), ("127.0.0.2", lab.url)):
        with httpx.Client(transport=httpx.HTTPTransport(local_address=source)) as client:
            assert (
                client.get(f"{lab.url}/v1/jobs/", headers=headers).headers["location"]
                == f"{expected}/v1/jobs"
            )


@pytest.mark.parametrize("prefix", PREFIXES)
def test_a_long_wait_is_not_cut_off(lab, entrances, prefix):
    with lab.paused("short"):
        reply = entrances[prefix].post("/v1/jobs", json=small_fit(), headers={"Prefer": "wait=1.3"})
    assert (reply.status_code, reply.json()["status"]) == (202, "queued")

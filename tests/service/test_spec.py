import json
import re
import subprocess
import sys
from pathlib import Path

from tests.service.harness import ROOT, Client
from tests.service.surveys import answers, small_fit

from directsem_service.settings import Settings

SPEC = ROOT / "openapi" / "openapi.json"
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
# The coverage phase breaks each rule of each field in turn. The kinds of job share most fields, and one
# validator words all such faults, so there it tries only the valid extremes. Fuzzing breaks rules everywhere.
REPEATS = """
[[operations]]
include-name = "POST /v1/jobs"
phases.coverage.generation.mode = "positive"
[[operations]]
include-name = ["POST /v1/models/diagram.svg", "PUT /v1/datasets/{id}", "POST /v1/datasets/{id}/preview"]
phases.coverage.generation.mode = "positive"
"""


def test_the_committed_spec_is_the_app_s(client):
    is_current = client.get("/openapi.json").json() == json.loads(SPEC.read_text())
    assert is_current, "Run: make openapi"


def test_the_spec_s_examples_work(client):
    for path in ("/v1/jobs", "/v1/datasets", "/v1/models/check"):
        content = client.get("/openapi.json").json()["paths"][path]["post"]["requestBody"]["content"]
        for example in content["application/json"]["examples"].values():
            response = client.post(path, json=example["value"], headers={"Prefer": "wait=60"})
            assert response.status_code in (200, 201), response.text
            assert response.json().get("error") is None


def test_the_docs_page_loads_nothing_from_outside(server, client):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert len(addresses) == 3
    for address in addresses:
        assert address.startswith(server.url) and client.get(address).status_code == 200


def test_every_setting_is_documented():
    manual = (ROOT / "docs" / "operations.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in manual] == []


def test_generated_requests_meet_no_fault_and_no_reply_breaks_the_spec(keyed, tmp_path):
    # This server refuses every webhook, so a generated address is never looked up or called.
    key, logged = keyed.add_key("fuzzer"), len(keyed.log.read_text())
    job = Client(keyed.url, key).run(small_fit(bootstrap={"draws": 20}))["id"]
    dataset = Client(keyed.url, key).upload(answers())

    def fuzz(options):
        program = [Path(sys.executable).with_name("schemathesis"), "run", f"{keyed.url}/openapi.json"]
        common = f"--checks {CHECKS} --max-examples 30 --seed 1 --suppress-health-check all {options}"
        words = [*program, "-H", f"Authorization: Bearer {key}", *common.split()]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-6000:] + done.stderr

    # Generated ids would only ever be not found, so the routes with an id get real ones.
    (tmp_path / "schemathesis.toml").write_text(
        "".join(
            f'[[operations]]\ninclude-path-regex = "^/v1/{kind}/"\nparameters = {{ id = "{id}" }}\n'
            for kind, id in (("jobs", job), ("datasets", dataset))
        )
        + REPEATS
    )
    fuzz("--phases examples,coverage,fuzzing --exclude-method DELETE")
    fuzz("--phases fuzzing --include-method DELETE")
    log = keyed.log.read_text()[logged:]
    assert "met a fault" not in log and "Warning" not in log

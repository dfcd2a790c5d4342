import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
from tests.service.harness import DIRECTSEM, command
from tests.service.surveys import MODEL, POPULATION, answers, as_csv, small_fit


@pytest.fixture
def files(tmp_path):
    (tmp_path / "model.txt").write_text(MODEL)
    (tmp_path / "data.csv").write_bytes(as_csv(answers()))
    return tmp_path / "model.txt", tmp_path / "data.csv"


def test_fit_prints_the_service_s_bytes(client, files):
    flags = [
        "--estimator",
        "ridge",
        "--draws",
        100,
        "--seed",
        5,
        "--options",
        '{"bootstrap": {"interval": "bca"}}',
    ]
    body = small_fit(estimator="ridge", bootstrap={"draws": 100, "interval": "bca"}, seed=5)
    assert command("fit", *files, *flags, "--json").stdout.strip().encode() == client.result_bytes(
        client.submit(body)
    )


def test_fit_prints_a_summary_and_a_progress_bar_on_long_work(files, large_answers):
    files[1].write_bytes(as_csv(large_answers))
    screen, terminal = pty.openpty()
    process = subprocess.Popen(
        [DIRECTSEM, "fit", *files, "--draws", "10000"],
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    )
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while block := os.read(screen, 4096):
            shown += block
    os.close(screen)
    assert b"a2" in process.communicate()[0]
    assert b"100%" in shown


def test_run_takes_any_kind_of_request(client, tmp_path):
    study = {
        "kind": "simulate",
        "population": POPULATION,
        "standardized": True,
        "n": [50],
        "replications": 20,
    }
    for body in (study, small_fit(kind="compare", estimators=["2sls", "mom"])):
        (tmp_path / "request.json").write_text(json.dumps(body))
        printed = command("run", tmp_path / "request.json", "--json").stdout
        assert json.loads(printed) == client.run(body)["result"]


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        (["--estimator", "guesswork"], "estimator: 'guesswork'"),
        (["--seed", 1, "--options", '{"seed": 2}'], "'seed' is given twice"),
        (["--read", '{"shet": 1}'], "'shet'"),
    ],
)
def test_a_mistake_is_one_line_that_names_it(files, flags, named):
    done = command("fit", *files, *flags, check=False)
    assert done.returncode == 1 and named in done.stderr and done.stderr.count("\n") == 1


def test_help_does_not_load_the_engine():
    code = "import sys, directsem_service.cli; print({'numpy', 'pydantic', 'redis'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_cases_are_written_and_never_replace_the_data(files):
    target, before = files[1].with_name("cases.csv"), files[1].read_bytes()
    for _ in range(2):
        command("fit", *files, "--cases", target)
    assert len(target.read_bytes().splitlines()) == len(before.splitlines())
    refused = subprocess.run([DIRECTSEM, "fit", *files, "--cases", files[1]], capture_output=True, text=True)
    assert "left alone" in refused.stderr and files[1].read_bytes() == before

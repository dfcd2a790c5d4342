"""The R package against a real server. Its own tests, in clients/r/tests, compare it with lavaan."""

import re
import signal
import subprocess

import psutil
import pytest
from tests.clients.conftest import PACKAGE
from tests.service.harness import DIRECTSEM, is_alive, started, until

FIT = "directsem::sem('mpg ~ wt', mtcars, estimator = 'ML')"


@pytest.fixture(scope="module")
def connected(r_environment, server):
    return r_environment | {"DIRECTSEM_URL": server.url}


def run(*words, env, cwd=None):
    done = subprocess.run(words, env=env, cwd=cwd, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout[-6000:] + done.stderr[-3000:]
    return done.stdout


def test_r_cmd_check_is_clean_and_skips_no_test(connected, tmp_path):
    # Otherwise the check asks the package repositories for their indexes.
    (tmp_path / "profile").write_text(f"options(repos = c(CRAN = '{tmp_path.as_uri()}'))\n")
    (tmp_path / "src/contrib").mkdir(parents=True)
    (tmp_path / "src/contrib/PACKAGES").touch()
    offline = connected | {"R_PROFILE_USER": str(tmp_path / "profile")}
    run("R", "CMD", "build", PACKAGE, env=offline, cwd=tmp_path)
    (archive,) = tmp_path.glob("*.tar.gz")
    log = run("R", "CMD", "check", "--no-manual", archive, env=offline, cwd=tmp_path)
    assert "Status: OK" in log, log
    tests = (tmp_path / "directsem.Rcheck/tests/testthat.Rout").read_text()
    assert re.search(r"FAIL 0 \| WARN 0 \| SKIP 0 \| PASS [1-9]", tests), tests


@pytest.mark.parametrize("attached", ["library(lavaan)", "library(directsem); library(lavaan)"])
def test_tables_work_for_both_packages_when_lavaan_is_attached_last(connected, attached):
    script = f"""{attached}
        fits <- list({FIT}, sem('mpg ~ wt', mtcars))
        for (fit in fits) cat(class(fit)[1], round(c(parameterEstimates(fit)$est[1], coef(fit)[1],
            standardizedSolution(fit)$est.std[1], fitMeasures(fit, 'aic'), sqrt(vcov(fit)[1])), 2), '\\n')"""
    ours, theirs = (line.split() for line in run("Rscript", "-e", script, env=connected).splitlines())
    assert (ours[0], theirs[0]) == ("directsem_fit", "lavaan")
    assert ours[1:] == theirs[1:] and len(ours) == 6


def test_a_long_job_shows_progress_and_an_interrupt_cancels_it(connected, client, tmp_path):
    model = "'f =~ mpg + wt + hp + disp + drat', as.data.frame(scale(mtcars))"
    script = f"""options(cli.progress_show_after = 0, cli.dynamic = TRUE)
        directsem::cfa({model}, estimator = 'ML', se = 'bootstrap', bootstrap = 1e6, name = 'Interrupted')"""
    shown = tmp_path / "shown"
    with shown.open("w") as log, started("Rscript", "-e", script, env=connected, stderr=log) as r:
        until(lambda: re.search(r"DirectSEM.*\d%", shown.read_text()))
        r.send_signal(signal.SIGINT)
        r.wait(30)
    (job,) = (job for job in client.get("/v1/jobs").json()["items"] if job["name"] == "Interrupted")
    assert job["status"] == "cancelled"


def test_without_an_address_a_server_with_a_key_lasts_as_long_as_r(r_environment):
    script = f"""cat(coef({FIT})[1], '\\n')
        Sys.setenv(DIRECTSEM_URL = directsem:::own$server$url)
        cat(tryCatch({FIT}, directsem_error = conditionMessage), '\\n')
        readLines('stdin')"""
    variables = r_environment | {"DIRECTSEM_PROGRAM": DIRECTSEM, "DIRECTSEM_WORKERS": "1"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with started("Rscript", "-e", script, env=variables, **pipes) as r:
        assert float(r.stdout.readline()) == pytest.approx(-5.344472)  # lm's slope
        assert "set DIRECTSEM_KEY" in r.stdout.readline()
        family = psutil.Process(r.pid).children(recursive=True)
        r.communicate(timeout=30)
    assert len(family) > 3
    until(lambda: not any(map(is_alive, family)))

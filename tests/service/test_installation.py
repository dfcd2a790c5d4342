"""The package is installed as a user would, and run from outside the checkout."""

import os
import shutil
import site
import subprocess
import sys
import venv

import pytest
from tests.service.harness import ROOT, Server
from tests.service.surveys import small_fit


def run(*words, **options):
    return subprocess.run(
        list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


@pytest.fixture(scope="module")
def repository(program, tmp_path_factory):
    """A repository with the working tree's package, so that changes not yet committed are tested."""
    folder = tmp_path_factory.mktemp("repository")
    for name in ("engine", "worker", "service", "examples", "docs", "tools"):
        shutil.copytree(ROOT / name, folder / name, symlinks=True)
    for path in (*ROOT.glob("*.toml"), ROOT / ".gitignore", *ROOT.glob("README*"), *ROOT.glob("LICEN*")):
        shutil.copy(path, folder)
    git = [program("git"), "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for words in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Test"]):
        run(*git, *words, cwd=folder)
    return folder


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_main_job(repository, tmp_path, source):
    pip = [sys.executable, "-m", "pip"]
    requirement = f"git+{repository.as_uri()}"
    if source == "wheel":
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "--wheel-dir", tmp_path, repository)
        (requirement,) = tmp_path.glob("*.whl")
    venv.create(tmp_path / "env", symlinks=True)
    python = tmp_path / "env" / "bin" / "python"
    # Borrowing the libraries saves minutes. A folder added this way does not bring the editable checkout.
    (packages,) = tmp_path.glob("env/lib/python*/site-packages")
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))
    run(
        python, "-m", "pip", "install", "--no-deps", "--no-build-isolation", "--ignore-installed", requirement
    )
    assert run(python, "-c", "import directsem; print(directsem.__file__)", cwd=tmp_path).startswith(
        str(packages)
    )
    with Server(tmp_path, program=python.with_name("directsem"), workers=1) as server:
        assert server.client.run(small_fit(bootstrap={"draws": 50}))["result"]["bootstrap"]["draws"] == 50
        assert server.client.get("/docs").status_code == 200
        assert "Where we depart from lavaan" in server.client.get("/manual/models/").text
        assert server.client.get("/manual/search.json").json()


def test_every_pinned_library_has_a_wheel_so_that_no_compiler_is_needed():
    python = (ROOT / ".python-version").read_text().strip()
    resolve = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "compile",
        "pyproject.toml",
        "--constraint",
        "constraints.txt",
    ]
    target = [
        "--python-version",
        python,
        "--python-platform",
        "x86_64-manylinux_2_28",
        "--only-binary",
        ":all:",
    ]
    done = subprocess.run([*resolve, *target], cwd=ROOT, capture_output=True, text=True)
    if "Failed to fetch" in done.stderr and not os.environ.get("CI"):
        pytest.skip("The package index cannot be reached")
    assert done.returncode == 0, done.stderr

"""R with the package of clients/r installed, for the tests of that package and of the manual."""

import subprocess

import pytest
from tests.service.harness import ROOT, environment

PACKAGE = ROOT / "clients" / "r"


@pytest.fixture(scope="session")
def r_environment(program, tmp_path_factory):
    library = tmp_path_factory.mktemp("r-library")
    subprocess.run(
        [program("R"), "CMD", "INSTALL", "--no-docs", "--no-byte-compile", f"--library={library}", PACKAGE],
        check=True,
    )
    return environment() | {"R_LIBS": str(library), "LC_ALL": "C.UTF-8"}

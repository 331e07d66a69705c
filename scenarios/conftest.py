import fcntl
import os
import subprocess

import pytest

from common.scenario import ROOT, Scenario


def pytest_addoption(parser, pluginmanager):
    pluginmanager.import_plugin("rdmasim.plugin")
    parser.addoption("--backend", dest="rdmasim_backend", choices=("sim", "rxe", "device"),
                     default="sim", help="short for --rdmasim-backend")


@pytest.fixture(scope="session")
def programs():
    """Workers take turns, so that only the first builds. `make test` has built already."""
    if "RDMASIM_BUILD" in os.environ:
        return
    with open(ROOT / "Makefile") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "-s", "-j2", "-C", ROOT, "scenarios"], check=True)


@pytest.fixture
def scenario(programs, rdmasim, request):
    """The folder's program.c and program.plan; scenario["name"] gives another of its programs."""
    if rdmasim.backend != "sim":
        rdmasim.defaults["wall_limit"] = "20s"
    return Scenario(rdmasim, request.path.parent / "program")

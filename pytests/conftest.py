import os
import shutil
import tempfile
from pathlib import Path

import pytest

from guest import Guest
from harness import BUILD, RDMASIM
from backends import Backend


@pytest.fixture
def open_folder():
    """A folder that any user can write to."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.fixture(params=["root", "user"])
def caller(request, open_folder):
    """Arguments for the harness that make root, or an ordinary user, the caller."""
    if os.geteuid() != 0:
        prefix = ["unshare", "--map-root-user"] if request.param == "root" else []
        return {"command": [*prefix, *RDMASIM]}
    if request.param == "root":
        return {}
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, open_folder / part)
    return {"command": ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                        str(open_folder / "bin/rdmasim")], "cwd": open_folder}


@pytest.fixture(scope="session")
def guest():
    started = Guest(RDMASIM[0])
    yield started
    started.close()


@pytest.fixture
def backend(request):
    name = getattr(request, "param", "rxe")
    return Backend(name, None if name == "sim" else request.getfixturevalue("guest"))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """A skipped test is a failed one, so that CI cannot pass without its Soft-RoCE tests."""
    report = (yield).get_result()
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"

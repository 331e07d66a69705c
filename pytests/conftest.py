"""Fixtures and markers for the end-to-end tests. pyproject.toml describes the markers."""

import collections
import contextlib
import itertools
import os
import shutil
import tempfile
from pathlib import Path

import pytest

from backends import Backend
from guest import Guest
from harness import ALL_CASES, LIBRARY, RDMASIM
from sanitized import sanitized_supervisor

# A test's cases take much the same paths, and all of them under the sanitizers would not fit in CI.
SANITIZED_STRIDE = 1 if ALL_CASES else 5

# Debian leaves ip, devlink and ibstatus out of an ordinary user's PATH.
os.environ["PATH"] += ":/usr/sbin"


@pytest.fixture(autouse=True)
def build(request):
    """The build of the command that the harness calls. See the marker `sanitized`."""
    name = getattr(request, "param", "ordinary")
    with sanitized_supervisor() if name == "sanitized" else contextlib.nullcontext():
        yield name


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
    for part, path in (("bin", RDMASIM[0]), ("lib", LIBRARY)):
        (open_folder / part).mkdir()
        shutil.copy(path, open_folder / part)
    return {"command": ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                        str(open_folder / "bin/rdmasim")], "cwd": open_folder}


@pytest.fixture(scope="session")
def guest():
    started = Guest(RDMASIM[0])
    yield started
    started.close()


@pytest.fixture
def backend(request):
    """The Backend that the test's parameter names, or else rxe. All but sim are in the guest."""
    name = getattr(request, "param", "rxe")
    if name == "sim":
        return Backend(name, None)
    guest = request.getfixturevalue("guest")
    guest.set_cpus(1 if request.node.get_closest_marker("one_guest_cpu") else 2)
    return Backend(name, guest)


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("sanitized"):
        metafunc.parametrize("build", ["ordinary", "sanitized"], indirect=True)


def uses_shared_guest(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return "backend" in item.fixturenames and parameters.get("backend") != "sim"


def without_most_sanitized_cases(items):
    seen = collections.defaultdict(itertools.count)
    return [item for item in items
            if not hasattr(item, "callspec") or item.callspec.params.get("build") != "sanitized"
            or next(seen[item.function]) % SANITIZED_STRIDE == 0]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Marks the guest's tests, and puts the long tests first, so that all workers end together."""
    items[:] = without_most_sanitized_cases(items)
    for item in items:
        if uses_shared_guest(item):
            item.add_marker("guest")
        if item.get_closest_marker("guest"):
            item.add_marker(pytest.mark.xdist_group("guest"))
    items.sort(key=lambda item: [not item.get_closest_marker(name) for name in ("guest", "slow")])


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    """A skipped test is a failed one, so that CI cannot pass without its Soft-RoCE tests."""
    report = (yield).get_result()
    if report.skipped:
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"

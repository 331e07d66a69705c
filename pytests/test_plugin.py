"""The pytest plugin, as a user's own test suite sees it."""

import os
import re
import shlex
import socket
import subprocess
import sys

import execnet
import pytest

from harness import RDMASIM, ROOT

RPING = '"rping -s -C 3 -V", "rping -c -a host1 -C 3 -V"'
SWEEP = f"""
import pytest

@pytest.mark.rdmasim(seeds=3, profiles=["roce", "iwarp"])
def test_sweep(rdmasim):
    result = rdmasim.run({RPING})
    assert result.passed and result.seed == rdmasim.defaults["seed"]
    assert result.events("device")[0]["link"] == rdmasim.defaults["profile"]
"""
ENVIRONMENT = {**os.environ, "PYTHONPATH": str(ROOT / "pytests"),
               "PATH": f"{os.path.dirname(RDMASIM[0])}:{os.environ['PATH']}"}


@pytest.fixture
def suite(tmp_path):
    def run(source, *options):
        (tmp_path / "test_user.py").write_text(source)
        return subprocess.run([sys.executable, "-m", "pytest", "-p", "rdmasim.plugin", *options],
                              cwd=tmp_path, env=ENVIRONMENT, text=True, capture_output=True,
                              timeout=200, check=False).stdout
    return run


def test_the_marker_sweeps_and_a_seed_narrows_it(suite):
    assert "6 passed" in suite(SWEEP)
    narrowed = suite(SWEEP, "-v", "--rdmasim-seed", "77")
    assert "2 passed" in narrowed and "iwarp-seed77" in narrowed


def test_a_failure_shows_findings_and_a_command_that_replays_it(suite):
    report = suite(f"""
def test_it(rdmasim):
    assert rdmasim.run({RPING}, faults="stale-buffer host=1 op=read when=2").passed
""")
    assert "error: injected-fault" in report and "[host2] data mismatch" in report
    command = shlex.split(re.search(r"^again: (.*)", report, re.MULTILINE)[1])
    again = subprocess.run([*command, "--yes"], text=True, capture_output=True, check=False)
    assert again.returncode == 1 and re.search(r"digest \w+", report)[0] in again.stderr


def test_a_failed_search_shows_its_plan(suite, tmp_path):
    report = suite('def test_it(rdmasim):\n    assert rdmasim.explore("false", runs=2).passed')
    assert "plan: " in report and list(tmp_path.glob("rdmasim-failures/*.plan"))


def test_a_bad_rule_is_an_error_that_names_it(suite):
    assert "the nearest is 'timeout'" in suite(
        'def test_it(rdmasim):\n    rdmasim.run("true", faults="timeuot")')


@pytest.mark.slow
def test_local_workers(suite):
    assert "6 passed" in suite(SWEEP, "-n2")


@pytest.mark.slow
def test_socket_workers(suite, tmp_path):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        address = "%s:%d" % free.getsockname()
    script = os.path.join(os.path.dirname(execnet.__file__), "script/socketserver.py")
    with subprocess.Popen([sys.executable, "-uP", script, address], cwd=tmp_path, env=ENVIRONMENT,
                          stdout=subprocess.PIPE, text=True) as worker:
        try:
            assert any("Entering Accept loop" in line for line in worker.stdout)
            assert "6 passed" in suite(SWEEP, "-d", "--tx", f"socket={address}//chdir={tmp_path}")
        finally:
            worker.kill()


def test_a_result_is_true_only_if_it_passed_and_keeps_carriage_returns(suite):
    assert "1 passed" in suite(r"""
def test_it(rdmasim):
    assert not rdmasim.run("false") and not rdmasim.explore("false", runs=1)
    assert rdmasim.run(["printf", r"half\rwhole\n"]).host(1).stdout == "half\rwhole\n"
""")


def test_a_stale_plan_draws_a_warning(suite):
    report = suite('def test_it(rdmasim):\n    assert rdmasim.run("true", choice="host1.cm.2=1us")')
    assert "test_user.py:2: StalePlanWarning: the forced choice host1.cm.2 never came up" in report


def test_every_way_to_fail_keeps_its_own_trace(suite, tmp_path):
    report = suite("""
import signal, pytest

@pytest.fixture
def broken(rdmasim):
    assert rdmasim.run("false")

def test_in_a_fixture(broken):
    pass

@pytest.mark.parametrize("size", ["size<mtu", "size>mtu"])
def test_alike(rdmasim, size):
    assert rdmasim.run(["false", size])

@pytest.mark.parametrize("in_steps", [False, True])
def test_timed_out(rdmasim, in_steps):
    signal.signal(signal.SIGALRM, lambda *_: pytest.fail("timeout"))
    signal.setitimer(signal.ITIMER_REAL, 1.5)
    endless = ["sh", "-c", "while :; do /bin/true; done"]
    if not in_steps:
        rdmasim.run(endless)
    with rdmasim.cluster() as cluster:
        cluster.run(endless)
""")
    traces = list(tmp_path.glob("rdmasim-failures/*.trace"))
    assert "4 failed, 1 error" in report and len(traces) == 5


def test_a_report_fits_a_screen(suite):
    report = suite(f"""
def test_it(rdmasim):
    for _ in range(5):
        result = rdmasim.run({RPING.replace("-V", "-V -d")}, faults="timeout host=1 when=2")
    assert result.passed
""", "-q", "--tb=short")
    assert "error: " in report and len(report.splitlines()) <= 56

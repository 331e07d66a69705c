"""Buggy programs and an unkind machine: each run still ends in a verdict or an error."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import (BUILD, TIMEOUT_SECONDS, PINGPONG, RDMASIM, RPING, call, marked_processes,
                     passes, repeats, run)

HAVOC, LOAD = BUILD / "programs/havoc", BUILD / "programs/load"
SEEDS = range(int(os.environ.get("RDMASIM_TEST_RUNS", "8")))


@pytest.mark.sanitized
@pytest.mark.parametrize("case", ["requests", "rings", "mailbox", "descriptors", "mappings"])
def test_havoc_ends_in_a_verdict(case):
    outcomes = [run(f"{HAVOC} {case} {seed} ::: {HAVOC} {case} {seed + 1000}", "--wall-limit 60s")
                for seed in SEEDS]
    assert all("[host1] ready" in outcome.out for outcome in outcomes)
    assert not [outcome.err for outcome in outcomes if "wall-limit" in outcome.err]
    assert not marked_processes(f"{HAVOC}\0{case}")


@pytest.mark.parametrize("host", [1, 2])
def test_a_kill_at_any_virtual_time(host):
    end_ns = passes(RPING).result["virtual_ns"]
    outcomes = [run(RPING, f"--watch none --fault 'kill host={host} at={at}ns optional'")
                for at in range(1, end_ns, end_ns // (3 * len(SEEDS)))]
    assert {"pass"} < {outcome.verdict for outcome in outcomes} <= {"pass", "fail", "hang", "crash"}


def kill_the_youngest(program):
    for pid in reversed(marked_processes(str(program))):
        with contextlib.suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text() == f"{program.name}\n":
                return os.kill(pid, signal.SIGKILL)


def test_a_kill_from_outside_at_any_moment(tmp_path):
    program = tmp_path / "victim"
    program.symlink_to(LOAD)
    for seed in SEEDS:
        case = ["threads", "processes"][seed % 2]
        with subprocess.Popen([*RDMASIM, "run", "--", program, case, "1000000000"], text=True,
                              stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as command:
            deadline = time.monotonic() + TIMEOUT_SECONDS
            while command.poll() is None and time.monotonic() < deadline:
                time.sleep(0.003 * (seed % 16 + 1))
                kill_the_youngest(program)
            command.terminate()
            err = command.stderr.read()
        assert command.returncode == 1 and re.search("(crash|fail) after", err), err
        assert not marked_processes(str(program))


def on_a_full_disk(folder, line):
    fill = 'mount -t tmpfs -o size=8k none "$0" && cat /dev/zero >"$0/all" 2>&-'
    script = f'{fill}; exec "$@" {line}'
    return call(command=["unshare", "-rm", "sh", "-c", script, folder, *RDMASIM])


@pytest.mark.parametrize("option", ["--trace", "--json", "--pcap"])
def test_a_full_disk_is_named(option, tmp_path):
    outcome = on_a_full_disk(tmp_path, f"run {option} {tmp_path}/out -- {PINGPONG}")
    assert outcome.status == 2 and "pass after" in outcome.err
    assert f"{tmp_path}/out: No space left on device" in outcome.err


def test_a_full_disk_under_the_output_or_a_search(tmp_path):
    echo = on_a_full_disk(tmp_path, f"run -- echo a >{tmp_path}/log")
    assert "output is lost: No space" in echo.err
    search = on_a_full_disk(tmp_path, f"explore --runs 2 --out {tmp_path}/found -- false")
    assert search.status == 2 and "No space left on device" in search.err


@pytest.mark.slow
@pytest.mark.parametrize("hosts, case, done", [
    (256, "ring 256 2", 4), (16, "all-to-all 16 2", 30), (1, "qps 10000", 10000),
    (1, "region 16384", 16384)])
def test_large_runs_complete(hosts, case, done):
    out = passes(" ::: ".join([f"{LOAD} {case}"] * hosts)).out
    assert out.count(f"done={done}\n") == hosts


@pytest.mark.sanitized
def test_threads_and_processes_that_come_and_go_are_forgotten():
    assert repeats(f"{LOAD} threads 300 ::: {LOAD} processes 100").out.count("done=") == 2


@pytest.mark.parametrize("limit, line, words", [
    ("", "--hosts 4001 -- true", "is not between 1 and 4000"),
    ("", "-- " + " ::: ".join(["true"] * 4001), "at most 4000 hosts"),
    ("--nofile=1100", "-- " + " ::: ".join(["sleep 1"] * 400), "raise ulimit -Hn"),
], ids=["hosts", "commands", "descriptors"])
def test_past_a_limit_there_is_a_refusal(limit, line, words):
    outcome = call("run", *shlex.split(line), command=["prlimit", *limit.split(), *RDMASIM])
    assert outcome.status == 2 and words in outcome.err, outcome.err

"""What a recording says of its process, and that recording leaves the process as it is."""

import signal
import subprocess

import pytest

from harness import RDMASIM, ROOT, call
from recording import MOCK, NULL_VERBS, checked, events, start, with_preload

POSTS = 4000  # by each thread of endings.c


@pytest.fixture
def ends(tmp_path):
    def run(how, more=(), **variables):
        environment = with_preload({**NULL_VERBS, **dict(more)}, **variables)
        return start([MOCK / "endings", how], environment, tmp_path)
    return run


def only(trace, kind):
    (found,) = [event for event in events(trace) if event["kind"] == kind]
    return found


@pytest.mark.parametrize("limit", ["", "1M"])
@pytest.mark.parametrize("how, status, kind, words", [
    ("exit", 3, "exit", ["status 3"]),
    ("_exit", 3, "exit", ["status 3", "endings.c"]),
    ("abort", -signal.SIGABRT, "crash", ["SIGABRT", "crash_here"]),
    ("segv", -signal.SIGSEGV, "crash", ["SIGSEGV for the address 0x4", "crash_here"]),
])
def test_a_bad_end_is_recorded_and_is_a_failure(ends, tmp_path, how, status, kind, words, limit):
    trace = tmp_path / "trace"
    assert ends(how).status == ends(how, TRACE=trace, TRACE_LIMIT=limit).status == status
    last = call("show", "--kind", "process_exit", trace).out
    assert (f"signal={-status}" if status < 0 else f"exit={status}") in last
    report = checked(trace)
    assert report.verdict == "fail" and report.result["findings"][0]["kind"] == kind
    assert [word for word in words if word not in report.err] == [], report.err


@pytest.mark.parametrize("limit", ["", "1M"])
@pytest.mark.parametrize("how, words", [
    ("term", ["Thread 5 was at", "wait_for_ever"]),
    ("raised-again", []),
    ("killed-at-work", ["post_many"]),
])
def test_being_stopped_is_recorded_and_is_no_failure(ends, tmp_path, how, words, limit):
    trace = tmp_path / "trace"
    assert ends(how).status == ends(how, TRACE=trace, TRACE_LIMIT=limit).status == -signal.SIGTERM
    assert only(trace, "process_exit")["signal"] == signal.SIGTERM
    report = checked(trace)
    assert report.verdict == "pass" and "warning: crash" in report.err, report.err
    assert [word for word in ["killed by SIGTERM", *words] if word not in report.err] == []


@pytest.mark.parametrize("how", ["actions", "handled", "ignored"])
def test_the_programs_signal_actions_stay_its_own(ends, tmp_path, how):
    recorded = ends(how, TRACE=tmp_path / "trace")
    assert recorded == ends(how) and recorded.status == 0
    assert "no failure in" in checked(tmp_path / "trace").err


def test_a_missing_end_is_said(ends, tmp_path):
    assert ends("kill", TRACE=tmp_path / "trace").status == -signal.SIGKILL
    report = checked(tmp_path / "trace")
    assert "does not say how its process ended" in report.err
    assert report.verdict == "pass" and "no failure" not in report.err


@pytest.mark.parametrize("how, count", [("worker", 1), ("daemon", 2)])
def test_a_child_has_the_command_and_the_folder(ends, tmp_path, how, count):
    assert ends(how, TRACE="%p.trace").status == 0
    traces = list(tmp_path.glob("*.trace"))
    assert len(traces) == count
    for trace in traces:
        assert f"endings {how}" in call("show", "--summary", trace).out
        assert only(trace, "folder")["path"] == str(tmp_path)
        assert only(trace, "process_exit")["exit"] == 0
    forks = [event for trace in traces for event in events(trace) if event["kind"] == "forked"]
    assert [fork["parent_recorded"] for fork in forks] == [count - 1]


def test_only_the_named_variables_are_recorded(ends, tmp_path):
    trace, given = tmp_path / "trace", {"SIZE": "8", "SIZES": "no", "UCX_TLS": "rc", "KEY": "no"}
    assert ends("-", given, TRACE=trace, TRACE_ENV="SIZE,UCX_*,PEER").status == 0
    assert [event["setting"] for event in events(trace) if event["kind"] == "variable"] == [
        "SIZE=8", "UCX_TLS=rc", "PEER"]
    refused = ends("-", TRACE=trace, TRACE_ENV="SIZE=8")
    assert refused.status == 2 and "neither a name nor a prefix" in refused.err
    assert "cannot hold" in ends("-", {"SIZE": "8" * 2000}, TRACE=trace, TRACE_ENV="SIZE").err


@pytest.mark.slow
def test_threads_lose_nothing_and_merge_in_order(ends, tmp_path):
    trace = tmp_path / "trace"
    assert ends("threads", TRACE=trace).status == 0
    whole = events(trace)
    posts = [event for event in whole if event["kind"] == "ibv_post_send"]
    for qpn in (1, 2, 3, 4):
        assert [post["wr_id"] for post in posts if post["qpn"] == hex(qpn)] == [
            hex(wr_id) for wr_id in range(POSTS)]
    assert len({post["serial"] for post in posts}) == len(posts)
    times = [event["time_ns"] for event in whole]
    assert times == sorted(times) and whole[-1]["kind"] == "process_exit"


@pytest.mark.sanitized
def test_blocks_from_a_pipe_cut_short_and_damaged(tmp_path):
    data = (ROOT / "traces/samples/format-2.trace").read_bytes()
    whole = call("show", ROOT / "traces/samples/format-2.trace").out
    piped = subprocess.run([*RDMASIM, "show", "/dev/stdin"], input=data, capture_output=True,
                           check=True)
    assert piped.stdout.decode() == whole
    last_block = len(data) - 4096
    (tmp_path / "cut").write_bytes(data[:last_block + 100])
    cut = call("show", tmp_path / "cut")
    assert "cut short" in cut.err and 0 < len(cut.out) < len(whole)
    (tmp_path / "bad").write_bytes(data[:last_block] + b"\1" + data[last_block + 1:])
    damaged = call("show", tmp_path / "bad")
    assert damaged.status == 2 and "damaged" in damaged.err


@pytest.mark.sanitized
@pytest.mark.parametrize("name, preamble, count", [
    ("format-1", "1 0", 559), ("format-1-plain", "1 1", 48), ("format-1-ring", "1 2", 6588),
    ("format-2", "2 3", 48)])
def test_each_encoding_has_a_sample_that_opens_whole(name, preamble, count):
    path = ROOT / f"traces/samples/{name}.trace"
    shown = call("show", path)
    assert "{} {}".format(*path.read_bytes()[8:11:2]) == preamble
    assert (shown.status, shown.err, len(shown.out.splitlines())) == (0, "", count)

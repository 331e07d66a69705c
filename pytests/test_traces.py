"""Traces: show, replay, and files that are not what they should be."""

import json
import os
import pty
import re
import shlex

import pytest

from harness import PINGPONG, ROOT, RPING, call, events, passes, run, with_result


@pytest.fixture
def trace(tmp_path):
    run(RPING, f"--fault 'stale-buffer host=1 op=read when=3' --trace {tmp_path}/trace")
    return tmp_path / "trace"


def test_show_has_a_line_for_each_event(trace):
    lines, records = call("show", trace).out.splitlines(), events(trace)
    assert len(lines) == len(records) and trace.stat().st_mode & 0o777 == 0o600
    assert [record["number"] for record in records] == list(range(1, len(records) + 1))
    assert sum(line.endswith("kind=stale-buffer INJECTED") for line in lines) == 1
    reads = [record for record in records if record["kind"] == "ibv_post_send"
             and record["fields"]["opcode"] == "RDMA_READ"]
    assert len(reads) == 3
    assert all(read["host"] == "host1" and read["site"].startswith("rping+0x") for read in reads)


def test_replay_runs_nothing_without_consent(trace):
    refused = call("replay", trace)
    assert refused.status == 2 and "host2: rping -c -a host1" in refused.err
    assert "data mismatch" not in refused.err
    assert with_result("replay", f"{trace} -- {RPING}").verdict == "fail"
    for answer, status in ((b"n\n", 2), (b"y\n", 1)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        assert call("replay", trace, stdin=terminal).status == status
        os.close(keyboard)
        os.close(terminal)


@pytest.mark.sanitized
def test_replay_says_where_it_parts(trace):
    other = call("replay", trace, "--", *shlex.split(RPING + " -S 100"),
                 env={**os.environ, "EXTRA": "1"})
    assert other.status == 2 and "parted from the recording at event" in other.err
    assert "environment variables" in other.err


def test_replay_will_not_overwrite_its_trace(trace):
    before = trace.read_bytes()
    assert call("replay", "--yes", "--trace", trace, trace).status == 2
    assert trace.read_bytes() == before


def test_arguments_come_back_exactly(tmp_path):
    call("run", "--trace", tmp_path / "t", "--", "echo", b"\xff\x1b[2J", "", "a b")
    replay = call("replay", "--yes", tmp_path / "t")
    assert replay.status == 0 and "\x1b" not in replay.err


def test_cut_damaged_and_newer_traces(tmp_path):
    path = tmp_path / "trace"
    passes(PINGPONG.replace("-c", "-n 20000 -s 8"), f"--trace {path}")
    whole, lines = path.read_bytes(), call("show", path).out
    middle = len(whole) // 2
    path.write_bytes(whole[:middle])
    cut = call("show", path)
    assert cut.status == 0 and "cut short" in cut.err and cut.out and lines.startswith(cut.out)
    path.write_bytes(whole[:middle] + bytes(8) + whole[middle + 8:])
    assert "damaged" in call("show", path).err
    path.write_bytes(whole[:8] + b"\x63" + whole[9:])
    assert "format 99" in call("show", path).err


@pytest.mark.sanitized
@pytest.mark.parametrize("name, count", [("format-1", 559), ("format-1-plain", 48)])
def test_samples_of_every_format_are_read_whole(name, count):
    shown = call("show", ROOT / f"traces/samples/{name}.trace")
    assert (shown.status, shown.err, len(shown.out.splitlines())) == (0, "", count)
    assert "ibv_post_send" in shown.out and "INJECTED" in shown.out


@pytest.mark.sanitized
def test_filters_and_the_summary(trace):
    def shown(*options):
        return list(map(json.loads, call("show", "--json", *options, trace).out.splitlines()))

    whole = events(trace)
    assert shown("--host", "2", "--kind", "ibv_post_send,ibv_poll_cq") == [
        event for event in whole
        if event["host"] == "host2" and event["kind"] in ("ibv_post_send", "ibv_poll_cq")] != []
    assert shown("--events", "5..7") == whole[4:7] and shown("--events", "90..") == whole[89:]
    assert {event["fields"]["qpn"] for event in shown("--qp", "0x211", "--kind", "ibv_poll_cq")} \
        == {"0x211"}
    assert "fault" in {event["kind"] for event in shown("--errors")} and len(shown("--errors")) < 20
    summary = call("show", "--summary", trace).out
    assert f"{len(whole)} events" in summary and "command rping -s" in summary


@pytest.mark.sanitized
def test_diff_finds_where_runs_part(tmp_path):
    passes(PINGPONG, f"--trace {tmp_path}/good")
    run(PINGPONG, f"--trace {tmp_path}/bad --fault 'timeout host=2 op=send when=5'")
    assert call("diff", tmp_path / "good", tmp_path / "good").status == 0
    parted = call("diff", tmp_path / "good", tmp_path / "bad")
    assert parted.status == 1 and "host2" in parted.out
    assert re.search(r"^-.*status=SUCCESS.*\n\+.*status=RETRY_EXC_ERR", parted.out, re.MULTILINE)


@pytest.mark.sanitized
def test_scrub_replaces_each_name_by_one_other(tmp_path):
    passes("echo /home/alice/x 10.1.2.3 10.1.2.4 ::: echo /home/alice/y -a10.1.2.3 storage7",
           f"--trace {tmp_path}/t")
    call("scrub", tmp_path / "t", "--hide", "storage7", "--out", tmp_path / "out")
    summary = call("show", "--summary", tmp_path / "out/t").out
    assert "echo /folder1/x 198.19.0.1 198.19.0.2" in summary
    assert "echo /folder1/y -a198.19.0.1 machine1" in summary

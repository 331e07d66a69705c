"""`scrub`: nothing private is left, and the copy still replays."""

import os
import re
import shlex
import shutil
import subprocess

import pytest

from harness import PINGPONG, ROOT, call, events, run

WORDS = [
    ("/home/alice", "/home/person1"),
    ("alice.conf", "person1.conf"),
    ("--alice", "--alice"),
    ("bob@10.1.2.3:/srv/x", "person2@198.19.0.1:/folder1/x"),
    ("@/home/carol/args", "@/folder2/args"),
    ("_build/secret/x", "folder3/x"),
    ("/library/secret/x", "/folder4/x"),
    ("2024/secret/x", "folder5/x"),
    ("x >/data/secret/log", "x >/folder6/log"),
    ("--from=/data/secret", "--from=/folder6"),
    ("/dev/shm/secret/x", "/folder7/x"),
    ("équipe/x", "folder8/x"),
    ("-I/data/My Secret Project/x", "-I/folder9/x"),
    ("/usr/lib/../../secret/x", "/folder10/x"),
    ("tcp://10.1.2.3:80/secret/x", "tcp://198.19.0.1:80/folder11/x"),
    (b"/secret/\xff", b"/folder11/\xff"),
    ("0c:42:a1:12:34:56", "02:00:00:00:00:01"),
    ("0C-42-A1-12-34-56", "02-00-00-00-00-01"),
    ("enx0c42a1123456", "enx020000000001"),
    ("0c42:a103:0012:3456", "0200:0000:0000:0002"),
    ("--guid=0x0c42a10300123456", "--guid=0x0200000000000002"),
    ("GPU-5ebe9f43-ac33-420d-a0b3-1c2d3e4f5a6b", "GPU-02000000-0000-0000-0000-000000000003"),
    ("fe80:0000:0000:0000:0e42:a1ff:fe12:3456", "fe80::2"),
    ("ip-10-1-2-3", "ip-198-19-0-1"),
    ("10.1.2.3/24", "198.19.0.1/24"),
    ("run-2025-03-09T14:05:07.log", "run-1970-01-01T00:00:00.log"),
    *[(word, word) for word in ("25Gb/s", "0xffffffffffffffff", "107374182400", "0x7fffffffe000",
                                "build/bin/x", "/dev/infiniband/uverbs0", "host1", "20250309")],
]


def scrubbed(trace, **how):
    outcome = call("scrub", trace, "--out", trace.parent / "out", **how)
    assert outcome.status == 0, outcome.err
    return trace.parent / "out" / trace.name


def contents(trace):
    return subprocess.run(["zstd", "-dc"], input=trace.read_bytes()[12:], capture_output=True,
                          check=True).stdout


@pytest.mark.sanitized
def test_each_kind_of_private_word(tmp_path):
    call("run", "--trace", tmp_path / "t", "--", "true", *(word for word, _ in WORDS))
    copy = scrubbed(tmp_path / "t")
    line = call("show", "--summary", copy).out.split("  command true ")[1].splitlines()[0]
    shown = subprocess.check_output(["bash", "-c", f"printf '%s\\n' {line}"])
    assert shown.splitlines() == [os.fsencode(wanted) for _, wanted in WORDS]
    assert b"secret" not in contents(copy).lower()


@pytest.mark.sanitized
def test_the_callers_own_name_is_private(tmp_path):
    call("run", "--trace", tmp_path / "t", "--", "true", "dave.txt")
    copy = scrubbed(tmp_path / "t", env={**os.environ, "USER": "dave"})
    # The number depends on the account and the folders that the test runs in.
    assert re.search(r"command true person\d+\.txt\n", call("show", "--summary", copy).out)


def test_the_wall_clock_is_gone(tmp_path):
    def clock(trace):
        return [event["fields"]["realtime_ns"] for event in events(trace)
                if event["kind"] == "clock"]

    trace = tmp_path / "t"
    shutil.copy(ROOT / "traces/samples/format-1-plain.trace", trace)
    assert clock(trace)[0] > 10**18 and clock(scrubbed(trace)) == [0]


@pytest.mark.sanitized
def test_a_scrubbed_run_replays(tmp_path):
    """The program is found again by its build ID, past another file of its name."""
    for folder, program in (("work/secret", "ibv_rc_pingpong"), ("other", "true")):
        (tmp_path / folder).mkdir(parents=True)
        shutil.copy(shutil.which(program), tmp_path / folder / "pingpong")
    run(PINGPONG.replace("ibv_rc_", "work/secret/"),
        "--trace t --set speed=25Gb/s --choice host1.qp1.fetch.2=9us "
        "--fault 'timeout host=2 op=send when=5'", cwd=tmp_path)
    copy = scrubbed(tmp_path / "t")
    assert b"secret" not in contents(copy)
    replay = call("replay", "--yes", copy, cwd=tmp_path)
    assert replay.status == 1 and "parted" not in replay.err
    assert "./work/secret/pingpong takes its place" in replay.err


def test_a_scrubbed_command_finds_its_files(tmp_path):
    (tmp_path / "secret").mkdir()
    (tmp_path / "secret/input").write_text("found")
    run(shlex.join(["cat", f"{tmp_path}/secret/input"]), f"--trace {tmp_path}/t")
    replay = call("replay", "--yes", scrubbed(tmp_path / "t"), cwd=tmp_path)
    assert (replay.status, replay.out) == (0, "found")


def test_copies_with_one_name_are_refused_before_any_is_written(tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        run("true", f"--trace {tmp_path}/{folder}/t")
    refused = call("scrub", "a/t", "b/t", "--out", "out", cwd=tmp_path)
    assert refused.status == 2 and "would both become" in refused.err
    assert not (tmp_path / "out").exists()

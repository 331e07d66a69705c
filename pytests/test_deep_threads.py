"""The programs in deep/ whose bugs need preemption, or a wait that makes no call."""
import json
import subprocess

import pytest

from harness import ROOT, both, call, repeats

pytestmark = pytest.mark.slow


def built(folder, name, *options):
    program = folder / name
    subprocess.run(["cc", "-g", "-O1", "-pthread", *options, "-o", program,
                    ROOT / f"pytests/deep/{name}.c", "-libverbs"], check=True)
    return str(program)


def failures(folder, commands, *options):
    result = folder / "result.json"
    outcome = call("explore", "--jobs", "1", "--max-failures", "1", "--out", folder / "found",
                   "--json", result, *options, "--", *commands.split())
    assert outcome.status in (0, 1), outcome.err
    return json.loads(result.read_text())["failures"]


def test_a_plain_race_is_found(tmp_path):
    failure, = failures(tmp_path, built(tmp_path, "plain-race"), "--runs", "300",
                        "--shrink-runs", "0")
    assert any(finding["kind"] == "out-of-range" for finding in failure["findings"])


def test_the_fixed_plain_race_passes(tmp_path):
    assert not failures(tmp_path, built(tmp_path, "plain-race", "-DFIXED"), "--runs", "20")


def test_a_bug_behind_counting_spins_is_found(tmp_path):
    failure, = failures(tmp_path, both(built(tmp_path, "counting-spin")), "--runs", "50",
                        "--shrink-runs", "0")
    assert failure["verdict"] == "crash" and failure["replayable"]


@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_a_scan_that_counts_is_seen_to_wait(tmp_path, level):
    outcome = repeats(both(built(tmp_path, "counting-spin", "-DFIXED", level)), "--wall-limit 60s")
    assert outcome.result["virtual_ns"] < 5e6

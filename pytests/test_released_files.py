"""Traces and plans that earlier releases saved still open, and still bring their outcome."""

import pytest

from harness import ROOT, call, run

SAMPLES = ROOT / "traces/samples"


@pytest.mark.sanitized
@pytest.mark.parametrize("name, status, output", [("pass", 0, "3 iters in 0.2"),
                                                  ("fail", 1, "data mismatch")])
def test_a_trace_replays_by_its_choices(name, status, output):
    """Both ran under a seed. The default schedule would take far less than that quarter second."""
    replay = call("replay", "--yes", SAMPLES / f"release-0.1.0-{name}.trace")
    assert replay.status == status and output in replay.out + replay.err
    assert "from an older rdmasim (0.1.0), so it was replayed by its choices" in replay.err
    assert call("check", SAMPLES / f"release-0.1.0-{name}.trace").status == status


def test_a_plan_brings_its_failure():
    commands = "ib_send_bw -n 5 -R ::: ib_send_bw -n 5 -R host1"
    assert run(commands).verdict == "pass"
    assert run(commands, f"--plan {SAMPLES}/release-0.1.0.plan").message("no-listener")

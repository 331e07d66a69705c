"""Replays under gdb, and of a program that has changed."""

import shutil

from harness import SCENARIOS, call, events, run, scenario


def debugged(trace, script, *options):
    return call("replay", "--yes", *options, trace, input="\n".join([*script, "quit", ""]))


def test_breakpoints_and_steps_leave_the_run_alone(tmp_path):
    recorded = run(scenario("disni/stale", "fixed"), f"--seed 3 --trace {tmp_path}/t")
    replay = debugged(tmp_path / "t", ["break post", "continue", "next", "step", "continue",
                                       "print bytes", "delete", "continue"], "--gdb", "2")
    assert "$1 = 8" in replay.out and recorded.digest in replay.err and replay.status == 0


def test_a_real_segfault_stops_gdb(tmp_path):
    plan = SCENARIOS.parents[1] / "scenarios/cmtime-wakeup/program.plan"
    assert run(scenario("cmtime-wakeup"), f"--plan {plan} --trace {tmp_path}/t").verdict == "crash"
    replay = debugged(tmp_path / "t", ["continue", "backtrace"], "--gdb", "1")
    assert "signal SIGSEGV" in replay.out and "in accept_all" in replay.out


def test_stopping_at_an_event_and_at_a_finding(tmp_path):
    run(scenario("disni/stale"), f"--trace {tmp_path}/t")
    third = [event["number"] for event in events(tmp_path / "t")
             if (event["kind"], event["host"]) == ("ibv_post_send", "host2")][2]
    script = ["frame function call", "print round"]
    assert "$1 = 2" in debugged(tmp_path / "t", script, "--stop-at", str(third)).out
    at_finding = debugged(tmp_path / "t", script, "--stop-at", "finding")
    assert "early-read" in at_finding.err and "$1 = 0" in at_finding.out


def test_a_changed_binary_is_followed_as_far_as_it_fits(tmp_path):
    program = tmp_path / "program"
    shutil.copy(SCENARIOS / "disni/stale", program)
    run(f"{program} fixed - ::: {program} fixed host1", f"--trace {tmp_path}/t")
    shutil.copy(SCENARIOS / "disni/oneway", program)
    replay = call("replay", "--yes", tmp_path / "t")
    assert replay.status == 0 and "the binary has changed" in replay.err
    assert "parted from the recording" in replay.err and "ibv_post_recv" in replay.err


def test_a_program_that_spins_on_memory_runs_alike_under_gdb(tmp_path):
    recorded = run("ib_write_lat -n 5 ::: ib_write_lat -n 5 host1", f"--trace {tmp_path}/t")
    replay = debugged(tmp_path / "t", ["continue"], "--gdb", "2")
    assert "exited normally" in replay.out and recorded.digest in replay.err and replay.status == 0

"""One seed gives one run, whatever else goes on and however the command is called."""

import contextlib
import os
import pty
import re
import resource
import shlex
import signal
import subprocess

import pytest

from harness import (BUILD, PINGPONG, RDMASIM, ROOT, RPING, SYSTEM, THOROUGH, assert_repeats, both,
                     busy_cores, call, events, passes, scenario)

# The figures in docs/fidelity.md come from RDMASIM_TEST_RUNS=200.
RUNS = int(os.environ.get("RDMASIM_TEST_RUNS", "6"))
PROGRAMS = ["ibv_devinfo -v", PINGPONG, PINGPONG.replace("-c", "-c -e"), RPING]


@pytest.mark.slow
@pytest.mark.parametrize("commands", PROGRAMS)
def test_one_seed_gives_one_run_under_load(commands, caller):
    with busy_cores():
        outcomes = [passes(commands, "--seed 5", **caller) for _ in range(RUNS)]
    assert len({(outcome.digest, outcome.out, outcome.err) for outcome in outcomes}) == 1


@pytest.mark.parametrize("commands", [f"{SYSTEM} race", f"{SYSTEM} spin_pair", f"{SYSTEM} family",
                                      "ib_write_lat -n 100 ::: ib_write_lat -n 100 host1"])
def test_threads_processes_and_spins_repeat_under_load(commands):
    with busy_cores():
        assert len({passes(commands, "--seed 3").digest for _ in range(RUNS)}) == 1


PLANS = [path.with_suffix(".plan") for path in sorted(ROOT.glob("scenarios/*/*.c"))
         if path.with_suffix(".plan").exists()]


@pytest.mark.slow
@pytest.mark.parametrize("plan", PLANS, ids=lambda plan: f"{plan.parent.name}/{plan.stem}")
def test_each_scenario_repeats(plan):
    with busy_cores() if THOROUGH else contextlib.nullcontext():
        for seed in range(1, 1 + max(2, RUNS // 3)):
            commands = scenario(f"{plan.parent.name}/{plan.stem}", "buggy" if seed % 2 else "fixed")
            assert_repeats(commands, f"--plan {plan}", seed)


def call_orders(commands, options, seeds, trace):
    """The distinct orders of verbs calls. Digests would always differ, by the start delay."""
    orders = set()
    for seed in seeds:
        passes(commands, f"{options} --seed {seed} --trace {trace}")
        orders.add(tuple((event["host"], event["thread"], event["kind"]) for event in events(trace)
                         if event["kind"].startswith("ibv_")))
    return orders


@pytest.mark.slow
@pytest.mark.parametrize("commands", [both("ibv_rc_pingpong -g 1 -n 10 -r 16"), RPING])
def test_seeds_change_the_order_of_calls_and_not_only_the_start(commands, tmp_path):
    seeds, trace = range(1, 21), tmp_path / "trace"
    # The control: start delays alone, of up to 1 ms, with each seed's randomness.
    shifted = set().union(*(
        call_orders(commands, f"--calm on --choice host2.start.1={50 * seed}us", [seed], trace)
        for seed in seeds))
    assert len(call_orders(commands, "", seeds, trace)) >= 15 > len(shifted)


@pytest.mark.sanitized
def test_seeds_vary_thread_order():
    orders = {passes(f"{SYSTEM} race", f"--seed {seed}").out.split()[0] for seed in range(10)}
    assert len(orders) >= 9  # one of them delays only the devices, and keeps the default order


@pytest.mark.slow
@pytest.mark.parametrize("commands", PROGRAMS)
def test_terminal_or_file_makes_no_difference(commands, caller, tmp_path):
    words = [*caller.get("command", RDMASIM), "run", "--seed", "2", "--", *shlex.split(commands)]
    with open(tmp_path / "log", "wb") as log:
        subprocess.run(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, check=True)
    screen, terminal = pty.openpty()
    seen = b""
    with subprocess.Popen(words, stdin=terminal, stdout=terminal, stderr=terminal):
        os.close(terminal)
        with pytest.raises(OSError):
            while True:
                seen += os.read(screen, 4096)
    os.close(screen)
    assert seen.replace(b"\r\n", b"\n") == (tmp_path / "log").read_bytes()
    assert b"digest" in seen


def odd_caller():
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGALRM, signal.SIGSYS})
    resource.setrlimit(resource.RLIMIT_STACK, (4 << 20, resource.getrlimit(3)[1]))
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@pytest.mark.parametrize("case", ["race", "signals", "family"])
def test_the_callers_set_up_does_not_matter(case):
    digests = {passes(f"{SYSTEM} {case}").digest}
    for count in (1, 2):
        environment = {**os.environ, **{f"EXTRA{i}": "x" * 37 for i in range(count)}}
        digests.add(passes(f"{SYSTEM} {case}", env=environment, preexec_fn=odd_caller).digest)
    assert len(digests) == 1


def test_a_leftover_register_does_not_change_the_cost_of_a_call():
    facts = passes(f"{BUILD}/programs/machine yields").facts
    assert facts["after_socket"] == facts["after_other"]


def test_pauses_keep_to_max_delay_and_can_be_forced(tmp_path):
    trace = tmp_path / "trace"
    passes(RPING, f"--seed 11 --max-delay 3us --trace {trace}")
    choices = [event["fields"] for event in events(trace) if event["kind"] == "choice"]
    pauses = [choice["value"] for choice in choices if not re.search("next|wake", choice["name"])]
    assert pauses and max(pauses) <= 3000
    forced = passes(RPING, "--choice host2.t1.before.ibv_post_send.3=50ms")
    assert forced.result["virtual_ns"] > 50 * 10**6 > passes(RPING).result["virtual_ns"]
    assert "never came up" in call("run", "--choice", "host1.wire.9=1", "--", "true").err

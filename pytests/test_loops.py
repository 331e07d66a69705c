"""Loops that wait and also count, and runs that only timers keep going."""
import re
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, ROOT, call, events, passes, repeats, run

LOOPS = BUILD / "programs/loops"
TIMERS = BUILD / "programs/timers"
SOURCE = ROOT / "pytests/programs/loops.c"
RESTARTED = "The run starts again"


def compiled(folder, source, *options, compiler="cc"):
    program = Path(folder, "program")
    subprocess.run([compiler, "-g", "-pthread", *options, "-o", program, source], check=True)
    return program


@pytest.fixture(scope="module", params=["-O0", "-O2"])
def loops(request, tmp_path_factory):
    return compiled(tmp_path_factory.mktemp("loops"), SOURCE, request.param)


@pytest.mark.parametrize("case", [
    "counts", "counts_with_a_call", "backs_off", "backs_off_at_random", "has_a_small_budget",
    "has_a_budget_of_pauses", "looks_at_a_deadline", "reuses_a_slot", "takes_turns"])
def test_a_waiting_loop_lets_the_other_thread_run(loops, case):
    outcome = repeats(f"{loops} {case} 2000")
    assert outcome.facts["ready"] == "1" and outcome.out.count("waiting") == 1
    assert outcome.result["virtual_ns"] < 3_000_000


@pytest.mark.slow
def test_a_large_budget_is_found_by_the_watchdog():
    outcome = repeats(f"{LOOPS} has_a_large_budget 2000")
    assert outcome.facts["ready"] == "1" and RESTARTED in outcome.err


@pytest.mark.slow
def test_a_loop_with_long_rounds_is_found():
    outcome = passes(f"{LOOPS} has_long_rounds 2000")
    assert outcome.facts["ready"] == "1" and outcome.result["replayable"]


@pytest.mark.parametrize("case, rounds", [("has_a_small_budget", 20000),
                                          ("has_a_budget_of_pauses", 100000)])
def test_a_budget_runs_out_if_nothing_comes(case, rounds):
    assert repeats(f"{LOOPS} {case} 0").facts == {"ready": "0", "rounds": str(rounds)}


def test_a_deadline_passes_if_nothing_comes():
    outcome = passes(f"{LOOPS} looks_at_a_deadline 0")
    assert outcome.facts["ready"] == "0" and 5e9 < outcome.result["virtual_ns"] < 8e9


def test_an_injected_delay_does_not_spend_a_budget():
    outcome = passes(f"{LOOPS} has_a_small_budget 100",
                     "--max-delay 60s --choice host1.t2.before.clock_nanosleep.1=60s")
    assert outcome.facts["ready"] == "1" and outcome.result["virtual_ns"] > 60e9


@pytest.mark.parametrize("case", ["counts", "counts_with_a_call", "backs_off"])
def test_an_endless_loop_is_a_hang(case):
    outcome = run(f"{LOOPS} {case} 0")
    assert outcome.verdict == "hang" and outcome.result["replayable"]
    assert f"spins on memory that nothing writes at {case} loops.c:" in outcome.message("hang")


@pytest.mark.parametrize("case, function", [("has_an_exit_behind", "await_with_an_exit_behind"),
                                            ("looks_at_three_flags", "await_one_of_three")])
def test_a_second_wait_in_a_proved_loop_ends_or_hangs_as_the_first_would(loops, case, function):
    assert repeats(f"{loops} {case} 30000000").facts["ready"] == "1"
    outcome = run(f"{loops} {case} 0")
    assert outcome.verdict == "hang" and outcome.result["replayable"]
    assert f"spins on memory that nothing writes at {function} loops.c:" in outcome.message("hang")


def test_a_computation_is_left_alone():
    outcome = passes(f"{LOOPS} computes 2000")
    assert outcome.facts["ready"] == "0" and "loop" not in outcome.err


def test_a_restarted_run_has_one_trace_and_replays(tmp_path):
    command = f"{LOOPS} counts_with_a_call 2000"
    outcome = passes(f"{command} ::: {command}", f"--seed 3 --trace {tmp_path}/trace")
    assert outcome.err.count(RESTARTED) == 1 and "counts_with_a_call loops.c:" in outcome.err
    assert [event["kind"] for event in events(tmp_path / "trace")].count("process_exec") == 2
    replay = call("replay", "--yes", tmp_path / "trace")
    assert "matches the recording" in replay.err and replay.out == outcome.out


def test_a_run_that_has_read_its_input_goes_on_and_owns_up():
    outcome = passes(f"sh -c 'read line; echo $line; {LOOPS} counts_with_a_call 2000'", input="a\n")
    assert outcome.out.startswith("a\n") and outcome.facts["ready"] == "1"
    assert not outcome.result["replayable"] and "could not start again" in outcome.err


def test_a_restart_that_goes_another_way_owns_up(tmp_path):
    outcome = passes(f"sh -c 'mkdir {tmp_path}/once; {LOOPS} counts_with_a_call 2000'")
    assert not outcome.result["replayable"] and "went another way" in outcome.err


def test_yield_at_takes_a_function_or_a_line(loops):
    line = next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1)
                if "named by its line" in text)
    for where in ("counts_with_a_call", f"loops.c:{line}", f"programs/loops.c:{line - 1}"):
        outcome = passes(f"{loops} counts_with_a_call 2000", f"--yield-at {where}")
        assert outcome.result["replayable"] and "loop" not in outcome.err
    assert "function named absent" in passes("true", "--yield-at absent").err
    assert "no process had a loop at loops.c:1" in passes(f"{loops} counts 1",
                                                          "--yield-at loops.c:1").err


@pytest.mark.slow
@pytest.mark.parametrize("case", ["waits_and_computes", "computes_with_an_exit_behind"])
def test_a_loop_that_may_be_computing_is_named_and_can_be_declared(case):
    command = f"{LOOPS} {case}"
    report = run(f"{command} 2000", "--wall-limit 2s").message("timeout")
    assert f"loop that makes no call, at {case} loops.c:" in report
    jump = int(re.search(r"--yield-at loops\+(0x\w+)", report)[1], 16)
    assert repeats(f"sh -c '{command} 2000'", f"--yield-at loops+{jump}").facts["ready"] == "1"
    assert run(f"{command} 0", f"--yield-at loops+{jump}").verdict == "hang"
    stale = call("run", "--yield-at", f"loops+{jump - 1}", "--", LOOPS)
    assert stale.status == 2 and "no backward jump" in stale.err
    assert "no process loaded a file named other" in passes("true", "--yield-at other+1").err


@pytest.mark.slow
@pytest.mark.parametrize("case", ["hung_beside_a_timed_wait", "hung_in_usleep",
                                  "hung_on_a_timerfd"])
def test_timers_do_not_hide_a_hang(case):
    outcome = run(f"{TIMERS} {case}")
    assert outcome.verdict == "hang" and outcome.result["replayable"]
    assert f"{case} timers.c:" in outcome.message("hang")


@pytest.mark.slow
@pytest.mark.parametrize("case", ["slow_until_a_deadline", "slow_counting_its_sleeps",
                                  "slow_counting_beside_a_timed_wait", "slow_in_one_sleep"])
def test_a_slow_program_is_not_hung(case):
    passes(f"{TIMERS} {case}")


@pytest.mark.parametrize("case", ["asks_and_sleeps", "asks_and_watches_the_clock"])
def test_a_thread_that_has_long_polled_soon_sees_a_store(case):
    repeats(f"{TIMERS} {case}")


def test_the_others_get_a_bounded_grace_after_a_failure():
    outcome = run(f"{TIMERS} prints_for_ever ::: false")
    assert outcome.verdict == "fail" and outcome.result["replayable"]
    assert "did not end in the time they were given" in outcome.message("timeout")
    assert run("sleep 1000 ::: false").result["hosts"][0]["exit"] == 0


def test_a_seeds_delays_do_not_start_the_next_host_early():
    for seed in range(1, 19):
        outcome = passes(f"{TIMERS} starts_slowly ::: echo second", f"--seed {seed}")
        assert outcome.out == "[host1] started\n[host2] second\n"


INTERPOSER = """
#include <pthread.h>
#include <stdio.h>
int pthread_mutex_trylock(pthread_mutex_t *mutex) { return puts("interposed") < 0; }
"""
LOCKER = """
#include <pthread.h>
int main(void) { static pthread_mutex_t mutex; return pthread_mutex_trylock(&mutex); }
"""


def test_a_seed_keeps_a_lock_interposer(tmp_path):
    (tmp_path / "interposer.c").write_text(INTERPOSER)
    (tmp_path / "locker.c").write_text(LOCKER)
    library = compiled(tmp_path, tmp_path / "interposer.c", "-shared", "-fPIC")
    library = library.rename(tmp_path / "interposer.so")
    program = compiled(tmp_path, tmp_path / "locker.c")
    assert passes(f"env LD_PRELOAD={library} {program}", "--seed 1").out == "interposed\n"


CALIBRATION = r"""
#include <stdio.h>
#include <time.h>
#include <unistd.h>
#include <x86intrin.h>
static long ns(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_nsec; }
int main(void) {
    for (int order = 0; order < 4; order++, usleep(1)) {
        long clock[2], tsc[2];
        for (int side = 0; side < 2; side++)
            if (order >> side & 1) clock[side] = ns(), tsc[side] = __rdtsc();
            else tsc[side] = __rdtsc(), clock[side] = ns();
        printf("%.3f\n", (double)(tsc[1] - tsc[0]) / (clock[1] - clock[0]));
    }
}"""


def test_the_tsc_has_one_rate_in_each_order_of_the_reads(tmp_path):
    (tmp_path / "rate.c").write_text(CALIBRATION)
    assert passes(str(compiled(tmp_path, tmp_path / "rate.c"))).out == "1.000\n" * 4


def test_a_loop_that_catches_up_with_the_clock_ends():
    passes(f"{TIMERS} catches_up_after_a_wait", "--time-limit 2s")


def test_a_short_delay_does_not_hold_the_next_host_back_until_a_distant_timer():
    outcome = passes("sleep 100 ::: true", "--daemon 1 --choice host1.slice.*=500")
    assert outcome.result["virtual_ns"] < 1e9

"""Preemption between instructions, and the lock calls that are scheduling points."""
import json
import re
import shlex
import subprocess

import pytest

from harness import BUILD, ROOT, call, events, passes, run, with_result

PROGRAM = BUILD / "programs/preempted"
SOURCE = ROOT / "pytests/programs/preempted.c"
AT_INSTRUCTION = re.compile(r"host1\.t\d+\.(before|after)\.[\w-]+\+0x[0-9a-f]+\.(\d+|\*)")
LOADER = """
#include <dlfcn.h>
#include <pthread.h>
static void *nothing(void *unused) { return unused; }
int main(int argc, char **argv)
{
    pthread_t thread;
    pthread_create(&thread, 0, nothing, 0);
    pthread_join(thread, 0);
    int (*entry)(int, char **) = dlsym(dlopen(argv[1], RTLD_LAZY), "main");
    return entry(argc - 1, argv + 1);
}
"""


def build(output, *options):
    subprocess.run(["cc", "-g", "-pthread", "-D_GNU_SOURCE", *options, "-o", output, SOURCE,
                    "-libverbs"], check=True)
    return output


@pytest.fixture(scope="module")
def plugin(tmp_path_factory):
    """The command that runs the program as a library, loaded when threads exist already."""
    folder = tmp_path_factory.mktemp("plugin")
    subprocess.run(["cc", "-xc", "-", "-o", folder / "loader"], input=LOADER, text=True, check=True)
    return [folder / "loader", build(folder / "lib late.so.1", "-shared", "-fPIC")]


def first_failure(folder, command, *options):
    result = folder / "result.json"
    outcome = call("explore", "--jobs", "1", "--runs", "300", "--max-failures", "1", "--out",
                   folder / "found", "--json", result, *options, "--", *command)
    assert outcome.status == 1, outcome.err
    return json.loads(result.read_text())["failures"][0]


def choices_in(trace):
    return [event["fields"] for event in events(trace) if event["kind"] == "choice"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [["-O0"], ["-O2", "-fno-pie", "-no-pie"]])
def test_a_race_of_plain_accesses_is_found_and_shown(tmp_path, options):
    program = build(tmp_path / "racy", *options)
    failure = first_failure(tmp_path, [program, "adds_plainly"])
    assert failure["departures"] == 1
    assert re.search(r"racy\+0x.*adds_plainly preempted\.c", failure["story"][0])
    assert run(f"{program} adds_plainly", f"--plan {failure['plan']}").verdict == "fail"
    assert with_result("replay", f"--yes {failure['trace']}").digest == failure["digest"]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["adds_under_a_split_lock", "stores_under_a_write"])
def test_other_races_are_found(tmp_path, case):
    failure = first_failure(tmp_path, [PROGRAM, case], "--checks", "off", "--shrink-runs", "0")
    assert failure["verdict"] == "fail"
    assert any(AT_INSTRUCTION.fullmatch(event["name"]) for event in choices_in(failure["trace"]))


@pytest.mark.slow
def test_a_race_in_a_library_that_is_loaded_late_is_found(tmp_path, plugin):
    failure = first_failure(tmp_path, [*plugin, "adds_plainly"])
    assert "lib_late+0x" in failure["story"][0]


@pytest.mark.slow
@pytest.mark.parametrize("case", ["adds_atomically", "adds_under_a_spin_lock",
                                  "adds_under_other_locks", "adds_after_a_fault"])
def test_safe_code_passes_and_its_choices_repeat_the_run(tmp_path, case):
    """The forced run has far fewer breakpoints than the seed's, and must count the same visits."""
    trace, preempted = tmp_path / "trace", 0
    for seed in range(1, 23):
        seeded = passes(f"{PROGRAM} {case}", f"--seed {seed} --trace {trace}")
        choices = choices_in(trace)
        if any(AT_INSTRUCTION.fullmatch(event["name"]) for event in choices):
            preempted += 1
            forced = " ".join(f"--choice {event['name']}={event['value']}" for event in choices)
            again = passes(f"{PROGRAM} {case}", f"--seed {seed} --default-schedule on {forced}")
            assert again.digest == seeded.digest
    assert preempted >= 2


@pytest.mark.parametrize("lock", ["pthread_rwlock_trywrlock", "sem_trywait", "mtx_unlock"])
def test_each_kind_of_lock_is_a_point_also_in_a_late_library(plugin, lock):
    for command, thread in ((PROGRAM, 2), (shlex.join(map(str, plugin)), 3)):
        outcome = passes(f"{command} adds_under_other_locks",
                         f"--choice host1.t{thread}.before.{lock}.2=3ms")
        assert outcome.result["virtual_ns"] > 3e6


def test_a_choice_where_there_is_no_access_is_reported():
    outcome = passes(f"{PROGRAM} adds_plainly", "--choice host1.t2.before.preempted+0x1.1=1ms")
    assert "host1.t2.before.preempted+0x1.1 never came up" in outcome.err


@pytest.mark.parametrize("point", ["+0x10", "a+10", "a+0x", "a+0x1g", "a+0x100000000", "a b+0x1"])
def test_a_bad_name_is_refused(point):
    outcome = call("run", "--choice", f"host1.t1.before.{point}.1=1ms", "--", "true")
    assert outcome.status == 2 and "is not an instruction" in outcome.err

"""The freedoms of a device's accesses to memory, and the races that they make."""

import json
import shlex

import pytest

from harness import BUILD, both, call, passes, run

LITMUS = BUILD / "programs/litmus"
ROLES = {"one-read-seqlock": ("writer", "reader"), "write-unlatch": ("writer", "reader"),
         "unlock-passes-read": ("", ""), "early-credit": ("",)}


def litmus(case, *choices, options=""):
    return passes(both(f"{LITMUS} {case}"),
                  " ".join([options, *(f"--choice host1.{choice}" for choice in choices)]))


def deep(name, form):
    program = BUILD / f"deep/{name}-{form}"
    return " ::: ".join([str(program), *(f"{program} host1 {role}" for role in ROLES[name])])


def explore(tmp_path, commands, options):
    outcome = call("explore", "--jobs", "1", "--out", tmp_path, "--json", tmp_path / "result.json",
                   *shlex.split(f"{options} -- {commands}"))
    assert outcome.status in (0, 1), outcome.err
    outcome.result = json.loads((tmp_path / "result.json").read_text())
    return outcome


@pytest.mark.parametrize("case, choices, lines", [
    ("store_after_read", [], "0000"),
    ("store_after_read", ["qp1.read.1=1ms"], "1111"),
    ("store_after_read", ["qp1.tear.1=1ms"], "0011"),
    ("store_after_read", ["qp1.tear.1=1ms", "qp1.lines.1=2"], "1011"),
    ("store_after_read", ["qp1.tear.1=1ms", "qp1.lines.1=9"], "0110"),
    ("write_after_read", [], "0000"),
    ("write_after_read", ["qp1.read.1=1ms"], "1111"),
    ("write_after_read ordered", ["qp1.read.1=1ms", "qp1.tear.1=1ms"], "0000"),
    ("read_after_write", ["qp1.write.1=1ms"], "1100"),
    ("read_after_write ordered", ["qp1.write.1=1ms"], "1111"),
])
def test_what_a_read_sees(case, choices, lines):
    assert litmus(case, *choices).facts["lines"] == lines


@pytest.mark.parametrize("case, choices, total", [
    ("add_twice", [], "3"),
    ("add_twice", ["qp2.atomic.1=1ms"], "2"),
    ("add_twice ordered", ["qp1.atomic.1=1ms", "qp2.atomic.1=1ms"], "2"),
    ("failed_swap", ["qp1.atomic.*=1ms"], "1"),
])
def test_an_atomic_is_atomic_only_against_its_own_device(case, choices, total):
    assert litmus(case, *choices).facts["sum"] == total


@pytest.mark.parametrize("case, first, second", [
    ("store_after_read", "an incoming RDMA READ", "a store by the CPU"),
    ("write_after_read", "an incoming RDMA READ", "an incoming RDMA WRITE"),
    ("read_after_write", "an incoming RDMA WRITE", "an incoming RDMA READ"),
    ("two_writes", "an incoming RDMA WRITE", "an incoming RDMA WRITE"),
    ("reuse_source", "the fetch of outgoing data", "a store by the CPU"),
    ("polled_by_read", "a store by the CPU", "an incoming RDMA READ"),
    ("polled_ends", "a load by the CPU", "an incoming RDMA WRITE"),
    ("through_file", "a store by the CPU", "an incoming RDMA READ"),
    ("through_lock", "the fetch of outgoing data", "a store by the CPU"),
])
def test_each_edge_decides_a_race(case, first, second, tmp_path):
    def watch(words):
        return passes(both(f"{LITMUS} {words}"), "--watch races", cwd=tmp_path)

    assert not watch(f"{case} ordered").message("dma-race")
    racing = watch(case)
    [finding] = [f for f in racing.result["findings"] if f["kind"] == "dma-race"]
    assert f"Nothing orders {first} and {second}" in finding["message"]
    assert finding["severity"] == "warning"
    assert [any("litmus.c" in frame for frame in side["stack"])
            for side in finding["history"]] == [True, True]


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_looking_for_races_changes_no_run(seed):
    commands = deep("early-credit", "buggy")
    assert (passes(commands, f"--seed {seed} --watch races").digest ==
            passes(commands, f"--seed {seed} --watch none").digest)


@pytest.mark.slow
def test_a_search_lists_a_race_that_fails_no_run(tmp_path):
    found = explore(tmp_path, deep("early-credit", "buggy"), "--runs 4")
    assert found.status == 0 and not found.result["failures"]
    [race] = found.result["dma_races"]
    assert "warning: dma-race on host1" in found.err
    assert "add_up early-credit.c" in found.err and "produce early-credit.c" in found.err
    checked = call("check", race["trace"])
    assert "dma-race" in checked.out + checked.err

    for form, options in [("fixed", ""), ("buggy", "--watch none"),
                          ("buggy", "--suppress dma-race:add_up")]:
        quiet = explore(tmp_path, deep("early-credit", form), f"--runs 4 {options}")
        assert not quiet.result["dma_races"] and "dma-race" not in quiet.err


@pytest.mark.slow
@pytest.mark.parametrize("name, uses", [
    ("one-read-seqlock", ["incoming RDMA READ", "incoming RDMA WRITE"]),
    ("write-unlatch", ["incoming RDMA WRITE", "atomic's result"]),
])
def test_a_search_finds_the_bug_and_names_both_accesses(name, uses, tmp_path):
    found = explore(tmp_path, deep(name, "buggy"), "--runs 300 --max-failures 1 --watch none")
    race = found.result["failures"][0]["race"]
    assert all(any(use in side["what"] for side in race) for use in uses), race
    assert all(any(f"{name}.c" in frame for frame in side["stack"]) for side in race)
    assert explore(tmp_path, deep(name, "fixed"), "--runs 10 --watch none").status == 0


@pytest.mark.parametrize("form, verdict", [("buggy", "crash"), ("fixed", "pass")])
def test_an_unlock_passes_its_read_unless_it_is_fenced(form, verdict):
    late = "--choice host1.qp1.read.*=100us"
    assert run(deep("unlock-passes-read", form), late).verdict == verdict


@pytest.mark.slow
def test_the_story_of_a_fault_says_whether_the_failed_wr_took_effect(tmp_path):
    found = explore(tmp_path, both(str(BUILD / "deep/repeated-add-buggy")),
                    "--faults transient --runs 500 --max-failures 1 --watch none")
    [sentence] = [line for line in found.result["failures"][0]["story"] if "first WR" in line]
    assert "ATOMIC_FETCH_AND_ADD" in sentence and "take_segment repeated-add.c" in sentence
    assert sentence.endswith("host1 had carried it out.")

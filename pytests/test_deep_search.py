"""Aimed runs, shuffles and transient faults, on the programs in deep/ that need them."""

import json
import shlex

import pytest

from harness import BUILD, PINGPONG, call, run

pytestmark = pytest.mark.slow

SHORT_PINGPONG = PINGPONG.replace("-c", "-n 2 -r 8")


def star(name, spokes=1):
    program = BUILD / "deep" / name
    return " ::: ".join([str(program)] + spokes * [f"{program} host1"])


@pytest.fixture
def explore(tmp_path):
    def search(commands, options):
        outcome = call("explore", "--out", tmp_path / "out", "--json", "-",
                       *shlex.split(f"{options} -- {commands}"))
        assert outcome.status in (0, 1), outcome.err
        outcome.result = json.loads(outcome.out)
        return outcome
    return search


@pytest.mark.parametrize("name, spokes, options, choices", [
    ("stashed-requests", 2, "", 3),
    ("late-burst", 1, "", 2),
    ("repeated-add", 1, "--faults transient", 0),
])
def test_a_deep_bug_is_found_and_its_plan_tells_the_fix(explore, name, spokes, options, choices):
    commands = star(f"{name}-buggy", spokes)
    failure, = explore(commands, f"--runs 2000 --max-failures 1 {options}").result["failures"]
    assert failure["verdict"] == "crash" and failure["departures"] <= choices
    assert run(commands, f"--plan {failure['plan']}").digest == failure["digest"]
    assert run(star(f"{name}-fixed", spokes), f"--plan {failure['plan']}").verdict == "pass"


def test_a_program_that_reconnects_survives_transient_faults(explore):
    result = explore(star("repeated-add-fixed"), "--runs 24 --faults transient").result
    assert not result["failures"] and result["coverage"]["fault_runs"] >= 10
    assert "error-completion" not in {each["handling"] for each in result["coverage"]["unreached"]}


def test_jobs_change_no_aimed_run(explore):
    one, five = (explore(SHORT_PINGPONG, f"--runs 80 --jobs {jobs}").result for jobs in (1, 5))
    assert one == five and 10 < one["coverage"]["aimed_runs"] < 30


def test_without_aiming_every_run_is_a_seed(explore):
    assert explore("true", "--runs 60 --aim off").result["coverage"]["aimed_runs"] == 0


def test_a_search_names_the_fault_handling_that_it_never_reached(explore):
    outcome = explore(star("repeated-add-fixed"), "--runs 2")
    assert "handling of an error completion, at succeeds repeated-add.c:" in outcome.err
    assert "try --faults transient" in outcome.err
    assert {(each["call"], each["fault_class"]) for each in outcome.result["coverage"]["unreached"]
            } >= {("ibv_poll_cq", "transient"), ("ibv_reg_mr", "calls")}


def test_a_search_of_no_rdma_code_says_so(explore):
    assert "covered no RDMA code" in explore("true", "--runs 1").err

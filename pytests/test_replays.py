"""
Replays of real recordings. Those in recordings/ are of programs/field.c: a bare preload made them
on Soft-RoCE, with MISHAP=1 and SLOT=4090, and `scrub` went over them.
"""

import json
import shutil

import pytest

from harness import BUILD, ROOT, RPING, call, events, passes, run

FIELD = BUILD / "programs/field"


def traces(case):
    """In the shell's order, which puts the client first."""
    return sorted((ROOT / "pytests/recordings").glob(f"{case}-*.trace"))


def commands(case, form="buggy"):
    return [FIELD, case, form, ":::", FIELD, case, form, "host1"]


@pytest.fixture
def replay(tmp_path):
    """Replays in a folder that has the program, and saves the plan there."""
    shutil.copy(FIELD, tmp_path)
    (tmp_path / "peer").write_text("198.19.0.1")

    def replay(*words):
        outcome = call("replay", "--yes", "--runs", "2", "--json", "json", "--save-plan", "plan",
                       *words, cwd=tmp_path)
        assert (tmp_path / "json").exists(), outcome.err
        outcome.result = json.loads((tmp_path / "json").read_text())
        assert (outcome.status == 1) == (outcome.result["replay"] == "reproduced"), outcome.err
        return outcome
    return replay


@pytest.mark.slow
@pytest.mark.parametrize("case, line", [
    ("too-long", "set host1.address=198.19.0.1"),
    ("daemon", "profile rxe"),
    ("early-dereg", "choice host2.t1.before.ibv_post_send.1="),
    ("deadline", "choice host1.t1.before.ibv_post_send.1="),
    ("lost-wakeup", "choice host1.t1.before.ibv_req_notify_cq.1="),
    ("killed", "fault kill host=1"),
])
def test_the_plan_fails_before_the_fix_and_passes_after_it(replay, tmp_path, case, line):
    outcome = replay(*traces(case))
    assert outcome.result["replay"] == "reproduced" and "rdmasim: reproduced: " in outcome.err
    assert f"\n{line}" in (tmp_path / "plan").read_text()
    assert [call("run", "--plan", tmp_path / "plan", "--", *commands(case, form)).status
            for form in ("buggy", "fixed")] == [1, 0]


@pytest.mark.slow
def test_an_error_that_only_a_rule_gives_is_imitated(replay, tmp_path):
    outcome = replay(*traces("offset"), "--", *commands("offset"))
    assert (outcome.status, outcome.result["replay"]) == (2, "imitated")
    assert "came back" not in outcome.err and "was imitated" in (tmp_path / "plan").read_text()


@pytest.mark.slow
def test_a_crash_is_not_taken_for_lost_packets(replay):
    assert replay(*traces("assertion"), "--", *commands("assertion")).status == 2


@pytest.mark.slow
def test_another_failure_is_not_the_recorded_one(replay):
    outcome = replay(*traces("deadline"), "--", *commands("too-long"))
    assert outcome.result["replay"] == "not-reproduced" and outcome.result["verdict"] == "fail"
    # rdma_cm's access flags differ earlier, but the program has no say in those.
    assert "ibv_post_send" in outcome.err.split("\n- ")[1].splitlines()[0]


@pytest.mark.parametrize("chosen, client_first", [(slice(0, 2), False), (slice(2, None, -1), True),
                                                  (slice(0, 1), False), (slice(1, 2), True)])
def test_traces_go_with_commands_in_any_order(replay, chosen, client_first):
    server, client = [FIELD, "too-long", "buggy"], [FIELD, "too-long", "buggy", "host1"]
    words = [*client, ":::", *server] if client_first else [*server, ":::", *client]
    assert replay(*traces("too-long")[chosen], "--", *words).result["replay"] == "reproduced"


@pytest.mark.sanitized
def test_a_missing_peer_is_asked_for(replay):
    outcome = replay(traces("too-long")[0])
    assert outcome.status == 2 and "Ask the reporter for its program" in outcome.err


def test_check_names_the_call_that_never_returned():
    checked = call("check", "--json", "-", *traces("lost-wakeup"))
    assert "never returned from ibv_get_cq_event" in checked.err
    assert "no failure" not in checked.err and not json.loads(checked.out)["complete"]


def test_a_host_can_have_a_recorded_address_and_granted_sizes(tmp_path):
    passes(RPING.replace("host1", "10.1.2.3"),
           f"--trace {tmp_path}/t --set host1.address=10.1.2.3 "
           "--set granted_qps=100:1:4:4:60 --set granted_cqs=32:63")
    made = {event["kind"]: event["fields"] for event in events(tmp_path / "t")}
    assert [made["ibv_create_qp"][name] for name in ("max_send_wr", "max_recv_wr", "max_inline")] \
        == [100, 2, 60] and made["ibv_create_cq"]["cqe"] == 63


def test_diff_passes_over_what_the_device_decides(tmp_path):
    for profile in ("rxe", "ib"):
        run(RPING, f"--profile {profile} --trace {tmp_path}/{profile}")
    assert "Each thread did the same" in call("diff", tmp_path / "rxe", tmp_path / "ib").out

"""
Replays of real recordings. recordings/record.sh has made those of programs/mishaps.c on Soft-RoCE.
Those that are named after a scenario are of its buggy form, which failed there by chance.
"""

import json
import re
import shlex
import shutil

import pytest

from harness import BUILD, ROOT, RPING, call, events, passes, run
from recording import mock_card, start, with_preload

MISHAPS = BUILD / "programs/mishaps"


def traces(name):
    """In the shell's order, which puts the client first."""
    return sorted((ROOT / "pytests/recordings").glob(f"{name}-[cs]*.trace"))


def commands(case, form="buggy"):
    return [MISHAPS, case, form, ":::", MISHAPS, case, form, "host1"]


@pytest.fixture
def replay(tmp_path):
    """Replays in a folder that has the program and its input, and saves the plan there."""
    shutil.copy(MISHAPS, tmp_path)
    (tmp_path / "peer").write_text("198.19.0.1")
    (tmp_path / "slots").write_text("64\n1024\n4090\n")

    def replay(*words, runs=1):
        outcome = call("replay", "--yes", "--runs", str(runs), "--json", "json",
                       "--save-plan", "plan", *words, cwd=tmp_path)
        assert (tmp_path / "json").exists(), outcome.err
        outcome.result = json.loads((tmp_path / "json").read_text())
        outcome.how, outcome.plan = outcome.result["replay"], (tmp_path / "plan").read_text()
        assert outcome.how != "reproduced" or outcome.status == 1, outcome.err
        return outcome
    return replay


def status_under_plan(folder, old, new):
    """Runs the commands that the plan's comments give, with one word changed."""
    line = " ::: ".join(re.findall(r"# host\d ran: (.*)", (folder / "plan").read_text()))
    return call("run", "--plan", "plan", "--", *shlex.split(line.replace(old, new)),
                cwd=folder).status


def assert_regression_test(folder, outcome, line):
    assert outcome.how == "reproduced" and "rdmasim: reproduced: " in outcome.err
    assert re.search(f"^{line}", outcome.plan, re.MULTILINE), outcome.plan
    assert [status_under_plan(folder, "buggy", form) for form in ("buggy", "fixed")] == [1, 0]


@pytest.mark.parametrize("name, line", [
    ("too-long", "set host1.address=.*198.19.0.1"), ("growing", "profile rxe"),
    ("second-client", "# host3 ran"), ("offset", "#.*REM_ACCESS_ERR"), ("daemon", "#.*host1"),
    ("worker", "#.*host1"), ("size", "# host2 ran: env BYTES=300"), ("peer-file", "#.*@peer"),
    ("peer-variable", "#.*PEER=198.19.0.1"), ("shared-memory", "profile rxe"),
    ("second-device", "set host1.device2.port1.address=.*198.19.0.3"),
    *[pytest.param(*each, marks=pytest.mark.slow) for each in [
        ("early-dereg", "choice host2.t1.before.ibv_post_send.1="),
        ("deadline", "choice host1.t1.before.ibv_post_send.1="),
        ("flight", "choice host1.t1.before.ibv_post_send."),
        ("lost-wakeup", "choice host1.t1.before.ibv_req_notify_cq.1="),
        ("assertion", "choice host2.t.*ibv_post_send"),
        ("late-receive", "choice host1.t"),
        ("killed", "fault kill host=1")]]])
def test_the_plan_fails_before_the_fix_and_passes_after_it(replay, tmp_path, name, line):
    assert_regression_test(tmp_path, replay(*traces(name)), line)


@pytest.mark.slow
@pytest.mark.parametrize("name, server, line", [
    ("tgt-early-command", "host1", "choice host1.qp1.sent.1="),
    ("gloo-closed-pair", "127.0.0.1", "same-host host2=host1\n(.*\n)*choice host1.t")])
def test_the_recorded_order_is_followed(replay, tmp_path, name, server, line):
    """The first needs a late completion. The second crashed on a QP that it had destroyed."""
    program = BUILD / "scenarios" / name / "program"
    outcome = replay(*traces(name), "--", program, "buggy", "-", ":::", program, "buggy", server)
    assert_regression_test(tmp_path, outcome, line)


@pytest.mark.slow
def test_one_side_shows_that_its_peer_was_late(replay, tmp_path):
    outcome = replay(traces("deadline")[0], "--", *commands("deadline"))
    assert_regression_test(tmp_path, outcome, "choice host1.t1.")


@pytest.mark.slow
def test_a_kill_that_ended_a_hang_does_not_fail_a_program_that_goes_on(replay, tmp_path):
    outcome = replay(*traces("stuck"))
    assert outcome.how == "reproduced" and "fault kill host=1" in outcome.plan
    assert status_under_plan(tmp_path, "growing", "killed") == 0


@pytest.mark.slow
def test_an_error_that_only_a_rule_gives_is_imitated(replay, tmp_path):
    (tmp_path / "slots").write_text("64\n1024\n0\n")
    outcome = replay(*traces("offset"))
    assert (outcome.status, outcome.how) == (2, "imitated")
    assert "came back" not in outcome.err and "was imitated" in outcome.plan


@pytest.mark.slow
@pytest.mark.parametrize("case", ["too-long", "lost-wakeup"])
def test_a_fixed_program_is_not_reproduced(replay, case):
    outcome = replay(*traces(case), "--", *commands(case, "fixed"))
    assert outcome.how != "reproduced" and outcome.status != 1


@pytest.mark.slow
def test_another_failure_is_not_the_recorded_one(replay):
    outcome = replay(*traces("deadline"), "--", *commands("too-long"))
    assert outcome.how == "not-reproduced" and outcome.result["verdict"] == "fail"
    # rdma_cm's access flags differ earlier, but the program has no say in those.
    assert "ibv_post_send" in outcome.err.split("\n- ")[1].splitlines()[0]


@pytest.mark.parametrize("ending", ["exit", "abort"])
def test_the_same_ending_from_another_site_is_not_reproduced(replay, tmp_path, ending):
    """The replayed program is the recorded one as if built again: only its build ID differs."""
    recorded, rebuilt = BUILD / "programs/two_sites", tmp_path / "two_sites"
    start([recorded, ending, "first"], with_preload(mock_card(tmp_path), TRACE="t"), tmp_path)
    code = bytearray(recorded.read_bytes())
    code[code.index(b"\x14\0\0\0\3\0\0\0GNU\0") + 12] ^= 1
    rebuilt.write_bytes(code)
    rebuilt.chmod(0o755)
    other, same = [replay("t", "--", rebuilt, ending, site) for site in ("second", "first")]
    assert other.how == "not-reproduced" and "ended at another site" in other.err
    assert same.how == "reproduced" and "\nprofile connectx\n" in same.plan


@pytest.mark.parametrize("chosen, client_first", [(slice(0, 2), False), (slice(2, None, -1), True),
                                                  (slice(0, 1), False), (slice(1, 2), True)])
def test_traces_go_with_commands_in_any_order(replay, chosen, client_first):
    server, client = [MISHAPS, "too-long", "buggy"], [MISHAPS, "too-long", "buggy", "host1"]
    words = [*client, ":::", *server] if client_first else [*server, ":::", *client]
    assert replay(*traces("too-long")[chosen], "--", *words).how == "reproduced"


@pytest.mark.parametrize("value, words", [
    ("host1=host2", "can only move to an earlier host"), ("host3=host1", "host3, which has no"),
    ("host2=host1 --restart host1=1s", "does not go with --same-host")])
def test_same_host_refuses_what_it_cannot_do(value, words):
    refused = call("run", "--same-host", *value.split(), "--", *RPING.split())
    assert refused.status == 2 and words in refused.err


@pytest.mark.sanitized
def test_a_missing_peer_is_asked_for(replay):
    outcome = replay(traces("too-long")[0])
    assert outcome.status == 2 and "Ask the reporter for its program" in outcome.err


def test_a_trace_with_no_clock_does_not_move_the_others(tmp_path):
    """A process that opens no device records no clock."""
    for name, *words in ("a", "exit", "first"), ("b",):
        start([BUILD / "programs/two_sites", *words], with_preload(mock_card(tmp_path), TRACE=name),
              tmp_path)
    merged = [json.loads(line) for line in
              call("show", "--json", tmp_path / "a", tmp_path / "b").out.splitlines()]
    assert [event["host"] for event in merged if event["kind"] == "clock"] == ["host1"]
    assert {event["host"] for event in merged} == {"host1", "host2"}
    assert merged[-1]["time_ns"] < 3600e9


def test_the_scrubbed_steps_of_a_cluster_test_replay(tmp_path):
    (tmp_path / "private").mkdir()
    shutil.copy(MISHAPS, tmp_path / "private")
    steps = [{"step": "start", "host": host, "cwd": str(tmp_path / "private"),
              "command": [str(tmp_path / "private/mishaps"), "too-long", "buggy", *server]}
             for host, server in ((1, []), (2, ["host1"]))]
    (tmp_path / "steps").write_text("".join(json.dumps(step) + "\n" for step in steps))
    call("run", "--hosts", "2", "--steps", "steps", "--trace", "t", cwd=tmp_path)
    call("scrub", "t", "--out", "out", cwd=tmp_path)
    replayed = call("replay", "--yes", "out/t", cwd=tmp_path)
    assert replayed.status == 1 and "receive-too-small" in replayed.err


def test_check_finds_a_lost_wakeup_from_the_trace_of_the_sender():
    checked = call("check", *traces("lost-wakeup"))
    assert checked.status == 1 and "error: missed-completion" in checked.err


def test_check_names_the_call_that_never_returned():
    checked = call("check", "--json", "-", traces("lost-wakeup")[1])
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

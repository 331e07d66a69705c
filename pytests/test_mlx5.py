"""The preload over the real mlx5 provider, on a mock of its kernel driver."""

import collections
import shlex

import pytest

from harness import call
from recording import MOCK, checked, events, mock_card, start, with_preload

WHOLE = "aabbccdd"
CALLS = ["", "wr", "wr ex-cq", "dv-open dv-qp dv-cq", "wr stamps", "iova", "rereg"]


@pytest.fixture
def traffic(tmp_path):
    def run(words, more=(), **variables):
        environment = with_preload({**mock_card(tmp_path), **dict(more)}, **variables)
        outcome = start([MOCK / "traffic", *words.split()], environment, tmp_path)
        assert outcome.status == 0, outcome.out + outcome.err
        return outcome
    return run


@pytest.fixture
def trace(tmp_path):
    return tmp_path / "trace"


def completions(outcome):
    return [tuple(map(int, line.split()[1:])) for line in outcome.out.splitlines()
            if line.startswith("wc ")]


def sends(outcome):
    return [each for each in completions(outcome) if each[0] < 10]


def of_kind(trace, kind):
    return [event for event in events(trace) if event["kind"] == kind]


@pytest.mark.parametrize("words", [
    *CALLS, "write", "wr read", "wr inline", "wr small", "wr write reset", "write reset", "dv-open",
    "dmabuf write", "gpu write", "import"])
def test_recording_changes_nothing_and_misses_nothing(traffic, trace, words):
    def stable(outcome):
        facts = {key: value for key, value in outcome.facts.items() if "stamp" not in key}
        return sorted(completions(outcome)), facts, outcome.err

    recorded = traffic(words, TRACE=trace)
    assert stable(recorded) == stable(traffic(words))
    assert sends(recorded) == [(1, 0), (2, 0), (3, 0), (4, 0)]
    posts, polls = of_kind(trace, "ibv_post_send"), of_kind(trace, "ibv_poll_cq")
    assert len(posts) == 4 + ("reset" in words) and len(polls) == len(completions(recorded))
    assert {poll["qpn"] for poll in polls} <= {qp["qpn"] for qp in of_kind(trace, "ibv_create_qp")}
    assert "no failure in" in checked(trace).err


def test_the_sizes_that_were_asked_for_and_granted(traffic, trace):
    traffic("", TRACE=trace)
    asked, granted = of_kind(trace, "qp_asked")[0], of_kind(trace, "ibv_create_qp")[0]
    assert (asked["max_recv_wr"], granted["max_recv_wr"]) == (10, 16)
    assert granted["max_inline"] > asked["max_inline"] == 48


@pytest.mark.parametrize("words", CALLS)
@pytest.mark.parametrize("rule, statuses, data", [
    ("drop-completion op=send", [(1, 0), (3, 0), (4, 0)], WHOLE),
    ("duplicate-completion op=send", [(1, 0), (2, 0), (2, 0), (3, 0), (4, 0)], WHOLE),
    ("delay-completion op=send for=5ms", None, WHOLE),
    ("error-completion op=send status=IBV_WC_REM_OP_ERR", [(1, 0), (2, 11), (3, 5), (4, 5)], None),
    ("timeout op=send", [(1, 0), (2, 12), (3, 5), (4, 5)], None),
    ("rnr-timeout", [(1, 0), (2, 13), (3, 5), (4, 5)], None),
    ("corrupt-buffer op=send", None, "aa!bccdd"),
    ("corrupt-buffer op=recv", None, "aa!bccdd"),
    ("stale-buffer op=recv", None, "aa..ccdd"),
    ("torn-buffer op=recv", None, "aab.ccdd"),
    ("fail-call call=ibv_post_send errno=ENOMEM", None, WHOLE),
])
def test_every_fault(traffic, words, rule, statuses, data):
    outcome = traffic(words, FAULT=f"{rule} when=2")
    assert outcome.err == f"rdmasim: injected: {rule} when=2\n"
    assert sends(outcome) == (statuses or [(1, 0), (2, 0), (3, 0), (4, 0)])
    assert outcome.facts["data"] == (data or outcome.facts["data"][:2] + "......")
    assert outcome.facts.get("refused2") == ("12" if "fail-call" in rule else None)


@pytest.mark.parametrize("words, rule, data", [
    ("write iova", "stale-buffer op=write", "aa..ccdd"),
    ("wr write inline", "torn-buffer op=write", "aab.ccdd"),
    ("wr read iova", "corrupt-buffer op=read", "aa!bccdd"),
    ("small", "corrupt-buffer op=recv", "a.!.c.d."),
])
def test_buffer_faults_on_other_operations(traffic, words, rule, data):
    assert traffic(words, FAULT=f"{rule} when=2").facts["data"] == data


def test_a_lost_notification_and_a_failed_poll(traffic):
    assert "injected: lost-notification" in traffic("arm", FAULT="lost-notification").err
    rule = "fail-call call=ibv_poll_cq errno=EIO when=1"
    assert traffic("stamps", FAULT=rule).facts["poll"] == "5"


@pytest.mark.parametrize("words", ["", "small"])
def test_a_receive_fails_even_if_its_data_comes_in_the_cqe(traffic, words):
    outcome = traffic(words, FAULT="error-completion op=recv when=2 status=IBV_WC_LOC_LEN_ERR")
    assert (12, 1) in completions(outcome) and outcome.facts["data"][2:4] == ".."


def test_each_completion_keeps_its_own_timestamp(traffic):
    facts = traffic("write stamps", FAULT="delay-completion when=1 op=write for=20ms").facts
    assert [facts[f"stamp{id}"] for id in (1, 2, 3, 4)] == ["1000", "1001", "1002", "1003"]


@pytest.mark.parametrize("words", ["", "wr ex-cq", "two-cqs"])
def test_an_injected_error_comes_before_its_flushes(traffic, trace, words):
    late = {"MOCK_FLUSH_FIRST": "1"}
    assert completions(traffic(f"write bad-rkey {words}", late))[0] == (99, 5)
    outcome = traffic(f"write {words}", late, FAULT="timeout when=2", TRACE=trace)
    if words != "two-cqs":
        assert completions(outcome)[:2] == [(1, 0), (2, 12)]
    kinds = [event["kind"] for event in events(trace)
             if event["kind"] == "fault" or "FLUSH" in str(event.get("status"))]
    assert kinds == ["fault"] + 3 * ["ibv_poll_cq"]


@pytest.mark.parametrize("words, rule, what", [
    ("init-obj", "", "after mlx5dv_init_obj"),
    ("dv-builders", "", "built by mlx5dv_wr_* calls"),
    ("dv-builders", "timeout optional", "in time to inject faults"),
    ("dmabuf write", "corrupt-buffer optional op=write", "the CPU cannot reach it"),
    ("gpu read", "stale-buffer optional op=read", "the CPU cannot reach it"),
])
def test_what_cannot_be_seen_is_said(traffic, trace, words, rule, what):
    outcome = traffic(words, TRACE=trace, FAULT=rule)
    assert outcome.err.count(what) == 1 and sends(outcome) == [(1, 0), (2, 0), (3, 0), (4, 0)]
    assert len(of_kind(trace, "ibv_post_send")) == 4
    report = checked(trace)
    assert what in report.message("unseen") and "no failure" not in report.err


@pytest.mark.parametrize("words", ["ex-cq", "dmabuf", "rereg", "import"])
def test_check_knows_the_qp_and_the_keys(traffic, trace, words):
    traffic(f"write bad-rkey {words}", TRACE=trace)
    report = checked(trace)
    assert report.verdict == "fail" and "REM_ACCESS_ERR" in report.err
    traffic(f"write {words}", TRACE=trace, FAULT="timeout when=2")
    assert {finding["kind"] for finding in checked(trace).result["findings"]} <= {
        "injected-fault", "leak"}


@pytest.mark.slow
@pytest.mark.parametrize("program", ["ib_write_bw", "ib_send_lat", "ib_read_bw"])
def test_perftest_behaves_as_unrecorded(tmp_path, program):
    def table(**variables):
        settings = with_preload(mock_card(tmp_path), **variables)
        line = shlex.join(["timeout", "100", "env", *map("=".join, settings.items()), program,
                           "-F", "-n", "20", "-s", "256"])
        outcome = call("-rn", "sh", "-c", f"""
            ip link set lo up; {line} >/dev/null &
            for try in $(seq 1000); do ss -ltnH | grep -q . && break; sleep 0.05; done
            {line} 127.0.0.1 && wait $!""", command=["unshare"])
        assert outcome.status == 0, outcome.out + outcome.err
        rows = [line.split() for line in outcome.out.splitlines()]
        return [row[:2] for row in rows if row[:1] == ["256"] or row[:1] == ["ibv_wr*"]]

    assert table(TRACE=tmp_path / "%p.trace") == table() != []
    traces = list(tmp_path.glob("*.trace"))
    kinds = collections.Counter(event["kind"] for trace in traces for event in events(trace))
    assert kinds["ibv_post_send"] == (40 if program == "ib_send_lat" else 20)
    assert "no failure in" in checked(*traces).err

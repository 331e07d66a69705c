"""Findings: each kind fires at the right line, and stays silent on a near miss."""

import json
import re

import pytest

from backends import preload
from harness import (BUILD, PINGPONG, RDMASIM, ROOT, RPING, SYSTEM, both, call, passes, run,
                     with_result)

MISTAKES = BUILD / "programs/mistakes"

OPTIONS = {
    "congestion": "--set devices=2 --set device1.speed=1Gb/s --set queue=16K",
    "device_limit__count": "--set max_pd=5",
    "event_never_comes": "--set last_wqe_event=off",
    "hop_limit": "--set devices=2",
    "injected_fault": "--fault 'timeout size=64 optional'",
    "iwarp_manual_connect": "--profile iwarp",
    "memlock_limit": "--set memlock=64K",
    "mishandled_fault": "--fault 'timeout op=send when=1'",
    "mishandled_fault__crash": "--fault 'timeout op=send when=1'",
    "no_answer": "--set delay=100us",
    "no_route": "--set devices=2 --set routed=off",
    "page_fault__slow": "--choice host1.qp2.page.1=1ms",
    "partition_mismatch": "--set pkeys=0x7fff,0xffff",
    "port_not_active": "--set devices=2 --set device1.state=down",
    "relaxed_order": "--choice host1.qp2.place.1=50us",
    "send_queue_only_fills__lenient": "--profile rxe",
    "stale_message": "--fault 'packet-reorder when=1 by=5ms'",
    "timeout": "--time-limit 10s",
    "wrong_address": "--profile ib",
}


def marked_lines():
    """For each case, the location of its line that is marked `here`."""
    locations = {}
    for source in sorted((ROOT / "pytests/mistakes").glob("*.c")):
        for number, line in enumerate(source.read_text().splitlines(), 1):
            if match := re.match(r"MISTAKE\((\w+)\)", line):
                case = match[1]
            elif "/* here */" in line:
                locations[case] = f"{source.name}:{number}"
    return locations


LOCATIONS = marked_lines()


def kind_of(case):
    return case.split("__")[0].replace("_", "-")


def findings(case, form, options=""):
    outcome = run(f"{MISTAKES} {case} {form}", f"{OPTIONS.get(case, '')} {options}")
    return [f for f in outcome.result["findings"] if f["kind"] == kind_of(case)], outcome


def frames(finding):
    return [frame.split()[-1] for mark in finding["history"] for frame in mark["stack"]]


@pytest.mark.sanitized
@pytest.mark.parametrize("case", LOCATIONS)
def test_a_mistake_is_found_at_its_line(case):
    found, outcome = findings(case, "wrong")
    assert any(LOCATIONS[case] in frames(finding) for finding in found), outcome.err


@pytest.mark.parametrize("case", LOCATIONS)
def test_a_near_miss_is_silent(case):
    found, outcome = findings(case, "right")
    assert not found and outcome.verdict == "pass", outcome.err


def kinds():
    return {row.split()[0]: row.split()[1] for row in call("run", "--list-checks").out.splitlines()}


def test_every_kind_has_a_case_and_a_row_in_the_manual():
    manual = (ROOT / "docs/checks.md").read_text()
    elsewhere = {"dma-race", "connectx-refuses", "unfired-rule", "stray-write", "sanitizer-report",
                 "failed-step", "unseen"}
    assert {kind_of(case) for case in LOCATIONS} | elsewhere == set(kinds())
    assert not [kind for kind, severity in kinds().items()
                if f"| `{kind}` | {severity} |" not in manual]


def test_unfired_rule():
    assert "nothing matched" in run("true", "--fault timeout").message("unfired-rule")
    assert not passes("true", "--fault 'timeout optional'").result["findings"]


def test_stray_write():
    outcome = run(f"{SYSTEM} scribble")
    assert outcome.verdict == "crash" and outcome.message("stray-write")


@pytest.mark.parametrize("case, words", [
    ("missing_attribute", "INIT to RTR on qp 1 (0x211), of type RC, attr_mask lacks "
                          "IBV_QP_MIN_RNR_TIMER"),
    ("memlock_limit", "(RLIMIT_MEMLOCK) is 65536 bytes"),
    ("path_mtu_too_large", "4096-byte packets were dropped"),
    ("wrong_key", "the same bytes, in the other order"),
    ("out_of_range", "run 1 byte past the end"),
    ("receiver_not_ready", "rnr_retry is 1, which allows 1 retry"),
    ("unreachable_gid", "GID index 3 (::ffff:198.18.0.1, IPv4 RoCE v2) can reach"),
])
def test_an_explanation_has_the_values(case, words):
    assert words in findings(case, "wrong")[1].message(kind_of(case))


def test_history_has_the_earlier_locations():
    (finding,), _ = findings("stale_key", "wrong")
    assert {"posted", "registered", "deregistered"} <= {mark["what"] for mark in finding["history"]}


def test_a_handled_failure_is_a_note_until_the_run_fails():
    (note,), outcome = findings("device_limit", "wrong")
    assert (note["severity"], outcome.verdict) == ("note", "pass") and "max_cqe" not in outcome.err
    assert "max_cqe" in findings("device_limit", "wrong", "--notes")[1].err
    failed = run(f"{MISTAKES} device_limit wrong ::: false")
    assert [f["kind"] for f in failed.result["findings"] if f["cause"]] == ["device-limit"]
    assert "error: device-limit" in failed.err


def test_one_report_for_a_cause_with_its_count():
    (finding,), _ = findings("post_after_error", "wrong")
    assert finding["count"] == 9


def test_effects_of_a_fault_are_the_faults():
    outcome = run(PINGPONG, "--fault 'timeout host=2 op=send when=5' --time-limit 5s")
    errors = [f for f in outcome.result["findings"] if f["severity"] == "error"]
    assert [f["kind"] for f in errors] == ["injected-fault"]
    assert "IBV_WC_RETRY_EXC_ERR" in errors[0]["message"]


@pytest.mark.sanitized
def test_suppressions(tmp_path):
    command = f"{MISTAKES} use_after_destroy__region wrong"
    (tmp_path / "list").write_bytes(b"\xef\xbb\xbf# known\r\n\r\nUSE-AFTER-DESTROY:misuse.c\r\n")
    assert run(command, "--suppress use-after-destroy:elsewhere.c").verdict == "fail"
    assert "1 finding was suppressed" in passes(command, f"--suppressions {tmp_path}/list").err
    passes(command, "--checks off")


@pytest.mark.sanitized
@pytest.mark.parametrize("case", ["stale_key", "early_read", "missed_completion"])
def test_check_gives_the_findings_of_the_run(case, tmp_path):
    _, outcome = findings(case, "wrong", f"--trace {tmp_path}/t")
    checked = with_result("check", f"{tmp_path}/t")
    assert checked.result["findings"] == outcome.result["findings"]


@pytest.mark.parametrize("case", ["missing_attribute", "missing_grh", "stale_key", "out_of_range",
                                  "receive_too_small", "receiver_not_ready", "object_busy"])
def test_check_explains_a_trace_of_a_real_device(case, backend):
    for form in ("wrong", "right"):
        outcome = backend.shell(f"{preload(TRACE='t')} {MISTAKES} {case} {form}; "
                                f"{RDMASIM[0]} check --json - t")
        found = [f for f in json.loads(outcome.out)["findings"] if f["kind"] == kind_of(case)]
        assert any(LOCATIONS[case] in frames(f) for f in found) if form == "wrong" else not found


@pytest.mark.slow
@pytest.mark.parametrize("commands", [
    RPING, both("ibv_rc_pingpong -g 1 -c -n 30"), both("ibv_srq_pingpong -g 1 -e -n 30"),
    both("ibv_rc_pingpong -g 1 -c -e -n 30"),
    both("ibv_ud_pingpong -g 1 -s 512 -n 30"), "ucmatose ::: ucmatose -s host1",
    "rdma_server ::: rdma_client -s host1", both("ib_write_bw -n 20"), both("ib_send_lat -n 20"),
])
def test_debians_programs_draw_no_error(commands, tmp_path):
    outcome = call("explore", "--runs", "51", "--out", tmp_path, "--", *commands.split())
    assert outcome.status == 0 and "0 of 51 runs failed" in outcome.err, outcome.err


def test_rping_closes_its_channel_under_its_reader():
    outcome = run("rping -s -C 3 ::: rping -c -a host1 -C 3",
                  "--choice host2.t2.before.rdma_get_cm_event.5=2ms "
                  "--choice host2.t1.after.rdma_destroy_event_channel.1=50ms")
    assert outcome.verdict == "fail" and "event channel" in outcome.message("use-after-destroy")

"""Rules of the transport and of rdma_cm that come from Linux's source and from rdma-unit-test."""

from errno import EACCES, EBUSY, EINVAL, ENETUNREACH, ENODEV, ENOMEM, EOPNOTSUPP, EPERM

import pytest

from harness import BUILD, passes, run

CARD = BUILD / "programs/card"
LOC_PROT, FLUSH, BIND, LOC_ACCESS, REM_ACCESS = 4, 5, 6, 8, 10
EVERY_PROFILE = pytest.mark.parametrize("profile", ["roce", "connectx", "rxe"])


def answers(case, profile="roce", options=""):
    facts = passes(f"{CARD} {case}", f"--profile {profile} {options}").facts
    return {key: int(value) for key, value in facts.items()}


@EVERY_PROFILE
def test_the_lkey_of_a_read_or_an_atomic_is_checked_with_the_response(profile):
    assert answers("bad_lkey", profile) == {
        "atomic": LOC_PROT, "word": 1, "read": LOC_PROT, "both": REM_ACCESS}


@pytest.mark.parametrize("profile, length, status", [
    ("roce", 8, LOC_ACCESS), ("connectx", 1024, LOC_ACCESS), ("rxe", 8, REM_ACCESS),
    ("roce", 1025, FLUSH)])
def test_a_bad_rkey_fails_the_receive_that_the_packet_took(profile, length, status):
    assert answers(f"write_with_immediate {length}", profile) == {
        "sender": REM_ACCESS, "receiver": status}


def test_the_cause_of_that_is_the_key():
    outcome = run(f"{CARD} write_with_immediate 8 fail")
    assert [f["kind"] for f in outcome.result["findings"] if f["severity"] == "error"] == [
        "wrong-key"]


@pytest.mark.parametrize("profile", ["roce", "connectx"])
def test_an_srq_slot_is_free_once_its_cqe_is_polled_or_discarded(profile):
    assert answers("srq_slots", profile) == {"unpolled": ENOMEM, "polled": 0, "discarded": 0}


def test_a_window_belongs_to_the_qp_that_bound_it():
    for profile in ("roce", "connectx"):
        assert answers("windows", profile) == {"dereg": EBUSY, "invalidate": BIND}
    assert answers("windows destroy", "rxe") == {"dereg": EINVAL, "destroy": EBUSY, "invalidate": 0}


def test_rxe_takes_the_buffer_of_a_read_for_inline_data():
    assert answers("beyond_the_card", "rxe", "--checks off")["inline read"] == LOC_PROT


@EVERY_PROFILE
def test_what_the_kernel_refuses(profile):
    assert answers("kernel_checks", profile) == {
        "qkey": EPERM, "alternate path": EINVAL, "huge": EOPNOTSUPP if profile == "rxe" else 0}


@EVERY_PROFILE
def test_cm_addresses(profile):
    assert answers("addresses", profile) == {
        "loopback route": 0 if profile == "roce" else ENODEV, "loopback listener": 1,
        "second listen": EINVAL, "low port": EACCES, "no scope": EINVAL, "no route": ENETUNREACH,
        "late reuse": 0}


def test_the_findings_say_what_to_change():
    strict, card = passes(f"{CARD} addresses"), passes(f"{CARD} addresses", "--profile connectx")
    assert "no route to 127.0.0.1" in strict.message("connectx-refuses")
    assert "no route to 127.0.0.1" in card.message("cm-address")
    assert "privileged=on" in strict.message("failed-call")


def test_privileges_allow_a_low_port_and_a_controlled_qkey():
    assert answers("addresses", options="--set privileged=on")["low port"] == 0
    assert answers("kernel_checks", options="--set privileged=on")["qkey"] == 0


@pytest.mark.parametrize("case", ["stale_request", "stale_reply"])
def test_a_live_qp_number_makes_a_connection_stale(case):
    outcome = passes(f"{CARD} {case}")
    assert (outcome.facts["second"], outcome.facts["first ended"]) == ("10", "1")
    assert outcome.facts.get("third heard") == ("1" if case == "stale_request" else None)
    assert "stale" in outcome.message("connect-failed")

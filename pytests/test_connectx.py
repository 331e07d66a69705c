"""The connectx profile against the real libmlx5 and public measurements, and roce's warnings."""

import errno

import pytest

from harness import BUILD, passes
from recording import mock_card, start

CARD, PROVIDER = BUILD / "programs/card", BUILD / "programs/provider"
CONNECTX = "--profile connectx"


def numbers(outcome):
    return {key: int(value) for key, value in outcome.facts.items()}


def test_sizes_errnos_and_cqe_fields_are_those_of_libmlx5(tmp_path):
    real = start([PROVIDER], mock_card(tmp_path), tmp_path)
    assert real.status == 0, real.err
    simulated = passes(str(PROVIDER), f"{CONNECTX} --set link_layer=infiniband --checks off")
    assert simulated.facts == real.facts
    answers = list(real.facts.values())
    assert min(answers.count("EINVAL"), sum(len(each.split()) == 5 for each in answers)) > 100


@pytest.mark.parametrize("timeout, retries, measured_ms", [
    (14, 7, 3662), (8, 7, 3662), (16, 7, 3662), (17, 7, 7152), (18, 7, 14668), (20, 7, 59766),
    (14, 1, 441), (14, 3, 1514), (14, 0, 2051)])
def test_it_gives_up_when_the_card_does(timeout, retries, measured_ms):
    facts = numbers(passes(f"{CARD} silence {timeout} {retries}", f"{CONNECTX} --time-limit 100s"))
    assert facts["status"] == 12 and abs(facts["ms"] - measured_ms) <= 2


@pytest.mark.parametrize("options", ["", f"{CONNECTX} --set adaptive_retries=off"])
def test_without_adaptive_retries_the_timeout_is_the_specifications(options):
    assert abs(numbers(passes(f"{CARD} silence 14 7", options))["ms"] - 537) <= 1


def test_sysfs_and_the_counters_are_mlx5s():
    counters = "local_ack_timeout_err roce_adp_retrans req_cqe_error req_transport_retries_exceeded"
    script = (f"{CARD} silence 14 7 >/dev/null; cd /sys/class/infiniband/mlx5_0;"
              "cat hca_type fw_ver device/vendor device/device; cd ports/1/hw_counters;"
              f"cat {counters}; test ! -e sent_pkts")
    assert passes(f"sh -c '{script}'", CONNECTX).out.split() == [
        "MT4119", "16.32.1010", "0x15b3", "0x1017", "6", "6", "1", "1"]


def test_only_connectx_says_that_it_is_the_card():
    card, strict = (" ".join(passes("ibv_devinfo -v", options).out.split())
                    for options in (CONNECTX, ""))
    for line in ("vendor_part_id: 4119", "fw_ver: 16.32.1010", "max_srq_sge: 31"):
        assert line in card and line not in strict
    assert "SRQ_RESIZE" in strict and "SRQ_RESIZE" not in card


def test_what_the_card_refuses_and_why():
    outcome = passes(f"{CARD} beyond_the_card", CONNECTX)
    assert numbers(outcome) == {
        "deep": errno.EINVAL, "resize": errno.EINVAL, "sqd": errno.EINVAL,
        "atomic write": -errno.EINVAL, "inline read": 2, "drain": -errno.ENOMEM}
    assert "8193, and a ConnectX allows 8192" in outcome.message("device-limit")
    assert "SQD" in outcome.message("bad-transition")
    assert "never reached RTS" in outcome.message("qp-not-ready")
    assert not outcome.message("connectx-refuses")


def test_roce_accepts_it_with_a_warning():
    outcome = passes(f"{CARD} beyond_the_card")
    assert numbers(outcome) == {
        "deep": 0, "resize": 0, "sqd": 0, "atomic write": 0, "inline read": 0, "drain": 5}
    warnings = [f for f in outcome.result["findings"] if f["kind"] == "connectx-refuses"]
    assert [f["severity"] for f in warnings] == ["warning"] * 6
    for words in ("allows 8192", "size of an SRQ", "SQD", "ATOMIC_WRITE", "IBV_SEND_INLINE",
                  "never reached RTS"):
        assert words in outcome.message("connectx-refuses")


def test_the_card_is_lenient_where_roce_is_strict():
    assert passes(f"{CARD} lenient", CONNECTX).facts == {
        "one key": "1", "depths": "1 8", "late arming": "1", "syndrome": str(0xf5)}
    assert passes(f"{CARD} lenient").facts == {
        "one key": "0", "depths": "0 5", "late arming": "0", "syndrome": str(0xf9)}


@pytest.mark.parametrize("program", [
    "ib_write_bw -n 20", "ib_send_lat -n 20 -I 900", "ibv_ud_pingpong -g 3 -e -n 20",
    "ibv_srq_pingpong -g 3 -n 40"])
def test_debians_programs_run_on_it(program):
    outcome = passes(f"{program} ::: {program} host1", f"{CONNECTX} --seed 1")
    assert not outcome.message("unsupported")

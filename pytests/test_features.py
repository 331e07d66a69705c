"""The optional features of a device: ODP, dma-bufs, rereg, timestamps, domains, memory and ECE."""

import re

import pytest

from harness import BUILD, both, call, events, passes, python, repeats, run

PROGRAM = BUILD / "programs/features"
MISTAKES = BUILD / "programs/mistakes"
FEATURES = ["odp", "dmabuf", "rereg", "timestamps", "domains", "device-memory", "ece"]
TEXT = "from the host"


def facts(case, options=""):
    """What a correct use of a feature prints. It must draw no warning."""
    outcome = passes(f"{PROGRAM} {case}", options)
    assert not [f for f in outcome.result["findings"] if f["severity"] != "note"], outcome.err
    return outcome.facts


@pytest.mark.parametrize("options, offered, caps", [
    ("--profile roce", FEATURES, "3 156250 131072"),
    ("--profile connectx", FEATURES, "3 156250 131072"),
    ("--profile rxe", [], "0 0 0"),
    ("--set features=none", [], "0 0 0"),
    ("--set features=odp,ece", ["odp", "ece"], "1 0 0"),
])
def test_a_device_has_the_features_of_its_profile(options, offered, caps):
    assert facts("offers", options) == {
        "caps": caps, **{name: "ok" if name in offered else "EOPNOTSUPP" for name in FEATURES}}


def test_an_unknown_feature_is_refused():
    outcome = call("run", "--set", "features=xrc", "--", "true")
    assert outcome.status == 2 and "xrc" in outcome.err


@pytest.mark.sanitized
def test_an_on_demand_region_follows_its_addresses_and_locks_nothing(tmp_path):
    assert facts("paging", f"--set memlock=16K --trace {tmp_path}/trace") == {
        "after_remap": TEXT, "after_discard": TEXT, "prefetch": "ok", "prefetch_hole": "EFAULT",
        "prefetch_hole_later": "ok", "prefetch_outside": "EFAULT", "prefetch_pinned": "ENOENT",
        "prefetch_other_pd": "EPERM", "prefetch_read_only": "EPERM",
        "implicit_at_address": "EINVAL", "implicit_huge": "EINVAL"}
    assert sum(event["kind"] == "page_fault" for event in events(tmp_path / "trace")) == 3


def test_watching_buffers_changes_no_page_fault():
    outcomes = [passes(f"{PROGRAM} paged_message", option) for option in ("", "--watch none")]
    assert outcomes[0].facts == {"message": "paged"} and outcomes[0].digest == outcomes[1].digest


@pytest.mark.sanitized
def test_a_slow_page_fault_holds_up_the_sender_or_draws_rnr_naks(tmp_path):
    def completed_ns(options):
        outcome = passes(f"{PROGRAM} paged_message", f"{options} --trace {tmp_path}/trace")
        polls = [e["time_ns"] for e in events(tmp_path / "trace") if e["kind"] == "ibv_poll_cq"]
        return polls[0], outcome.message("rnr-wait")

    usual, _ = completed_ns("")
    outgoing, outgoing_note = completed_ns("--choice host1.qp1.page.1=900us")
    incoming, incoming_note = completed_ns("--choice host1.qp1.page.2=900us")
    assert 850_000 < outgoing - usual < 1_000_000 and not outgoing_note
    assert 850_000 < incoming - usual < 1_000_000 and "met a page fault" in incoming_note


@pytest.mark.sanitized
@pytest.mark.parametrize("options", ["", "--poison on"])
def test_a_dmabuf_that_the_cpu_cannot_touch(options):
    assert facts("dmabuf", options) == {
        "size": "8192 8192", "sync": "ok", "unsealed": "EINVAL", "no_memfd": "EBADFD",
        "unaligned": "EINVAL", "beyond_memfd": "EINVAL", "as_host_memory": "EFAULT",
        "closed_fd": "EBADF", "too_long": "EINVAL", "iova_in_page": "EINVAL", "on_demand": "EINVAL",
        "written": TEXT, "sent": TEXT, "rereg": "-1", "dereg": "ok", "alias": "1"}


def test_the_kernels_symbols_show_dmabufs_and_nothing_of_the_machine():
    assert repeats("cat /proc/kallsyms").out.split()[2:] == ["ib_umem_dmabuf_get", "[ib_uverbs]"]


@pytest.mark.sanitized
def test_a_dmabuf_of_several_pieces_can_be_mapped():
    assert facts("dmabuf_list") == {
        "mapped": TEXT, "second": "the host", "private": "EINVAL", "beyond": "EINVAL"}


@pytest.mark.sanitized
@pytest.mark.parametrize("profile, same_key", [("roce", "0"), ("connectx", "1")])
def test_rereg(profile, same_key):
    assert facts("rereg", f"--profile {profile}") == {
        "old_pd": "ok", "same_key": same_key, "unmapped": "-4", "unmapped_errno": "EFAULT",
        "stray_access": "-1", "bad_access": "EINVAL", "moved": TEXT, "now_paged": TEXT,
        "unknown_handle": "ENOENT"}


@pytest.mark.sanitized
@pytest.mark.parametrize("profile", ["roce", "connectx"])
def test_device_memory(profile):
    assert facts("device_memory", f"--profile {profile}") == {
        "second": "ENOMEM", "not_zero_based": "EINVAL", "too_long": "EINVAL", "unaligned": "EINVAL",
        "beyond": "EFAULT", "written": TEXT, "sent": "from the device", "busy": "EBUSY",
        "again": "ok"}


def test_a_timestamp_is_the_time_of_the_completion_and_not_of_the_poll():
    for number, pair in enumerate(facts("timestamps").values()):
        ticks, ns = map(int, pair.split())
        assert 0 < ns - number * 10_000_000 < 100_000 and abs(ticks * 6.4 - ns) < 1000
    assert number == 1


def test_domains():
    assert facts("domains") == {
        "cq_in_plain_pd": "EINVAL", "allocator_fails": "ENOMEM", "held": "4", "td_busy": "EBUSY",
        "domain_busy": "EBUSY", "held_at_end": "0", "pd_lives": "ok"}


def test_ece_is_negotiated_through_the_cm():
    assert facts("ece") == {"offered": "0x15b3 0x30000002", "other_vendor": "EINVAL",
                            "request": "0x15b3 0x30000001", "reply": "0x15b3 0x30000000"}


@pytest.mark.parametrize("command, kind, words", [
    (f"{MISTAKES} page_fault wrong", "page-fault", "had nothing mapped there"),
    (f"{MISTAKES} out_of_range__dmabuf wrong", "out-of-range", "count from its iova"),
    (f"{MISTAKES} bad_registration__dmabuf wrong", "bad-registration", "is no dma-buf"),
    (f"{MISTAKES} stale_key__reregistered wrong", "stale-key", "new keys by ibv_rereg_mr"),
    (f"{PROGRAM} device_memory", "device-limit", "102400 of the device's 131072 bytes"),
    (f"{PROGRAM} domains", "failed-call", "A parent domain still uses it"),
])
def test_a_misuse_is_explained(command, kind, words):
    assert words in run(command).message(kind)


def test_too_few_rnr_retries_for_a_page_fault_are_not_blamed_on_a_receive():
    command = f"{MISTAKES} page_fault__slow"
    outcome = run(f"{command} wrong", "--choice host1.qp2.page.1=1ms")
    assert "took 1 ms for a page fault" in outcome.message("page-fault")
    assert not outcome.message("receiver-not-ready")


def test_what_is_not_modelled_is_reported_unless_the_real_device_lacks_it_too():
    card, soft = (passes(f"{PROGRAM} unmodelled", f"--profile {p}") for p in ("connectx", "rxe"))
    said = card.message("unsupported")
    assert re.findall(r"does not support (.*); the program got (.*?)\.?$", said, re.M) == [
        *((what, "EOPNOTSUPP") for what in (
            "XRC", "raw packet QPs", "the create_flags of a QP", "flow steering", "tag matching",
            "importing the objects of another process", "null MRs", "CQ moderation")),
        ("management datagrams (umad)", "ENOENT"), ("ah_attr.static_rate", "no error")]
    assert "A pass does not cover" in card.err and not soft.message("unsupported")


def test_asking_for_direct_verbs_is_reported():
    outcome = passes(python(
        "import ctypes\n"
        "verbs = ctypes.CDLL('libibverbs.so.1', ctypes.RTLD_GLOBAL)\n"
        "verbs.ibv_get_device_list.restype = ctypes.POINTER(ctypes.c_void_p)\n"
        "device = ctypes.c_void_p(verbs.ibv_get_device_list(None)[0])\n"
        "ctypes.CDLL('libmlx5.so.1').mlx5dv_is_supported(device)"))
    assert "(mlx5dv)" in outcome.message("unsupported")


@pytest.mark.parametrize("command, sign", [
    ("ibv_rc_pingpong -g 1 -c -n 50 -o -P", "50 iters"),
    ("ibv_rc_pingpong -g 1 -c -n 50 -O", "50 iters"),
    ("ibv_rc_pingpong -g 1 -c -n 50 -j", "50 iters"),
    ("ibv_rc_pingpong -g 1 -n 50 -t", "Average receive completion clock cycles"),
    ("ib_write_bw -n 50 --odp", "#bytes"),
    ("ib_read_lat -n 50 --odp", "#bytes"),
    ("ib_send_bw -n 50 --odp", "#bytes"),
])
def test_stock_programs(command, sign):
    outcome = repeats(both(command), "--seed 2 --profile connectx")
    assert sign in outcome.out and "invalid data" not in outcome.out

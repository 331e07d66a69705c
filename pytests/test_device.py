"""The device beyond the measured probes: pinning, ordering, rdma_cm, profiles and settings."""

import re

import pytest

from harness import PINGPONG, PROBE, RPING, events, passes, probe, run


@pytest.mark.sanitized
@pytest.mark.parametrize("case, options, wanted", [
    ("rule_pages_outlive_mapping", "", {"old_bytes_read": "yes", "protected_page_written": "yes",
                                        "discarded_page_untouched": "yes",
                                        "new_bytes_read": "yes"}),
    ("rule_pages_follow_mremap", "", {"written_at_new_address": "yes"}),
    ("rule_memlock", "", {"first": "ok", "second": "ok", "after_dereg": "ok"}),
    ("rule_memlock", "--set memlock=64K", {"first": "ok", "second": "NULL ENOMEM",
                                           "after_dereg": "ok"}),
    ("rule_memlock", "--set max_mr=1", {"first": "ok", "second": "NULL ENOMEM",
                                        "after_dereg": "ok"}),
    ("rule_fence", "", {"unfenced": "no", "fenced": "yes"}),
    ("rule_read_depth", "", {"within": "SUCCESS", "beyond": "REM_INV_REQ_ERR"}),
    ("rule_send_queue_drain", "", {"async[0]": "SQ_DRAINED on a", "held": "none",
                                   "resumed[0]": "id:1 SUCCESS RDMA_WRITE"}),
    ("rule_keys", "", {"lkey_is_rkey": "no", "key_reused": "no", "granted": "10"}),
    ("rule_keys", "--profile rxe", {"lkey_is_rkey": "yes", "key_reused": "no", "granted": "15"}),
    ("rule_partitions", "--profile ib --set pkeys=0xffff,0x8001",
     {"other[0]": "id:1 RETRY_EXC_ERR", "same[0]": "id:1 SUCCESS RDMA_WRITE"}),
    ("rule_partitions", "--profile ib --set pkeys=0xffff,0x0001",
     {"other[0]": "id:1 RETRY_EXC_ERR", "same[0]": "id:1 RETRY_EXC_ERR"}),
])
def test_rule(case, options, wanted):
    assert probe(case, options) == wanted


def test_ulimit_lowers_memlock():
    assert passes(f"sh -c 'ulimit -l 64; {PROBE} rule_memlock'").facts["second"] == "NULL ENOMEM"


@pytest.mark.sanitized
def test_cm_migration_and_time_wait():
    facts = probe("rule_cm_life")
    assert (facts["old_channel_readable"], facts["migrated"]) == ("no", "ESTABLISHED status:0")
    assert facts["last"] == "TIMEWAIT_EXIT status:0"


@pytest.mark.sanitized
def test_cm_gives_up_by_its_timers(tmp_path):
    facts = probe("rule_cm_unanswered", f"--trace {tmp_path}/t")
    sent = [event["fields"]["what"] for event in events(tmp_path / "t")
            if event["kind"] == "packet"]
    assert facts["outcome"] == "UNREACHABLE status:-110"
    assert (sent.count("CM_REQ"), sent.count("CM_MRA")) == (16, 15)


@pytest.mark.sanitized
def test_device_removal():
    facts = probe("rule_cm_unanswered", "--fault 'device-removed at=3s'")
    assert (facts["outcome"], facts["alloc_pd"]) == ("DEVICE_REMOVAL status:0", "NULL EIO")


def test_a_short_port_flap_is_ridden_out_and_a_long_one_is_not():
    passes(PINGPONG, "--fault 'port-down host=1 at=2ms for=100ms'")
    assert "(12)" in run(PINGPONG, "--fault 'port-down host=1 at=2ms'").err


def test_vendor_syndromes(tmp_path):
    probe("retry_wrong_qpn", f"--trace {tmp_path}/t")
    assert [(event["fields"]["status"], event["fields"]["vendor_err"])
            for event in events(tmp_path / "t") if event["kind"] == "ibv_poll_cq"] == \
        [("RETRY_EXC_ERR", "0x81"), ("WR_FLUSH_ERR", "0xf9")]


@pytest.mark.sanitized
@pytest.mark.parametrize("profile", ["roce", "rxe", "ib", "iwarp"])
def test_rdma_cm_connects_on_every_profile(profile):
    passes(RPING, f"--profile {profile}")
    passes("rstream -S 999 -C 9 -I 9 ::: rstream -S 999 -C 9 -I 9 -s host1", f"--profile {profile}")


def test_connecting_by_lid_works_only_on_infiniband():
    commands = "ibv_rc_pingpong ::: ibv_rc_pingpong host1"
    assert "remote address: LID 0x0002" in passes(commands, "--profile ib").out
    assert "Failed to modify QP to RTR" in run(commands).err
    assert "Failed to modify QP to RTS" in run(commands, "--profile iwarp").err


def test_names_devices_and_ports():
    options = "--set device=mlx5_0 --set devices=2 --set ports=2 --set host2.device=other7"
    out = passes("ibv_devinfo ::: ibv_devices", options).out
    assert sorted(re.findall(r"mlx5_\d|other\d", out)) == ["mlx5_0", "mlx5_1", "other7", "other8"]
    assert out.count("PORT_ACTIVE") == 4
    passes("ibv_rc_pingpong -g 3 -d mlx5_1 -i 2 ::: ibv_rc_pingpong -g 3 -d other7 host1", options)
    assert "No IB devices found" in run("ibv_devinfo", "--set devices=0").err


@pytest.mark.parametrize("options, gids", [
    ("", ["fe80.*v1", "fe80.*v2", "ffff:c612:0001, RoCE v1", "ffff:198.18.0.1, RoCE v2"]),
    ("--profile rxe", ["fe80.*v2", "198.18.0.1, RoCE v2"]),
    ("--set gids=ipv6-v2,empty,ipv4-v2", ["0\\]:\\s+fd18::1, RoCE v2", "2\\]:.*198.18.0.1"]),
])
def test_gid_table(options, gids):
    lines = [line for line in passes("ibv_devinfo -v", options).out.splitlines() if "GID[" in line]
    assert len(lines) == len(gids) and all(map(re.search, gids, lines))


def test_unreachable_gids():
    options = "--set reachable_gids=2,3"
    passes(PINGPONG.replace("-g 1", "-g 3"), options)
    assert "Failed to modify QP to RTR" in run(PINGPONG, options).err
    assert "(12)" in run(PINGPONG.replace("-g 1", "-g 0"), options).err


def test_path_mtu_above_the_ports_loses_only_large_messages():
    large = PINGPONG.replace("-c", "-m 4096")
    assert "(12)" in run(large).err
    passes(PINGPONG.replace("-c", "-m 4096 -s 1000"))
    passes(large, "--set mtu=9000")


def test_limits_are_reported_and_kept():
    assert re.search(r"max_qp_wr:\s+100\n", passes("ibv_devinfo -v", "--set max_qp_wr=100").out)
    assert "Couldn't create QP" in run(PINGPONG, "--set max_qp_wr=100").err
    assert probe("qp_create_limits", "--set max_inline=64")["inline_512"] == "NULL EINVAL"


def test_delay_shows_in_the_round_trip():
    out = passes(PINGPONG, "--set delay=1ms").out
    assert all(2000 < float(time) < 2020 for time in re.findall(r"(\S+) usec/iter", out))
    assert out.count("usec/iter") == 2

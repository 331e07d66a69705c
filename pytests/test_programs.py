"""Debian's RDMA programs pass unmodified, and repeat by digest."""

import gzip
import re
import sys
from pathlib import Path

import pytest

from harness import SYSTEM, both, passes, repeats, run


@pytest.mark.parametrize("commands, sign", [
    (both("ibv_rc_pingpong -g 3 -c -N"), "1000 iters"),
    (both("ibv_uc_pingpong -g 1 -c"), "1000 iters"),
    (both("ibv_ud_pingpong -g 1 -c -s 1024"), "1000 iters"),
    (both("ibv_srq_pingpong -g 1 -c -e"), "1000 iters"),
    ("ucmatose -c 3 -m ::: ucmatose -c 3 -m -s host1", "return status 0"),
    ("udaddy ::: udaddy -s host1", "return status 0"),
    ("mckey -m 239.1.1.1 -b host1 ::: mckey -m 239.1.1.1 -b host2 -s", "return status 0"),
    ("rdma_server ::: rdma_client -s host1", "end 0"),
    ("rstream -T v -S 9000 -C 20 -I 5 ::: rstream -T v -S 9000 -C 20 -I 5 -s host1", "custom"),
])
@pytest.mark.parametrize("seed", [0, 1])
def test_examples(commands, sign, seed):
    outcome = repeats(commands, f"--seed {seed}")
    assert outcome.out.count(sign) == 2 and "invalid data" not in outcome.out


def test_cmtime():
    assert "connect" in repeats("cmtime -c 50 ::: cmtime -c 50 -s host1", "--daemon 1").out


def test_rcopy(tmp_path):
    repeats(f"rcopy ::: rcopy {SYSTEM} host1:{tmp_path}/copy", "--daemon 1")
    assert (tmp_path / "copy").read_bytes() == SYSTEM.read_bytes()


def test_asyncwatch_sees_a_port_flap():
    outcome = repeats("ibv_asyncwatch ::: sleep 5",
                      "--daemon 1 --fault 'port-down host=1 at=1s for=2s'")
    assert re.findall("IBV_EVENT_([A-Z_]+)", outcome.out) == ["PORT_ERR", "PORT_ACTIVE"]


PERFTESTS = [f"ib_{verb}_{kind} {flags}"
             for verb in ("send", "write", "read", "atomic") for kind in ("lat", "bw")
             for flags in ("-n 200", "-n 200 -R", "-n 200 -e", "-D 2")
             if not (verb == "write" and "-e" in flags)]


@pytest.mark.slow
@pytest.mark.parametrize("command", PERFTESTS)
def test_perftest(command):
    # A test that runs for seconds gets a slow link, so that it has less to do.
    options = "--set delay=1ms --set speed=100Mb/s" if "-D" in command else ""
    assert re.search(r"^\[host2\] +\d+ +[1-9]\d* +\d", repeats(both(command), options).out, re.M)


@pytest.mark.parametrize("verb, gigabits", [("write", 25), ("write", 100), ("read", 10),
                                            ("send", 200)])
def test_bandwidth_follows_the_link_speed(verb, gigabits):
    out = passes(both(f"ib_{verb}_bw -s 1048576 -n 100 --report_gbits"),
                 f"--set speed={gigabits}Gb/s").out
    average = float(re.search(r"^\[host2\] +1048576 +100 +\S+ +(\S+)", out, re.M)[1])
    assert 0.9 * gigabits < average <= gigabits


QPERF_RC = """rc_lat rc_bw rc_bi_bw rc_rdma_read_bw rc_rdma_read_lat rc_rdma_write_bw
              rc_rdma_write_lat rc_rdma_write_poll_lat rc_compare_swap_mr rc_fetch_add_mr
              ver_rc_compare_swap ver_rc_fetch_add""".split()
QPERF_OTHERS = """uc_lat uc_bw uc_bi_bw uc_rdma_write_bw uc_rdma_write_lat uc_rdma_write_poll_lat
                  ud_lat ud_bw ud_bi_bw""".split()
QPERF_OPTIONS = "--daemon 1 --set delay=2ms --set speed=40Mb/s"


# Without rdma_cm, which it uses only for RC, qperf addresses its peer by LID.
@pytest.mark.slow
@pytest.mark.parametrize("profile, test", [("roce", f"-cm1 {test}") for test in QPERF_RC] +
                         [("ib", test) for test in ["rc_lat", *QPERF_OTHERS]])
def test_qperf(profile, test):
    known_crash = "--child-crash ignore" if "-cm1" in test else ""  # see the next test
    outcome = repeats(f"qperf ::: qperf host1 -t 1 {test}",
                      f"{QPERF_OPTIONS} --profile {profile} {known_crash}")
    assert re.search(r"(latency|bw|msg_rate) += +[1-9]", outcome.out)


@pytest.mark.slow
def test_the_child_of_qperfs_server_crashes_in_teardown_as_on_soft_roce():
    outcome = run("qperf ::: qperf host1 -t 1 -cm1 rc_lat", QPERF_OPTIONS)
    assert outcome.verdict == "crash" and re.search(r"latency += +[1-9]", outcome.out)
    assert "a child process on host1 was killed by SIGSEGV" in outcome.err


def pyverbs_passes(folder, profile, device, gid):
    """The tests of rdma-core's suite that pass. None may fail."""
    (folder / "tests").mkdir()
    for path in Path("/usr/share/doc/rdma-core/tests").glob("*.py*"):
        data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        (folder / "tests" / path.name.removesuffix(".gz")).write_bytes(data)
    # Without --gid, each test begins by reading the whole GID table from sysfs.
    log = passes(f"{sys.executable} -B -W ignore tests/run_tests.py --dev {device} --gid {gid} -v",
                 f"--profile {profile}", cwd=folder).err
    return set(re.findall(r"^\w+ \(tests\.([\w.]+)\)(?:\n(?!test_).*)? \.\.\. ok$", log, re.M))


def listed(name):
    return set((Path(__file__).parent / name).read_text().split())


@pytest.mark.slow
def test_rdma_cores_own_suite(tmp_path):
    wanted = listed("pyverbs-passes.txt")
    assert len(wanted) == 97 and not wanted - pyverbs_passes(tmp_path, "rxe", "rxe0", 1)


@pytest.mark.slow
def test_rdma_cores_own_suite_on_a_card(tmp_path):
    # On Mellanox's cards the tests of UD QPs draw create_flags at random, and then skip.
    # A ConnectX has no atomic write.
    wanted = {name for name in listed("pyverbs-passes.txt")
              if "_ud_qp" not in name and "atomic_write" not in name}
    wanted |= listed("pyverbs-passes-on-a-card.txt")
    assert len(wanted) >= 130 and not wanted - pyverbs_passes(tmp_path, "connectx", "mlx5_0", 3)

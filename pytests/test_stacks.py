"""The stacks of docs/stacks.md: each passes, repeats under load, and owns up to a timeout."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest

from harness import BUILD, RDMASIM, ROOT, THOROUGH, assert_repeats, busy_cores, passes, run

pytestmark = pytest.mark.slow

# The figures in docs/stacks.md come from RDMASIM_TEST_RUNS=20.
RUNS = int(os.environ.get("RDMASIM_TEST_RUNS", "2"))
RUNS_FOR_A_SEED = 60  # a stack takes that much longer than a scenario
FORGE = os.environ.get("RDMASIM_FORGE")
BUILT, SOURCES = BUILD / "stacks", ROOT / "pytests/stacks"
RETRY_EXCEEDED = "retry counter exceeded"


@dataclass
class Stack:
    commands: str
    success: str
    error: str = RETRY_EXCEEDED
    fault: str = "timeout host=2 when=3"
    options: str = ""


def pair(command, client=""):
    return f"{command} ::: {command} host1 {client}"


def libfabric(endpoint):
    """Above the size that goes inline, where fi_pingpong does not look at its send CQ."""
    return Stack(pair(f"fi_pingpong -p verbs -e {endpoint} -I 10 -S 900"), "900     10")


def uct(test, transport):
    return Stack(pair("ucx_perftest", f"-t {test} -d roce0:1 -x {transport} -n 20 -w 2"), "Final:")


def ucp(program, transports):
    """Without -e, ucx_perftest sets no handler for errors, and may wait on in silence."""
    return Stack(pair(f"env UCX_TLS={transports} {program}", "-t tag_lat -n 20 -w 2 -e"), "Final:",
                 "endpoint timeout", "timeout host=2 when=20")


FIO = "fio --name=j --ioengine=rdma --port=8998 --bs=4k --size=64k --iodepth=1"
MPIRUN = ("mpirun --allow-run-as-root -H host1,host2,host3,host4"
          f" --mca plm_rsh_agent '{RDMASIM[0]} ssh' --mca btl self --mca pml ucx"
          " --mca pml_ucx_tls any --mca pml_ucx_devices any")

MPIEXEC = (f"env RDMASIM_COMMAND={RDMASIM[0]} mpiexec.mpich -hosts host1,host2,host3,host4"
           f" -launcher ssh -launcher-exec {SOURCES}/remote.sh")

DEBIAN = {
    "libfabric-msg": libfabric("msg"),
    "libfabric-dgram": libfabric("dgram"),
    "libfabric-rdm": libfabric("rdm"),
    "ucx-rc": uct("put_lat -D bcopy", "rc_verbs"),
    "ucx-ud": uct("am_lat", "ud_verbs"),
    "ucx-tag": ucp("ucx_perftest", "rc_verbs,ud_verbs"),
    "openmpi": Stack(f"{MPIRUN} {BUILT}/collectives", "rank 3 of 4 on host4: right",
                     fault="timeout host=3 size=4096..", options="--hosts 4"),
    "mpich": Stack(f"{MPIEXEC} {BUILT}/collectives_mpich", "rank 3 of 4 on host4: right",
                   fault="timeout host=3 size=4096..", options="--hosts 4"),
    # libiscsi gives up after 1 s, long before a QP's retries are used up.
    "iser": Stack(pair(f"{SOURCES}/iser.sh"), "Total size:8388608", fault="", options="--daemon 1"),
    "go": Stack(pair(f"{BUILT}/swap_go"), "sum=5050"),
    "c++": Stack(pair(f"{BUILT}/swap_cc"), "sum=5050"),
    "fio": Stack(f"{FIO} --rw=read ::: {FIO} --rw=write --hostname=host1 --verb=write",
                 "io=64.0KiB"),
    "java": Stack(pair(f"java -cp {BUILT} -Djava.library.path={BUILT} Swap"),
                  "sum=80400 collected=true"),
    "pyverbs": Stack(pair(f"{sys.executable} {SOURCES}/with_pyverbs.py"), "rounds=10",
                     "retry exceeded"),
    "dlopen": Stack(pair(f"{BUILT}/by_dlopen"), "sum=5050"),
    "shell": Stack(f"{SOURCES}/both_ends.sh", "both ended", fault="timeout qp=2 when=3"),
}
CONDA_FORGE = {
    "forge-ucx-rc": ucp(f"{FORGE}/bin/ucx_perftest", "rc_verbs,ud_verbs"),
    "forge-ucx-ud": ucp(f"{FORGE}/bin/ucx_perftest", "ud_verbs"),
    "forge-rping": Stack(f"{FORGE}/bin/rping -s -C 5 ::: {FORGE}/bin/rping -c -a host1 -C 5 -vV",
                         "rdma-ping-4", "completion failed status 12"),
}
STACKS = CONDA_FORGE if FORGE else DEBIAN


@pytest.mark.parametrize("name", STACKS)
def test_passes_and_repeats_under_load(name):
    stack = STACKS[name]
    with busy_cores(), ThreadPoolExecutor(2) as pool:
        outcomes = list(pool.map(lambda _: passes(stack.commands, stack.options), range(RUNS)))
    assert len({outcome.digest for outcome in outcomes}) == 1
    assert stack.success in outcomes[0].out
    # UCX asks for mlx5's direct verbs, and falls back on the plain ones.
    assert outcomes[0].result["replayable"] and not [
        finding for finding in outcomes[0].result["findings"]
        if finding["kind"] == "unsupported" and "(mlx5dv)" not in finding["message"]]


@pytest.mark.parametrize("name", STACKS if THOROUGH else list(STACKS)[:1])
def test_each_seed_repeats_under_load(name):
    with busy_cores():
        for seed in range(1, 2 + RUNS // RUNS_FOR_A_SEED):
            assert_repeats(STACKS[name].commands, STACKS[name].options, seed)


@pytest.mark.parametrize("name", [name for name, stack in STACKS.items() if stack.fault])
def test_shows_a_timeout_as_its_own_error(name):
    stack = STACKS[name]
    outcome = run(stack.commands,
                  f"{stack.options} --fault '{stack.fault}' --time-limit 40s --prefix")
    own_words = [line for line in (outcome.out + outcome.err).lower().splitlines()
                 if line.startswith("[host")]
    assert outcome.verdict != "pass" and outcome.result["faults"][0]["fired"]
    assert any(stack.error in line for line in own_words), "\n".join(own_words[-12:])

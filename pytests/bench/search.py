"""The rows on what a run of a search costs in CPU time."""

import functools
import json
import os
import resource
import shlex
import shutil
import subprocess
import tempfile
from errno import ENODEV

from bench.measuring import Words, medians, output, pair, row, seconds
from harness import BUILD, RDMASIM, busy_cores

PINGPONG = pair("ibv_rc_pingpong -g 1 -n 20").split()
STACKS = BUILD / "stacks"
JAVA = pair(f"java -cp {STACKS} -Djava.library.path={STACKS} Swap").split()
MPI_OPTIONS = ["--hosts", "2", "--suppress", "send-buffer-changed:libuct_ib"]
# Under some later seeds, the release fails the JVM program.
FEW_RUNS = 11


def cpu_seconds(words: Words, status: int = 0) -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    seconds(words, status)
    return used() - before


def per_run(runs: int, commands: Words, *options: str, rdmasim: str = RDMASIM[0]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        return cpu_seconds([rdmasim, "explore", "--runs", str(runs), "--out", folder, *options,
                            "--", *commands]) / runs


def two_starts() -> float:
    program = shutil.which("rping") or "rping"
    return sum(cpu_seconds([program, "-s", "-a", "127.0.0.1"], ENODEV) for _ in range(100)) / 50


def search_run() -> None:
    ours, bare = medians(3, lambda: per_run(200, PINGPONG), two_starts)
    row("CPU for a run of explore, ibv_rc_pingpong", f"{ours * 1e3:.1f} ms",
        f"two starts with no device, {bare * 1e3:.1f} ms", ours / bare, most=6)


def under_load() -> None:
    def loaded() -> float:
        with busy_cores(always=True):
            return per_run(48, PINGPONG)

    busy, quiet = medians(3, loaded, lambda: per_run(48, PINGPONG))
    row("the same, with every core busy", f"{busy * 1e3:.1f} ms",
        f"a quiet machine, {quiet * 1e3:.1f} ms", busy / quiet, most=1.3)


def java_run(rdmasim: str) -> float:
    return per_run(FEW_RUNS, JAVA, rdmasim=rdmasim)


def mpi_job(rdmasim: str) -> Words:
    return [*shlex.split(
        f"mpirun --allow-run-as-root -H host1,host2 --mca plm_rsh_agent '{rdmasim} ssh' "
        "--mca btl self --mca pml ucx --mca pml_ucx_tls any --mca pml_ucx_devices any"),
        STACKS / "collectives"]


def mpi_run(rdmasim: str) -> float:
    return per_run(FEW_RUNS, mpi_job(rdmasim), *MPI_OPTIONS, rdmasim=rdmasim)


def large_programs() -> None:
    """RELEASE is the rdmasim command of version 0.1.0."""
    release = os.environ.get("RELEASE")
    if not release:
        print("| a JVM and an MPI job | not measured: RELEASE is not set | | | | |")
        return
    version = subprocess.check_output([release, "--version"], text=True).split()[-1]
    for name, measure in ("a JVM program", java_run), ("an MPI job", mpi_run):
        ours, theirs = measure(RDMASIM[0]), measure(release)
        row(f"runs a CPU second, {name}", f"{1 / ours:.2f}", f"{version}, {1 / theirs:.2f}",
            theirs / ours, least=3)


def first_time_ns(trace: str, kind: str) -> int:
    lines = output([*RDMASIM, "show", "--json", "--kind", kind, trace]).splitlines()
    return int(json.loads(lines[0])["time_ns"])


def snapshot_gain(name: str, commands: Words, *options: str) -> None:
    """The most that a snapshot could give, if it cost nothing to resume from it."""
    def cost(*limit: str) -> float:
        """In wall time, since the CPU time of processes that are killed is not counted."""
        return seconds([*RDMASIM, "run", "--watch", "none", *options, *limit, "--", *commands],
                       status=1 if limit else 0)

    calls = "ibv_open_device", "ibv_post_send"
    with tempfile.NamedTemporaryFile() as trace:
        output([*RDMASIM, "run", "--trace", trace.name, *options, "--", *commands])
        moments = [first_time_ns(trace.name, call) for call in calls]
    whole, *parts = medians(5, cost, *(functools.partial(cost, "--time-limit", f"{moment}ns")
                                       for moment in moments))
    for call, part in zip(calls, parts):
        row(f"a snapshot at the first {call}, {name}", f"{(whole - part) * 1e3:.0f} ms left",
            f"the whole run, {whole * 1e3:.0f} ms", whole / (whole - part), least=3)


def snapshots() -> None:
    if not os.environ.get("RELEASE"):
        print("| what a snapshot would give | not measured: RELEASE is not set | | | | |")
        return
    snapshot_gain("a JVM program", JAVA)
    snapshot_gain("an MPI job", mpi_job(RDMASIM[0]), *MPI_OPTIONS)


ROWS = [search_run, under_load, large_programs, snapshots]

"""The rows that set rdmasim beside a baseline."""

import functools
import os
import re
import shutil
import statistics
import tempfile
from errno import ENODEV
from pathlib import Path

from bench.measuring import LOAD, medians, output, pair, row, seconds, simulated
from guest import ADDRESS, Guest
from harness import BUILD, LIBRARY, RDMASIM

PINGPONG = "ibv_rc_pingpong -g 1 -s 4096"
AWAIT_SERVER = "for _ in $(seq 600); do ss -ltn | grep -q :18515 && break; sleep 0.1; done"
MEBIBYTE = 1 << 20


def per_unit(command: str, few: int, many: int) -> float:
    """Seconds for each iteration, without the start and the end."""
    short, long = (seconds(simulated(pair(f"{command} -n {count}"))) for count in (few, many))
    return (long - short) / (many - few)


def tcp_round_trip() -> float:
    script = "ip link set lo up; qperf & qperf -t 1 -uu localhost tcp_lat quit; wait"
    core = str(min(os.sched_getaffinity(0)))
    text = output(["taskset", "-c", core, "unshare", "-rn", "sh", "-c", script])
    return 2 * float(re.findall(r"latency\s*=\s*([\d.]+) ns", text)[0]) / 1e9


@functools.cache
def round_trips() -> list[float]:
    return medians(5, lambda: per_unit(PINGPONG, 1000, 21000), tcp_round_trip)


def pingpong() -> None:
    ours, tcp = round_trips()
    row("ibv_rc_pingpong, 4 KiB, a round trip", f"{ours * 1e6:.1f} µs",
        f"TCP loopback, {tcp * 1e6:.1f} µs", ours / tcp, most=2)


def against_rxe() -> None:
    ours = round_trips()[0]
    text = output(simulated(pair(f"{PINGPONG} -n 2000"), "--backend", "rxe"))
    rxe = float(re.findall(r"([\d.]+) usec/iter", text)[0]) / 1e6
    row("the same", f"{ours * 1e6:.1f} µs", f"`--backend rxe`, {rxe * 1e6:.0f} µs", rxe / ours,
        "x faster", least=12)


def start_up() -> None:
    rping = shutil.which("rping") or "rping"
    commands = "rping -s -C 3 ::: rping -c -a host1 -C 3"
    ours, unwatched, bare = medians(
        41, lambda: seconds(simulated(commands)),
        lambda: seconds(simulated(commands, "--watch", "none")),
        lambda: sum(seconds([rping, side, "-a", "127.0.0.1"], ENODEV) for side in ("-s", "-c")))
    for name, span in ("a whole run of `rping -C 3`", ours), ("with `--watch none`", unwatched):
        row(name, f"{span * 1e3:.1f} ms", f"two rpings with no device, {bare * 1e3:.1f} ms",
            span / bare, most=6)


def bandwidth() -> None:
    ours, copy = medians(
        5, lambda: MEBIBYTE / per_unit(f"ib_write_bw -F -s {MEBIBYTE}", 200, 2200),
        lambda: float(output([LOAD, "copy", str(MEBIBYTE), "2000"]).split("=")[1]))
    row("ib_write_bw, 1 MiB", f"{ours / 1e9:.2f} GB/s", f"memcpy, {copy / 1e9:.1f} GB/s",
        copy / ours, "x slower", most=12)


def idling() -> None:
    ours, = medians(9, lambda: seconds(simulated(f"{LOAD} idle 60")))
    row("polling for 60 virtual seconds", f"{ours * 1e3:.0f} ms", "real time", 60 / ours,
        "x faster", least=1000)


def jobs() -> None:
    def search(count: int) -> float:
        return seconds([*RDMASIM, "explore", "--runs", "200", "--jobs", str(count), "--",
                        *pair(f"{PINGPONG} -n 20").split()])

    two, one = medians(3, lambda: search(2), lambda: search(1))
    row("explore with 2 jobs", f"{200 / two:.0f} runs/s", f"1 job, {200 / one:.0f} runs/s",
        one / two, "x faster", least=1.8)


def recording() -> None:
    guest = Guest(RDMASIM[0])

    def figure(command: str, column: int, prefix: str) -> float:
        line = f"{prefix} {command} -F -d rxe0 -x 1"
        status, out, err = guest.shell(
            f"{line} >/dev/null & {AWAIT_SERVER}; "
            f"{line} {ADDRESS}; wait $!; status=$?; rm -f *.trace; exit $status")
        assert not status, out + err
        return float(re.findall(r"^ +\d+ +\d+ .*", out, re.MULTILINE)[-1].split()[column])

    shim = f"LD_PRELOAD={LIBRARY} RDMASIM_TRACE=%p.trace"
    # The least latency, since in an emulated guest the typical one varies twofold from run to run.
    ours, bare = medians(9, lambda: figure("ib_send_lat -n 2000", 2, shim),
                         lambda: figure("ib_send_lat -n 2000", 2, ""))
    row("recording ib_send_lat on Soft-RoCE, least", f"{ours:.1f} µs", f"no shim, {bare:.1f} µs",
        ours / bare, most=1.05)
    ours, bare = medians(9, lambda: figure("ib_write_bw -n 300", 3, shim),
                         lambda: figure("ib_write_bw -n 300", 3, ""))
    row("recording ib_write_bw on Soft-RoCE", f"{ours:.1f} MB/s", f"no shim, {bare:.1f} MB/s",
        bare / ours, most=1.05)
    guest.close()


def wrapper() -> None:
    def costs(threads: int, **variables: str) -> list[float]:
        words = output([BUILD / "bench/calls", str(threads)], env=variables).split()
        return [float(word) for word in words]

    for threads, name in ((1, "the wrapper"), (4, "the wrapper in 4 threads")):
        with tempfile.TemporaryDirectory() as folder:
            samples = [costs(threads, LD_PRELOAD=str(LIBRARY), RDMASIM_TRACE=f"{folder}/trace")
                       + costs(threads) for _ in range(7)]
        post, poll, bare_post, bare_poll = (float(statistics.median(x)) for x in zip(*samples))
        row(f"{name}, a recorded request", f"{post:.1f} ns", f"direct, {bare_post:.1f} ns",
            post - bare_post, " ns more", most=100)
        row(f"{name}, an empty poll", f"{poll:.1f} ns", f"direct, {bare_poll:.1f} ns",
            poll - bare_poll, " ns more", most=5)


def trace_size() -> None:
    def report(name: str, traces: list[Path]) -> None:
        size = sum(trace.stat().st_size for trace in traces)
        count = output([*RDMASIM, "show", *traces]).count("\n")
        row(name, f"{size} bytes", f"{count} events", size / count, " bytes each", most=16)

    command = "ibv_rc_pingpong -g 1 -s 64 -n 5000"
    with tempfile.TemporaryDirectory() as folder:
        output(simulated(pair(command), "--trace", f"{folder}/run"))
        report("a simulated run's trace, small messages", [Path(folder, "run")])
        line = f"LD_PRELOAD={LIBRARY} RDMASIM_TRACE={folder}/%p.trace {command}"
        output([*RDMASIM, "lab", "--", "sh", "-c",
                f"{line} & {AWAIT_SERVER}; {line} {ADDRESS}; wait"])
        report("a preload's trace, small messages", list(Path(folder).glob("*.trace")))


ROWS = [pingpong, against_rxe, start_up, bandwidth, idling, jobs, recording, wrapper, trace_size]

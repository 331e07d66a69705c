"""Large runs, each beside one of a tenth of the work."""

import contextlib
import re
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bench.measuring import LOAD, row, simulated


def supervisor_peak(command_pid: int) -> float:
    """In MiB, or 0 if there is no supervisor at the moment."""
    with contextlib.suppress(OSError, IndexError):
        pid = Path(f"/proc/{command_pid}/task/{command_pid}/children").read_text().split()[0]
        status = Path(f"/proc/{pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024
    return 0


def cost(commands: str) -> tuple[float, float]:
    start, peak = time.perf_counter(), 0.0
    with subprocess.Popen(simulated(commands), stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            peak = max(peak, supervisor_peak(process.pid))
            time.sleep(0.002)
    if process.returncode:
        sys.exit(f"{commands[:200]} ended with {process.returncode}")
    return time.perf_counter() - start, peak


def compare(name: str, commands: Callable[[int], str], small: int, large: int,
            work: Callable[[int], int] = int) -> float:
    short, little = sorted(cost(commands(small)) for _ in range(3))[1]
    long, much = cost(commands(large))
    growth = work(large) / work(small)
    row(f"{large:,} {name}: time for a unit", f"{long:.2f} s", f"{small:,}: {short:.2f} s",
        long / short / growth, most=1.5)
    row("the same: the supervisor's memory", f"{much:.0f} MiB", f"{little:.0f} MiB",
        much / little / growth, most=1.5)
    return much


def on_each(hosts: int, case: str, messages: int) -> str:
    return " ::: ".join([f"{LOAD} {case} {hosts} {messages}"] * hosts)


def ring() -> None:
    compare("hosts in a ring", lambda hosts: on_each(hosts, "ring", 100), 26, 256)


def all_to_all() -> None:
    compare("hosts, all to all", lambda hosts: on_each(hosts, "all-to-all", 100), 20, 64,
            lambda hosts: hosts * (hosts - 1))


def qps() -> None:
    compare("QPs on a host", lambda count: f"{LOAD} qps {count}", 1000, 10000)


def region() -> None:
    compare("MiB registered", lambda size: f"{LOAD} region {size}", 1638, 16384)


def messages() -> None:
    peak = compare("messages", lambda count: on_each(2, "ring", count // 2), 10**6, 10**7)
    row("the supervisor after those", f"{peak:.0f} MiB", "none", peak, " MiB", most=100)


ROWS = [ring, all_to_all, qps, region, messages]

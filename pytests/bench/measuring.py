"""Timing commands, and printing a figure beside its baseline and its target."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness import BUILD, TIMEOUT_SECONDS, RDMASIM

LOAD = BUILD / "programs/load"
Words = Sequence[str | Path]


def output(words: Words, **how: Any) -> str:
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True,
                          timeout=TIMEOUT_SECONDS, check=False, **how)
    if done.returncode:
        sys.exit(f"{words} ended with {done.returncode}:\n{done.stdout}{done.stderr}")
    return str(done.stdout)


def seconds(words: Words, status: int = 0) -> float:
    start = time.perf_counter()
    done = subprocess.run(words, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL,
                          stderr=subprocess.DEVNULL, check=False)
    if done.returncode != status:
        sys.exit(f"{words} ended with {done.returncode}")
    return time.perf_counter() - start


def medians(rounds: int, *measures: Callable[[], float]) -> list[float]:
    """The measures take turns, so that a change in the machine's pace meets them all."""
    samples = [[measure() for measure in measures] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples)]


def simulated(commands: str, *options: str) -> list[str]:
    return [*RDMASIM, "run", *options, "--", *commands.split()]


def pair(command: str) -> str:
    return f"{command} ::: {command} host1"


def row(work: str, figure: str, baseline: str, value: float, unit: str = "x",
        most: float | None = None, least: float | None = None) -> None:
    met = value <= most if most is not None else least is not None and value >= least
    target = f"at most {most:.3g}" if most is not None else f"at least {least:.4g}"
    print(f"| {work} | {figure} | {baseline} | {value:.{2 if value < 100 else 0}f}{unit} "
          f"| {target}{unit} | {'met' if met else 'MISSED'} |", flush=True)

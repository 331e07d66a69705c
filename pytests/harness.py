"""Running the rdmasim command from tests."""

import contextlib
import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("RDMASIM_BUILD", ROOT / "build"))
# A list, because a test on the sanitized supervisor replaces its one word.
RDMASIM = [str(BUILD / "bin/rdmasim")]
PROBE = BUILD / "programs/probe"
SYSTEM = BUILD / "programs/system"
EXCHANGE = BUILD / "programs/exchange"
SCENARIOS = BUILD / "scenarios"
LIBRARY = BUILD / "lib/librdmasim.so"

PINGPONG = "ibv_rc_pingpong -g 1 -c ::: ibv_rc_pingpong -g 1 -c host1"
RPING = "rping -s -C 10 -V ::: rping -c -a host1 -C 10 -V"

# Two matrices are too large for CI, so only a fixed part of each runs unless this is set.
ALL_CASES = bool(os.environ.get("ALL_CASES"))

# Only there to end a test that is stuck; no test measures time.
TIMEOUT_SECONDS = 300
THOROUGH = "RDMASIM_TEST_RUNS" in os.environ


@dataclass
class Outcome:
    """How one call ended. `result` is the JSON result, or empty if none was asked for."""

    status: int
    out: str
    err: str
    result: dict[str, Any]

    @property
    def verdict(self) -> str:
        return str(self.result["verdict"])

    @property
    def digest(self) -> str:
        return str(self.result["digest"])

    @property
    def facts(self) -> dict[str, str]:
        """The key=value lines that the test programs print."""
        return dict(re.findall(r"^(?:\[host\d+\] )?([^=\n]*)=(.*)$", self.out, re.MULTILINE))

    def message(self, kind: str) -> str:
        """The messages of all the findings of this kind."""
        return "\n".join(f["message"] for f in self.result["findings"] if f["kind"] == kind)


def call(*words: str | Path, command: Sequence[str] = RDMASIM, **how: Any) -> Outcome:
    """Calls rdmasim, or another `command`. `how` goes to subprocess.run."""
    if "input" not in how:
        how.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([*command, *words], capture_output=True, text=True, errors="replace",
                          timeout=TIMEOUT_SECONDS, check=False, **how)
    return Outcome(done.returncode, done.stdout, done.stderr, {})


def with_result(subcommand: str, line: str, **how: Any) -> Outcome:
    """Calls a subcommand that must reach a verdict, and reads its JSON result."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "result.json")
        outcome = call(subcommand, "--json", path, *shlex.split(line), **how)
        assert outcome.status in (0, 1), outcome.err
        outcome.result = json.loads(path.read_text())
    assert outcome.status == (outcome.verdict != "pass"), outcome.err
    return outcome


def run(commands: str, options: str = "", **how: Any) -> Outcome:
    """`rdmasim run OPTIONS -- COMMANDS`, with any verdict."""
    return with_result("run", f"{options} -- {commands}", **how)


def passes(commands: str, options: str = "", **how: Any) -> Outcome:
    """As `run`, and the verdict must be a pass."""
    outcome = run(commands, options, **how)
    assert outcome.verdict == "pass", outcome.out + outcome.err
    return outcome


def repeats(commands: str, options: str = "") -> Outcome:
    """Passes twice with the same digest and output, and uses nothing that is unsupported."""
    first, second = passes(commands, options), passes(commands, options)
    assert (first.digest, first.out) == (second.digest, second.out)
    assert first.result["replayable"] and not first.message("unsupported")
    return first


def probe(case: str, options: str = "") -> dict[str, str]:
    """Runs one conformance probe, and returns what it printed."""
    return passes(f"{PROBE} {case}", options).facts


def scenario(name: str, form: str = "buggy") -> str:
    """The commands for the server and the client of a scenario's program."""
    program = SCENARIOS / (name if "/" in name else f"{name}/program")
    return f"{program} {form} - ::: {program} {form} host1"


def python(source: str) -> str:
    """The command that runs this Python source."""
    return shlex.join([sys.executable, "-I", "-S", "-c", source])


def events(trace: Path) -> list[dict[str, Any]]:
    shown = call("show", "--json", trace)
    assert shown.status == 0, shown.err
    return [json.loads(line) for line in shown.out.splitlines()]


def marked_processes(mark: str) -> list[int]:
    """The pids of the processes whose command line contains `mark`."""
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [int(entry.parent.name)] if mark.encode() in entry.read_bytes() else []
        except OSError:
            pass
    return found


def both(command: str) -> str:
    """The command as a server on host1, and as its client on host2."""
    return f"{command} ::: {command} host1"


def assert_repeats(commands: str, options: str, seed: int) -> None:
    """The second run mostly watches memory in another way, which must change nothing either."""
    level = ("first", "races", "none")[seed % 3]
    first, second = (run(commands, f"{options} --seed {seed} {watch}")
                     for watch in ("", f"--watch {level}"))
    assert first.digest == second.digest and first.result["replayable"], f"seed {seed}"


@contextlib.contextmanager
def busy_cores(always: bool = THOROUGH) -> Iterator[None]:
    """
    Competes for every core, so that runs are preempted at random moments. The competition comes in
    bursts, which leave time for other tests, unless `always`, as in a thorough run.
    """
    idle_factor = 0 if always else 4
    words = [sys.executable, "-IS", str(ROOT / "pytests/busy_loop.py"), str(TIMEOUT_SECONDS),
             str(idle_factor)]
    loops = [subprocess.Popen(["taskset", "-c", str(core), *words])
             for core in os.sched_getaffinity(0)]
    try:
        yield
        assert all(loop.poll() in (None, 0) for loop in loops), "a busy loop failed"
    finally:
        for loop in loops:
            loop.terminate()
            loop.wait()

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
RDMASIM = (str(BUILD / "bin/rdmasim"),)
PROBE = BUILD / "programs/probe"
SYSTEM = BUILD / "programs/system"
EXCHANGE = BUILD / "programs/exchange"
SCENARIOS = BUILD / "scenarios"
LIBRARY = BUILD / "lib/librdmasim.so"

PINGPONG = "ibv_rc_pingpong -g 1 -c ::: ibv_rc_pingpong -g 1 -c host1"
RPING = "rping -s -C 10 -V ::: rping -c -a host1 -C 10 -V"

# Only there to end a test that is stuck; no test measures time.
TIMEOUT_SECONDS = 300


@dataclass
class Outcome:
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
        return "\n".join(f["message"] for f in self.result["findings"] if f["kind"] == kind)


def call(*words: str | Path, command: Sequence[str] = RDMASIM, **how: Any) -> Outcome:
    if "input" not in how:
        how.setdefault("stdin", subprocess.DEVNULL)
    done = subprocess.run([*command, *words], capture_output=True, text=True, errors="replace",
                          timeout=TIMEOUT_SECONDS, check=False, **how)
    return Outcome(done.returncode, done.stdout, done.stderr, {})


def with_result(subcommand: str, line: str, **how: Any) -> Outcome:
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        path = Path(folder, "result.json")
        outcome = call(subcommand, "--json", path, *shlex.split(line), **how)
        assert outcome.status in (0, 1), outcome.err
        outcome.result = json.loads(path.read_text())
    assert outcome.status == (outcome.verdict != "pass"), outcome.err
    return outcome


def run(commands: str, options: str = "", **how: Any) -> Outcome:
    return with_result("run", f"{options} -- {commands}", **how)


def passes(commands: str, options: str = "", **how: Any) -> Outcome:
    outcome = run(commands, options, **how)
    assert outcome.verdict == "pass", outcome.out + outcome.err
    return outcome


def repeats(commands: str, options: str = "") -> Outcome:
    """Passes twice, alike, and needs nothing that the simulator lacks."""
    first, second = passes(commands, options), passes(commands, options)
    assert (first.digest, first.out) == (second.digest, second.out)
    assert first.result["replayable"] and not first.message("unsupported")
    return first


def probe(case: str, options: str = "") -> dict[str, str]:
    return passes(f"{PROBE} {case}", options).facts


def scenario(name: str, form: str = "buggy") -> str:
    program = SCENARIOS / (name if "/" in name else f"{name}/program")
    return f"{program} {form} - ::: {program} {form} host1"


def python(source: str) -> str:
    return shlex.join([sys.executable, "-I", "-S", "-c", source])


def events(trace: Path) -> list[dict[str, Any]]:
    shown = call("show", "--json", trace)
    assert shown.status == 0, shown.err
    return [json.loads(line) for line in shown.out.splitlines()]


def marked_processes(mark: str) -> list[int]:
    found = []
    for entry in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            found += [int(entry.parent.name)] if mark.encode() in entry.read_bytes() else []
        except OSError:
            pass
    return found


@contextlib.contextmanager
def busy_cores() -> Iterator[None]:
    hog = ["timeout", str(TIMEOUT_SECONDS), "sh", "-c", "while :; do :; done"]
    hogs = [subprocess.Popen(hog) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for process in hogs:
            process.terminate()
            process.wait()

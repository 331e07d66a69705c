"""The command's JSON, as objects. docs/running.md and docs/checks.md describe the fields."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rdmasim.command import call, executable, option_words, text_of


@dataclass(frozen=True)
class Host:
    """How a command ended, and what it printed."""

    name: str
    exit: int | None
    signal: int | None
    stdout: str
    stderr: str

    @property
    def output(self) -> str:
        return self.stdout + self.stderr


@dataclass(frozen=True)
class Finding:
    """One report of a check. `cause` is true for the finding that explains the verdict."""

    kind: str
    severity: str
    host: str | None
    message: str
    stack: list[str]
    count: int
    cause: bool
    history: list[dict[str, Any]] = field(repr=False)


@dataclass(frozen=True)
class Event:
    """One event of a trace. event["wr_id"] is short for event.fields["wr_id"]."""

    number: int
    time_ns: int
    host: str | None
    thread: int | None
    kind: str
    site: str | None
    fields: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


def known_fields(cls: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Leaves out the JSON fields that the dataclass lacks, which a later release may add."""
    return {name: given[name] for name in cls.__dataclass_fields__}


def lines_of(host: str, text: str) -> str:
    """One host's lines of the combined output, without their [hostN] prefix."""
    prefix = f"[{host}] "
    return "".join(line[len(prefix):] + "\n" for line in text.split("\n")
                   if line.startswith(prefix))


class Result:
    """One run. `json` is the whole JSON result, and `report` is what rdmasim itself printed."""

    def __init__(self, given: dict[str, Any], trace: Path, stdout: str, stderr: str) -> None:
        self.json = given
        self.trace = trace
        self.verdict: str = given["verdict"]
        self.seed: int = given["seed"]
        self.digest: str = given["digest"]
        self.hosts = [Host(**host, stdout=lines_of(host["name"], stdout),
                           stderr=lines_of(host["name"], stderr)) for host in given["hosts"]]
        self.findings = [Finding(**known_fields(Finding, each)) for each in given["findings"]]
        self.report = "\n".join(line for line in stderr.split("\n") if not line.startswith("[host"))

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return f"<{self.verdict}{f': {self.cause.kind}' if self.cause else ''}, seed {self.seed}>"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def kinds(self) -> set[str]:
        """The kinds of all the findings."""
        return {finding.kind for finding in self.findings}

    @property
    def cause(self) -> Finding | None:
        """The finding that explains the verdict, if there is one."""
        return next((finding for finding in self.findings if finding.cause), None)

    @property
    def replay_command(self) -> str:
        """A shell command that repeats this run."""
        return shlex.join([executable(), "replay", str(self.trace)])

    def host(self, number: int) -> Host:
        """Hosts are numbered from 1: host(2) is host2."""
        return {host.name: host for host in self.hosts}[f"host{number}"]

    def finding(self, kind: str) -> Finding:
        """The first finding of that kind. Raises AssertionError if there is none."""
        for finding in self.findings:
            if finding.kind == kind:
                return finding
        raise AssertionError(f"no {kind} among the findings, which are {sorted(self.kinds)}")

    def events(self, kind: str | None = None, host: int | None = None,
               **fields: object) -> list[Event]:
        """The events of the trace that have this kind, this host and these field values."""
        shown = call("show", "--json", *option_words({"kind": kind, "host": host}), str(self.trace))
        events = (Event(**known_fields(Event, json.loads(line)))
                  for line in shown.stdout.split("\n") if line)
        return [event for event in events
                if all(event.fields.get(name) == value for name, value in fields.items())]


class Failure(Result):
    """
    One cause of failure that a search found, as its shrunk run.

    `plan` is the file that reproduces it, and `story` explains the plan line by line.
    `first_seed` is the first seed that failed this way. `failed_runs` (or `count`) is how many
    runs did. `non_default_choices` (or `departures`) is how many are left after shrinking.
    """

    def __init__(self, given: dict[str, Any]) -> None:
        log = text_of(Path(given["log"]).read_bytes())
        super().__init__(given, Path(given["trace"]), "", log)
        self.plan = Path(given["plan"])
        self.first_seed: int = given["first_seed"]
        self.count: int = given["count"]
        self.departures: int = given["departures"]
        self.story: list[str] = given["story"]
        self.failed_runs = self.count
        self.non_default_choices = self.departures


@dataclass(frozen=True)
class Search:
    """The result of `Runner.explore`: how many runs it made, and a Failure for each cause."""

    runs: int
    failures: list[Failure]
    report: str = field(repr=False)
    # As in the JSON result. A race that fails no run is only a warning.
    dma_races: list[dict[str, Any]] = field(default_factory=list, repr=False)
    coverage: dict[str, Any] = field(default_factory=dict, repr=False)

    def __bool__(self) -> bool:
        return self.passed

    @property
    def passed(self) -> bool:
        return not self.failures

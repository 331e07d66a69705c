"""The command's JSON, as objects. docs/running.md and docs/checks.md describe the fields."""

import json
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rdmasim.command import call, executable, option_words


@dataclass(frozen=True)
class Host:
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
    number: int
    time_ns: int
    host: str | None
    thread: int | None
    kind: str
    site: str | None
    fields: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.fields[name]


def known_fields(kind: Any, given: dict[str, Any]) -> dict[str, Any]:
    return {name: given[name] for name in kind.__dataclass_fields__}


def lines_of(host: str, text: str) -> str:
    prefix = f"[{host}] "
    return "".join(line[len(prefix):] + "\n" for line in text.split("\n")
                   if line.startswith(prefix))


class Result:
    """One run. `json` is all that the command said of it, and `report` its words for people."""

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

    def __repr__(self) -> str:
        return f"<{self.verdict}{f': {self.cause.kind}' if self.cause else ''}, seed {self.seed}>"

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    @property
    def kinds(self) -> set[str]:
        return {finding.kind for finding in self.findings}

    @property
    def cause(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.cause), None)

    @property
    def replay_command(self) -> str:
        return shlex.join([executable(), "replay", str(self.trace)])

    def host(self, number: int) -> Host:
        """Counted from 1, as in the names."""
        return {host.name: host for host in self.hosts}[f"host{number}"]

    def finding(self, kind: str) -> Finding:
        """The first of its kind. It is an AssertionError if there is none."""
        for finding in self.findings:
            if finding.kind == kind:
                return finding
        raise AssertionError(f"no {kind} among the findings, which are {sorted(self.kinds)}")

    def events(self, kind: str | None = None, host: int | None = None,
               **fields: object) -> list[Event]:
        shown = call("show", "--json", *option_words({"kind": kind, "host": host}), str(self.trace))
        events = (Event(**known_fields(Event, json.loads(line)))
                  for line in shown.stdout.splitlines())
        return [event for event in events
                if all(event.fields.get(name) == value for name, value in fields.items())]


class Failure(Result):
    """The shrunk run of one cause that a search found."""

    def __init__(self, given: dict[str, Any]) -> None:
        log = Path(given["log"]).read_text(errors="replace")
        super().__init__(given, Path(given["trace"]), "", log)
        self.plan = Path(given["plan"])
        self.first_seed: int = given["first_seed"]
        self.count: int = given["count"]
        self.departures: int = given["departures"]
        self.story: list[str] = given["story"]


@dataclass(frozen=True)
class Search:
    runs: int
    failures: list[Failure]
    report: str = field(repr=False)

    @property
    def passed(self) -> bool:
        return not self.failures

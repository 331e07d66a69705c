"""Cluster tests: starting, awaiting and killing commands step by step. See docs/clusters.md."""

import codecs
import contextlib
import json
import os
import re
import signal as signals
import traceback
from collections.abc import Mapping
from io import BufferedIOBase
from pathlib import Path
from types import TracebackType
from typing import IO, Any

from rdmasim.command import Command, Error, words_of
from rdmasim.results import Host, Result

# A time with its unit, such as "2s", or a number of seconds.
Time = str | int | float
Stream = IO[bytes] | BufferedIOBase
STREAMS = ("stdout", "stderr")
LINES_IN_MESSAGES = 5


class StepFailed(AssertionError):
    """What a step waited for did not happen in time, or can no longer happen."""


class RunEnded(StepFailed):
    """The run ended in the middle of a step: it hung, or reached a limit."""


def time_text(time: Time | None) -> str | None:
    return time if time is None or isinstance(time, str) else f"{round(time * 1e9)}ns"


class Process:
    """A command that `Cluster.start` started. It is seen as it was when the latest step ended."""

    def __init__(self, cluster: "Cluster", number: int, host: int, command: list[str]) -> None:
        self.command = command
        self.host = host
        self._cluster = cluster
        self._number = number
        self._ending: tuple[int | None, int | None] | None = None
        self._texts = dict.fromkeys(STREAMS, "")
        self._searched = dict.fromkeys(STREAMS, 0)
        self._decoders = {name: codecs.getincrementaldecoder("utf-8")("replace")
                          for name in STREAMS}

    def __repr__(self) -> str:
        return f"<{self.command[0]} on host{self.host}{'' if self.running else ', ended'}>"

    @property
    def running(self) -> bool:
        return self._ending is None

    @property
    def exit(self) -> int | None:
        """None while it runs, and if a signal ended it. `wait()` gives that signal."""
        return self._ending[0] if self._ending else None

    @property
    def stdout(self) -> str:
        return self._texts["stdout"]

    @property
    def stderr(self) -> str:
        return self._texts["stderr"]

    @property
    def output(self) -> str:
        return self.stdout + self.stderr

    def wait(self, timeout: Time | None = None) -> Host:
        """Lets time pass until it has ended. Its exit status is then the test's to judge."""
        __tracebackhide__ = True
        self._step("wait", timeout=time_text(timeout))
        if self.running:
            raise self._failure(f"still ran after {timeout}")
        return self._outcome()

    def wait_for(self, pattern: str | re.Pattern[str],
                 timeout: Time | None = None) -> re.Match[str]:
        """
        Lets time pass until its standard output or error matches the regular expression.

        Each call looks only at what follows the previous call's match in that stream.
        """
        __tracebackhide__ = True
        wanted = re.compile(pattern, re.MULTILINE) if isinstance(pattern, str) else pattern
        left = time_text(timeout)
        while True:
            for name in STREAMS:
                if match := wanted.search(self._texts[name], self._searched[name]):
                    self._searched[name] = match.end()
                    return match
            if not self.running:
                raise self._failure(f"ended without printing {wanted.pattern!r}")
            if left == "0ns":
                raise self._failure(f"did not print {wanted.pattern!r} within {timeout}")
            reply = self._step("read", timeout=left)
            if reply["deadline_ns"] is not None:
                left = f"{max(reply['deadline_ns'] - reply['time_ns'], 0)}ns"

    def signal(self, number: int | str) -> None:
        """Sends its first process a signal, such as signal.SIGHUP or "HUP". No time passes."""
        if isinstance(number, str):
            number = signals.Signals["SIG" + number.upper().removeprefix("SIG")]
        self._step("signal", signal=int(number))

    def stop(self, timeout: Time = "5s") -> Host:
        """Sends all its processes SIGTERM, and SIGKILL if they have not ended by the timeout."""
        self._step("stop", timeout=time_text(timeout))
        return self._outcome()

    def kill(self) -> Host:
        """Sends all its processes SIGKILL. Its host's kernel closes their connections."""
        self._step("kill")
        return self._outcome()

    def _step(self, kind: str, **members: object) -> dict[str, Any]:
        __tracebackhide__ = True
        return self._cluster._step(kind, process=self._number, **members)

    def _outcome(self) -> Host:
        assert self._ending
        return Host(f"host{self.host}", *self._ending, self.stdout, self.stderr)

    def _failure(self, what: str) -> StepFailed:
        last_lines = self.output.splitlines()[-LINES_IN_MESSAGES:]
        return StepFailed("\n".join([f"{self.command[0]} on host{self.host} {what}", *last_lines]))

    def _take(self, news: dict[str, Any]) -> None:
        for name in STREAMS:
            self._texts[name] += self._decoders[name].decode(news[name].encode("latin-1"))
        if news["ended"]:
            self._ending = news["exit"], news["signal"]


class Fault:
    """A rule that a step added. As a context manager, it heals at the end of the block."""

    def __init__(self, cluster: "Cluster", number: int, rule: str) -> None:
        self.rule = rule
        self._cluster = cluster
        self._number = number

    def heal(self) -> None:
        """The rule matches nothing more, and a partition or a port-down ends."""
        if self in self._cluster._faults:
            self._cluster._step("heal", fault=self._number)
            self._cluster._faults.remove(self)

    def __enter__(self) -> "Fault":
        return self

    def __exit__(self, kind: type[BaseException] | None, error: BaseException | None,
                 trace: TracebackType | None) -> None:
        if not error:
            self.heal()


class Cluster:
    """
    Hosts on which a test runs commands. Each method is one step, and time passes only inside steps.

    `Runner.cluster` makes one, and `Runner.explore` gives one to a function for each run.
    """

    def __init__(self, replies: Stream, steps: Stream) -> None:
        self.processes: list[Process] = []
        self.time_ns = 0
        self._replies = replies
        self._steps = steps
        self._faults: list[Fault] = []
        self._in_step = self._over = False
        self._result: Result | None = None

    @property
    def result(self) -> Result:
        """The whole run, once the `with` block has ended."""
        if self._result is None:
            raise Error("a cluster has its result only after its `with` block")
        return self._result

    def start(self, command: Command, host: int = 1, *, env: Mapping[str, object] | None = None,
              cwd: str | os.PathLike[str] | None = None, wait: bool = True) -> Process:
        """
        Starts a command, and returns once it is waiting; with wait=False, at once.

        `env` adds variables. `cwd` is relative to the host's working directory.
        """
        __tracebackhide__ = True
        words = words_of(command)
        process = Process(self, len(self.processes) + 1, host, words)
        self.processes.append(process)
        try:
            self._step("start", host=host, command=words, wait=None if wait else False,
                       env=[f"{name}={value}" for name, value in (env or {}).items()] or None,
                       cwd=cwd and os.fspath(cwd))
        except Error:
            self.processes.pop()
            raise
        return process

    def run(self, command: Command, host: int = 1, *, env: Mapping[str, object] | None = None,
            cwd: str | os.PathLike[str] | None = None, timeout: Time | None = None) -> Host:
        """Runs a command to its end. Its exit status is the test's to judge."""
        __tracebackhide__ = True
        return self.start(command, host, env=env, cwd=cwd, wait=False).wait(timeout)

    def sleep(self, time: Time) -> None:
        __tracebackhide__ = True
        self._step("sleep", time=time_text(time))

    def fault(self, rule: str) -> Fault:
        """Adds a fault rule. Its at= and when= count from now."""
        __tracebackhide__ = True
        self._faults.append(Fault(self, self._step("fault", rule=rule)["fault"], rule))
        return self._faults[-1]

    def partition(self, host: int, to: int | None = None) -> Fault:
        """Cuts a host off from all others, or from one, until it is healed."""
        return self.fault(f"partition host={host}" + (f" to={to}" if to else ""))

    def heal(self) -> None:
        """Ends every partition and port-down that a step began."""
        for fault in list(self._faults):
            if fault.rule.split()[0].lower() in ("partition", "port-down"):
                fault.heal()

    def reboot(self, host: int, down: Time = "1s") -> None:
        """The host loses power, so no peer is told. It is back after `down`, running nothing."""
        __tracebackhide__ = True
        self.fault(f"host-lost host={host}")
        self.sleep(down)
        self._step("boot", host=host)

    def _step(self, kind: str, **members: object) -> dict[str, Any]:
        __tracebackhide__ = True
        if self._over:
            raise RunEnded("the run has ended")
        step = {"step": kind} | {name: it for name, it in members.items() if it is not None}
        self._in_step = True
        # If rdmasim has gone, the reply is missing, and that is reported below.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            self._steps.write(json.dumps(step).encode() + b"\n")
            self._steps.flush()
        reply = self._read_reply()
        self._in_step = False
        if reply.get("error"):
            raise Error(reply["error"])
        if self._over:
            raise RunEnded(f"the run ended during the step '{kind}'; see its findings")
        return reply

    def _read_reply(self) -> dict[str, Any]:
        line = b""
        with contextlib.suppress(ConnectionResetError):
            line = self._replies.readline()
        reply: dict[str, Any] = json.loads(line) if line.endswith(b"\n") else {"over": True}
        self._over = reply["over"]
        self.time_ns = reply.get("time_ns", self.time_ns)
        for news in reply.get("processes", ()):
            self.processes[news["process"] - 1]._take(news)
        return reply

    def _report(self, error: BaseException) -> None:
        """Makes the test's own failure a part of the run, named by the line that raised it."""
        if self._over:
            return
        frames = [frame for frame in traceback.extract_tb(error.__traceback__)
                  if Path(frame.filename).parent != Path(__file__).parent
                  and not {"_pytest", "contextlib.py"} & set(Path(frame.filename).parts)]
        at = (f"{Path(frames[-1].filename).name}:{frames[-1].lineno}: {frames[-1].line}"
              if frames else type(error).__name__)
        text = "".join(traceback.format_exception_only(type(error), error)).strip()
        with contextlib.suppress(RunEnded):
            self._step("fail", at=at, message=f"{at}\n{text}".encode(errors="replace").decode())

    def _drain(self) -> None:
        """After the last step, takes in what the commands print as they are stopped."""
        while not self._over:
            self._read_reply()

    def _host_output(self, host: Host) -> Host:
        own = [process for process in self.processes if f"host{process.host}" == host.name]
        return Host(host.name, host.exit, host.signal, "".join(it.stdout for it in own),
                    "".join(it.stderr for it in own))

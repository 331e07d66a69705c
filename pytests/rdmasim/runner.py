"""The Runner, which calls `rdmasim run`, `replay` and `explore` and returns their results."""

import contextlib
import json
import subprocess
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from rdmasim.cluster import Cluster
from rdmasim.command import (Command, Error, call, check_status, command_words, end_gently,
                             executable, option_words, text_of, value_text)
from rdmasim.driving import Steps, is_failure, serving
from rdmasim.results import Failure, Result, Search

__all__ = ["Error", "Runner", "StalePlanWarning"]

PROCESS_OPTIONS = ("cwd", "env", "stdin")


class StalePlanWarning(UserWarning):
    """A forced choice never came up, or was cut short, so the run may not test what it did."""


def as_list(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


class Runner:
    """
    Runs commands under rdmasim, and keeps each run's files in `folder`.

    `defaults` are options for `run` and `explore`, such as seed=7. A call may override them.
    `results` lists every run so far, and every failure that a search found.
    """

    def __init__(self, folder: Path, **defaults: object) -> None:
        self.folder = Path(folder).resolve()
        self.defaults = defaults
        self.results: list[Result] = []

    @property
    def backend(self) -> str:
        """Where the programs run by default: "sim", "rxe" or "device"."""
        return str(self.defaults.get("backend") or "sim")

    def run(self, *commands: Command, faults: str | Sequence[str] = (),
            settings: Mapping[str, object] | None = None, **options: Any) -> Result:
        """
        Runs each command on a host of its own.

        `faults` are fault rules (--fault), and `settings` change the hosts' set-up (--set).
        `cwd`, `env` and `stdin` are for the process. Any other keyword is an option of
        `rdmasim run`, such as seed=7 or time_limit="5s".
        """
        return self._run_once("run", command_words(commands),
                              self._run_options(faults, settings, options))

    @contextlib.contextmanager
    def cluster(self, hosts: int = 1, faults: str | Sequence[str] = (),
                settings: Mapping[str, object] | None = None, **options: Any) -> Iterator[Cluster]:
        """
        Hosts on which the `with` block runs commands, step by step. The options are as for `run`.

        At the end of the block what still runs is stopped, and the cluster gets its `result`.
        """
        __tracebackhide__ = True
        folder = self._new_folder()
        given = self._run_options(faults, settings, options | {"hosts": hosts})
        how = {name: given.pop(name) for name in ("cwd", "env") if name in given}
        files = {"json": folder / "result.json", "trace": folder / "run.trace", "steps": "-"}
        with open(folder / "run.log", "wb") as log:
            process = subprocess.Popen(
                [executable(), "run", "--prefix", *option_words(given | files)],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log, **how)
        assert process.stdin and process.stdout
        cluster = Cluster(process.stdout, process.stdin)
        interrupted = False
        try:
            yield cluster
        except BaseException as error:
            # A step that was cut off, as by a timeout, still owes its reply.
            interrupted = cluster._in_step or isinstance(error, KeyboardInterrupt)
            if is_failure(error) and not interrupted:
                cluster._report(error)
            raise
        finally:
            self._end_cluster(cluster, process, folder, interrupted)

    def _end_cluster(self, cluster: Cluster, process: "subprocess.Popen[bytes]", folder: Path,
                     interrupted: bool) -> None:
        __tracebackhide__ = True
        assert process.stdin and process.stdout
        with process.stdout:
            if interrupted:
                end_gently(process)
            else:
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.close()
                cluster._drain()
        process.wait()
        log = text_of((folder / "run.log").read_bytes())
        if not interrupted:
            check_status(process.returncode, log)
        cluster._result = result = self._keep(folder, "", log)
        if result is not None:
            result.hosts = [cluster._host_output(host) for host in result.hosts]

    def replay(self, *traces: Path, **options: Any) -> Result:
        """Replays a recording. It runs the commands that the traces name, so trust them first."""
        return self._run_once("replay", ["--yes", *map(str, traces)], options)

    def explore(self, *commands: Command | Steps, faults: str | Sequence[str] = (),
                fault_classes: str | Sequence[str] = (), troubles: str | Sequence[str] = (),
                settings: Mapping[str, object] | None = None, **options: Any) -> Search:
        """
        Runs the commands under many seeds, and shrinks each failure that it finds.

        In place of the commands it takes one function, which gets a Cluster for each run. An
        exception in it fails that run. With several jobs, it runs in several threads at once.

        `faults` are rules that every run gets. `fault_classes` are the classes from which the
        search picks faults itself: "recoverable", "transient", "fatal", "calls" or "all".
        `troubles` is another name for `fault_classes`. The rest is as for `run`, with the options
        of `rdmasim explore`.
        """
        folder = self._new_folder()
        search_options: dict[str, object] = {
            "out": folder, "faults": as_list(fault_classes) + as_list(troubles)}
        with contextlib.ExitStack() as stack:
            if len(commands) == 1 and callable(commands[0]):
                search_options["steps"] = stack.enter_context(serving(commands[0]))
            elif any(callable(command) for command in commands):
                raise Error("explore takes either commands, or one function of steps")
            words = command_words([command for command in commands if not callable(command)])
            _, report = self._call("explore", words, folder,
                                   search_options | self._run_options(faults, settings, options))
        given = json.loads((folder / "result.json").read_text())
        search = Search(given["runs"], [Failure(each) for each in given["failures"]], report,
                        given["dma_races"], given["coverage"])
        self.results += search.failures
        return search

    def _run_options(self, faults: str | Sequence[str], settings: Mapping[str, object] | None,
                     options: dict[str, Any]) -> dict[str, Any]:
        """The plan comes first, so that the other options override it."""
        merged: dict[str, Any] = {"plan": None} | self.defaults | options
        pairs = [f"{key}={value_text(value)}" for key, value in (settings or {}).items()]
        return merged | {"set": as_list(merged.get("set")) + pairs,
                         "fault": as_list(merged.get("fault")) + as_list(faults)}

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="run-", dir=self.folder))

    def _call(self, subcommand: str, words: list[str], folder: Path, options: dict[str, Any],
              **how: Any) -> tuple[str, str]:
        """Returns the standard output and error. The JSON result is left in the folder."""
        how |= {name: options.pop(name) for name in PROCESS_OPTIONS if name in options}
        done = call(subcommand, "--prefix",
                    *option_words(options | {"json": folder / "result.json"}), *words, **how)
        return done.stdout, done.stderr

    def _keep(self, folder: Path, stdout: str, stderr: str) -> Result | None:
        """Adds the run in that folder to `results`, unless it ended too early to have one."""
        path = folder / "result.json"
        if not path.exists() or not path.stat().st_size:
            return None
        result = Result(json.loads(path.read_text()), folder / "run.trace", stdout, stderr)
        self.results.append(result)
        for choice in result.json.get("ineffective_choices", ()):
            warnings.warn(choice["message"], StalePlanWarning, stacklevel=4)
        return result

    def _run_once(self, subcommand: str, words: list[str], options: dict[str, Any]) -> Result:
        folder = self._new_folder()
        result = self._keep(folder, *self._call(
            subcommand, words, folder, options | {"trace": folder / "run.trace"},
            if_interrupted=lambda stdout, stderr: self._keep(folder, stdout, stderr)))
        assert result is not None
        return result

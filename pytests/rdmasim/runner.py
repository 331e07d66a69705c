"""The Runner, which calls `rdmasim run`, `replay` and `explore` and returns their results."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rdmasim.command import Command, Error, call, command_words, option_words, value_text
from rdmasim.results import Failure, Result, Search

__all__ = ["Error", "Runner"]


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

    def replay(self, *traces: Path, **options: Any) -> Result:
        """Replays a recording. It runs the commands that the traces name, so trust them first."""
        return self._run_once("replay", ["--yes", *map(str, traces)], options)

    def explore(self, *commands: Command, faults: str | Sequence[str] = (),
                fault_classes: str | Sequence[str] = (), troubles: str | Sequence[str] = (),
                settings: Mapping[str, object] | None = None, **options: Any) -> Search:
        """
        Runs the commands under many seeds, and shrinks each failure that it finds.

        `faults` are rules that every run gets. `fault_classes` are the classes from which the
        search picks faults itself: "recoverable", "fatal", "calls" or "all". `troubles` is another
        name for `fault_classes`. The rest is as for `run`, with the options of `rdmasim explore`.
        """
        folder = self._new_folder()
        search_options = {"out": folder, "faults": as_list(fault_classes) + as_list(troubles)}
        given, _, report = self._call("explore", command_words(commands), folder,
                                      search_options | self._run_options(faults, settings, options))
        search = Search(given["runs"], [Failure(each) for each in given["failures"]], report)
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

    def _call(self, subcommand: str, words: list[str], folder: Path,
              options: dict[str, Any]) -> tuple[dict[str, Any], str, str]:
        """Returns the JSON result, the standard output and the standard error."""
        process = {name: options.pop(name) for name in ("cwd", "env", "stdin") if name in options}
        path = folder / "result.json"
        done = call(subcommand, "--prefix", *option_words(options | {"json": path}), *words,
                    **process)
        return json.loads(path.read_text()), done.stdout, done.stderr

    def _run_once(self, subcommand: str, words: list[str], options: dict[str, Any]) -> Result:
        folder = self._new_folder()
        trace = folder / "run.trace"
        given, stdout, stderr = self._call(subcommand, words, folder, options | {"trace": trace})
        self.results.append(Result(given, trace, stdout, stderr))
        return self.results[-1]

"""Runs and searches."""

import json
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rdmasim.command import Command, Error, call, command_words, option_words, value_text
from rdmasim.results import Failure, Result, Search

__all__ = ["Error", "Runner"]


class Runner:
    """Keeps each run's files in `folder`. `defaults` are options that a call may override."""

    def __init__(self, folder: Path, **defaults: object) -> None:
        self.folder = Path(folder).resolve()
        self.defaults = defaults
        self.results: list[Result] = []

    @property
    def backend(self) -> str:
        return str(self.defaults.get("backend") or "sim")

    def run(self, *commands: Command, faults: str | Sequence[str] = (),
            settings: Mapping[str, object] | None = None, **options: Any) -> Result:
        """
        Runs each command on a host of its own. `cwd`, `env` and `stdin` are for the process; any
        other keyword is an option of `rdmasim run`, such as seed=7 or time_limit="5s".
        """
        rules = [faults] if isinstance(faults, str) else list(faults)
        return self._result("run", command_words(commands),
                            self._shaping(settings, options) | {"fault": rules})

    def replay(self, *traces: Path, **options: Any) -> Result:
        """Runs the commands that the traces name, so they must be trusted."""
        return self._result("replay", ["--yes", *map(str, traces)], options)

    def explore(self, *commands: Command, faults: str | Sequence[str] = (),
                troubles: str | Sequence[str] = (), settings: Mapping[str, object] | None = None,
                **options: Any) -> Search:
        """As `run`, with the options of `rdmasim explore`. `troubles` is its --faults."""
        folder = self._new_folder()
        given, _, report = self._call(
            "explore", command_words(commands), folder,
            {"out": folder, "fault": faults if isinstance(faults, str) else list(faults),
             "faults": troubles if isinstance(troubles, str) else list(troubles)}
            | self._shaping(settings, options))
        search = Search(given["runs"], [Failure(each) for each in given["failures"]], report)
        self.results += search.failures
        return search

    def _shaping(self, settings: Mapping[str, object] | None,
                 options: dict[str, Any]) -> dict[str, Any]:
        """The plan comes first, so that the other options override it."""
        pairs = [f"{key}={value_text(value)}" for key, value in (settings or {}).items()]
        return {"plan": None} | self.defaults | {"set": pairs} | options

    def _new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(prefix="run-", dir=self.folder))

    def _call(self, subcommand: str, words: list[str], folder: Path,
              options: dict[str, Any]) -> tuple[dict[str, Any], str, str]:
        how = {name: options.pop(name) for name in ("cwd", "env", "stdin") if name in options}
        path = folder / "result.json"
        done = call(subcommand, "--prefix", *option_words(options | {"json": path}), *words, **how)
        return json.loads(path.read_text()), done.stdout, done.stderr

    def _result(self, subcommand: str, words: list[str], options: dict[str, Any]) -> Result:
        folder = self._new_folder()
        trace = folder / "run.trace"
        given, stdout, stderr = self._call(subcommand, words, folder, options | {"trace": trace})
        self.results.append(Result(given, trace, stdout, stderr))
        return self.results[-1]

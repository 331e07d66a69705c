"""Finding and calling the rdmasim command."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

Word = str | int | os.PathLike[str]
Command = str | os.PathLike[str] | Sequence[Word]


class Error(Exception):
    """rdmasim rejected the call, or could not carry it out. The message is rdmasim's."""


def executable() -> str:
    """The command: RDMASIM_COMMAND, else the one that came with this package, else from PATH."""
    if given := os.environ.get("RDMASIM_COMMAND"):
        return given
    above = Path(__file__).resolve().parents
    for prefix in [*(folder / "build" for folder in above[2:3]), *above[1:5]]:
        if (prefix / "bin/rdmasim").is_file():
            return str(prefix / "bin/rdmasim")
    if found := shutil.which("rdmasim"):
        return found
    raise Error("the rdmasim command is not on PATH: build it with make, or set RDMASIM_COMMAND")


def command_words(commands: Sequence[Command]) -> list[str]:
    """The words from `--` on. A string is split as a shell would split it; a path is one word."""
    words: list[str] = []
    for command in commands:
        words.append(":::" if words else "--")
        if isinstance(command, str):
            words += shlex.split(command)
        elif isinstance(command, os.PathLike):
            words.append(os.fspath(command))
        else:
            words += map(str, command)
    return words


def value_text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def option_words(options: Mapping[str, object]) -> list[str]:
    """time_limit="5s" gives --time-limit=5s. A list repeats its option; None leaves it out."""
    return [f"--{name.replace('_', '-')}={value_text(value)}" for name, given in options.items()
            for value in (given if isinstance(given, (list, tuple)) else [given])
            if value is not None]


def call(*words: str, cwd: Path | None = None, env: Mapping[str, str] | None = None,
         stdin: str = "") -> subprocess.CompletedProcess[str]:
    """Runs rdmasim. Status 0 and 1 are verdicts; any other raises Error."""
    done = subprocess.run([executable(), *words], input=stdin, capture_output=True, text=True,
                          errors="replace", cwd=cwd, env=env, check=False)
    if done.returncode not in (0, 1):
        raise Error(done.stderr.strip() or f"rdmasim ended with status {done.returncode}")
    return done

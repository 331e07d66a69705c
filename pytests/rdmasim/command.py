"""Finding and calling the rdmasim command."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

Word = str | int | os.PathLike[str]
Command = str | os.PathLike[str] | Sequence[Word]

# For a guest to shut down, or a search to save what it has found.
END_TIMEOUT_SECONDS = 30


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


def words_of(command: Command) -> list[str]:
    """A string is split as a shell would split it; a path is one word."""
    if isinstance(command, str):
        return shlex.split(command)
    if isinstance(command, os.PathLike):
        return [os.fspath(command)]
    return [str(word) for word in command]


def command_words(commands: Sequence[Command]) -> list[str]:
    """The words from `--` on."""
    return [word for index, command in enumerate(commands)
            for word in (":::" if index else "--", *words_of(command))]


def value_text(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def option_words(options: Mapping[str, object]) -> list[str]:
    """time_limit="5s" gives --time-limit=5s. A list repeats its option; None leaves it out."""
    return [f"--{name.replace('_', '-')}={value_text(value)}" for name, given in options.items()
            for value in (given if isinstance(given, (list, tuple)) else [given])
            if value is not None]


def end_gently(process: "subprocess.Popen[bytes]") -> tuple[bytes, bytes]:
    """At SIGTERM rdmasim still writes its trace and its result. Returns its remaining output."""
    process.terminate()
    try:
        return process.communicate(timeout=END_TIMEOUT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        return process.communicate()


def check_status(status: int, stderr: str) -> None:
    """Status 0 and 1 are verdicts; any other raises Error."""
    if status not in (0, 1):
        raise Error(stderr.strip() or f"rdmasim ended with status {status}")


def text_of(output: bytes | None) -> str:
    """Unlike subprocess's text mode, this leaves carriage returns as they are."""
    return (output or b"").decode(errors="replace")


def call(*words: str, cwd: Path | None = None, env: Mapping[str, str] | None = None,
         stdin: str = "", if_interrupted: Callable[[str, str], object] | None = None,
         ) -> subprocess.CompletedProcess[str]:
    """Runs rdmasim. `if_interrupted` gets its output if a timeout or the like ends it."""
    with subprocess.Popen([executable(), *words], stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE, cwd=cwd, env=env) as process:
        try:
            stdout, stderr = map(text_of, process.communicate(stdin.encode()))
        except BaseException:
            stdout, stderr = map(text_of, end_gently(process))
            if if_interrupted:
                if_interrupted(stdout, stderr)
            raise
    check_status(process.returncode, stderr)
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

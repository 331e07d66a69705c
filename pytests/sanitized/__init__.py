"""Runs a test on the supervisor that is built with ASan and UBSan, and collects their reports."""

import contextlib
import os
import re
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

from harness import BUILD, RDMASIM

SANITIZED = str(BUILD / "sanitized/bin/rdmasim")


def with_source_lines(report: str) -> str:
    """The supervisor cannot symbolize its own stack; options.c says why."""
    def source_line(frame: re.Match[str]) -> str:
        return subprocess.run(["addr2line", "-fpe", frame[1], frame[2]], capture_output=True,
                              text=True, check=False).stdout.strip()

    return re.sub(r"\((/\S+)\+(0x\w+)\)(?: \(BuildId: \w+\))?", source_line, report)


@contextlib.contextmanager
def sanitized_supervisor() -> Iterator[None]:
    """
    Makes the harness and the Python API call the sanitized build. Raises AssertionError at the end
    if any process reported an error, even one whose exit status no test looks at.
    """
    ordinary = RDMASIM[0]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        options = f"log_path={folder}/report:print_stacktrace=1"
        RDMASIM[0] = SANITIZED
        try:
            with mock.patch.dict(os.environ, RDMASIM_COMMAND=SANITIZED, UBSAN_OPTIONS=options):
                yield
        finally:
            RDMASIM[0] = ordinary
        reports = [path.read_text(errors="replace") for path in sorted(Path(folder).iterdir())]
    assert not reports, with_source_lines(reports[0])

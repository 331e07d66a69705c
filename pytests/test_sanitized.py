"""The sanitized tests can fail: a report from the sanitized command reaches the harness."""

import signal
import subprocess

import pytest

from harness import RDMASIM, TIMEOUT_SECONDS
from sanitized import sanitized_supervisor


def test_a_report_fails_the_test_and_names_source_lines():
    with pytest.raises(AssertionError, match=r"(?s)AddressSanitizer: ABRT.* main at \S+main\.c:"):
        with sanitized_supervisor(), subprocess.Popen(
                [*RDMASIM, "run", "--", "sh", "-c", "echo up; cat"], stdin=subprocess.PIPE,
                stdout=subprocess.PIPE) as command:
            command.stdout.readline()
            command.send_signal(signal.SIGABRT)
            command.wait(TIMEOUT_SECONDS)

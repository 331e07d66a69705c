"""
One Soft-RoCE guest that runs shell commands for many tests.

The class Guest is the tests' end. Run as a program, this file is the server inside the guest.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path

ADDRESS = "192.0.2.1"
TIMEOUT_SECONDS = 200


class Guest:
    def __init__(self, rdmasim: str) -> None:
        self.process = subprocess.Popen([rdmasim, "lab", "--", sys.executable, "-IS", __file__],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.cpus = 2

    def set_cpus(self, count: int) -> None:
        """guest_cpus.sh says why."""
        if count != self.cpus:
            script = shlex.quote(str(Path(__file__).with_name("guest_cpus.sh")))
            status, _, err = self.shell(f"{script} {count}")
            assert status == 0, err
            self.cpus = count

    def shell(self, line: str) -> tuple[int, str, str]:
        """Runs in a folder that only the guest has. Returns the status and both outputs."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps(line), file=self.process.stdin, flush=True)
        response = self.process.stdout.readline()
        assert response, "the guest has ended"
        status, out, err = json.loads(response)
        return status, out, err

    def close(self) -> None:
        self.process.communicate(timeout=TIMEOUT_SECONDS)


def serve() -> None:
    for line in sys.stdin:
        words = ["timeout", "-k5", str(TIMEOUT_SECONDS), "sh", "-c", json.loads(line)]
        done = subprocess.run(words, cwd="/dev/shm", stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, errors="replace", check=False)
        print(json.dumps([done.returncode, done.stdout, done.stderr]), flush=True)


if __name__ == "__main__":
    serve()

"""One Soft-RoCE guest that runs shell lines for many tests. As a program, its inner half."""

import json
import subprocess
import sys

ADDRESS = "192.0.2.1"
TIMEOUT_SECONDS = 200


class Guest:
    def __init__(self, rdmasim: str) -> None:
        self.process = subprocess.Popen([rdmasim, "lab", "--", sys.executable, "-IS", __file__],
                                        stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def shell(self, line: str) -> tuple[int, str, str]:
        """Runs in a folder that only the guest has. Returns the status and both outputs."""
        assert self.process.stdin and self.process.stdout
        print(json.dumps(line), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, "the guest has ended"
        status, out, err = json.loads(answer)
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

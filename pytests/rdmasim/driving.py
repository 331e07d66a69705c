"""Connecting a test's steps to rdmasim: to one run by pipes, or to each run of a search."""

import contextlib
import socket
import socketserver
import tempfile
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from rdmasim.cluster import Cluster, RunEnded
from rdmasim.command import Error

Steps = Callable[[Cluster], object]
SHUTDOWN_POLL_SECONDS = 0.05


def is_failure(error: BaseException) -> bool:
    """Whether it says that the programs are wrong, and not that the test cannot go on."""
    # pytest.fail() raises a BaseException, as pytest.skip() does.
    return (isinstance(error, Exception) and not isinstance(error, Error)
            or type(error).__name__ == "Failed")


class StepServer(socketserver.ThreadingUnixStreamServer):
    """Each run of a search connects, and gets a call of `steps` in a thread of its own."""

    request_queue_size = socket.SOMAXCONN

    def __init__(self, path: Path, steps: Steps) -> None:
        super().__init__(str(path), socketserver.BaseRequestHandler)
        self.steps = steps
        self.errors: list[BaseException] = []

    def finish_request(self, request: object, address: object) -> None:
        assert isinstance(request, socket.socket)
        # A run that has ended reads no more, so the last flush may fail.
        with contextlib.suppress(BrokenPipeError, ConnectionResetError), \
                request.makefile("rb") as replies, request.makefile("wb") as steps:
            cluster = Cluster(replies, steps)
            try:
                if not self.errors:
                    self.steps(cluster)
            except RunEnded:
                pass
            except BaseException as error:
                if is_failure(error):
                    cluster._report(error)
                else:
                    self.errors.append(error)


@contextlib.contextmanager
def serving(steps: Steps) -> Iterator[Path]:
    """Gives the path for --steps. What keeps the steps from running is raised at the end."""
    # Not in the runner's folder: a socket's path may have only 107 bytes.
    with tempfile.TemporaryDirectory(prefix="rdmasim-", dir="/tmp") as folder:
        with StepServer(Path(folder, "steps"), steps) as server:
            thread = threading.Thread(target=server.serve_forever, args=(SHUTDOWN_POLL_SECONDS,))
            thread.start()
            try:
                yield Path(folder, "steps")
            finally:
                server.shutdown()
                thread.join()
                if server.errors:
                    raise server.errors[0]

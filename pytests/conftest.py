import os
import shutil
import tempfile
from pathlib import Path

import pytest

from harness import BUILD, RDMASIM


@pytest.fixture
def open_folder():
    """A folder that any user can write to."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.fixture(params=["root", "user"])
def caller(request, open_folder):
    """Arguments for the harness that make root, or an ordinary user, the caller."""
    if os.geteuid() != 0:
        prefix = ["unshare", "--map-root-user"] if request.param == "root" else []
        return {"command": [*prefix, *RDMASIM]}
    if request.param == "root":
        return {}
    for part in ("bin", "lib"):
        shutil.copytree(BUILD / part, open_folder / part)
    return {"command": ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups",
                        str(open_folder / "bin/rdmasim")], "cwd": open_folder}

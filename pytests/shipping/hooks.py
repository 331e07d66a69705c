"""Has setuptools build the command and the preload, which pyproject.toml puts into the wheel."""

import os
import subprocess

from setuptools.command.build_py import build_py


class BuildWithMake(build_py):  # type: ignore[misc]
    def run(self) -> None:
        words = ["make", "-s", f"-j{os.cpu_count() or 1}", "BUILD=build", "all"]
        if subprocess.run(words, check=False).returncode:
            raise SystemExit("rdmasim could not be built; docs/installing.md lists what it needs")
        super().run()

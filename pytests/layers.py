"""The layers of the C code, as docs/architecture.md lists them, and what breaks them."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

ROW = re.compile(r"^\| `([\w/.]+)` \|.*\| ([^|]*) \|$", re.MULTILINE)
INCLUDE = re.compile(r'^#include "((?:shim|sim|traces)/[^"]+)"', re.MULTILINE)


class Layers:
    """Each row of the table names a layer, and in its last cell those that it rests on."""

    def __init__(self, page: str) -> None:
        self.may_use: dict[str, set[str]] = {}
        for name, below in ROW.findall(page):
            self.may_use[name] = {name}
            for lower in re.findall(r"`([\w/.]+)`", below):
                # Only an earlier row can be named, so there is no cycle.
                self.may_use[name] |= self.may_use[lower]

    def of(self, file: str) -> str:
        holders = [name for name in self.may_use if file.startswith(name)]
        if not holders:
            raise LookupError(f"{file} is in no layer")
        return max(holders, key=len)

    def violations(self, uses: Iterable[tuple[str, str, str]]) -> list[str]:
        return sorted(f"{user} uses {what} of {self.of(used)}" for user, used, what in uses
                      if self.of(used) not in self.may_use[self.of(user)])


def includes(root: Path) -> Iterator[tuple[str, str, str]]:
    for top in ("traces", "shim", "sim"):
        for file in (root / top).rglob("*.[chS]"):
            for header in INCLUDE.findall(file.read_text()):
                yield str(file.relative_to(root)), header, header


def references(root: Path, objects: Path) -> Iterator[tuple[str, str, str]]:
    """Between the objects of one program. Those of a source that has gone are left out."""
    names = [str(path.relative_to(objects)) for path in objects.rglob("*.o")]
    listing = subprocess.check_output(
        ["nm", "-AgP", *(name for name in names if (root / name[:-2]).exists())],
        cwd=objects, text=True)
    symbols = re.findall(r"^(.*)\.o: (\S+) (\w)", listing, re.MULTILINE)
    owners = {name: file for file, name, kind in symbols if kind not in "Uw"}
    for file, name, kind in symbols:
        # The preload defines some of the names that it also calls in other libraries.
        if kind == "U" and name in owners and not name.startswith(("ibv_", "rdma_", "dl")):
            yield file, owners[name], name

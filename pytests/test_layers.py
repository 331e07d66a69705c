"""Each folder includes, and links against, only the layers below it."""

import pytest

from harness import BUILD, ROOT
from layers import Layers, includes, references

LAYERS = Layers((ROOT / "docs/architecture.md").read_text())


def test_includes():
    uses = list(includes(ROOT))
    assert len(uses) > 500 and LAYERS.violations(uses) == []


@pytest.mark.parametrize("program", ["command", "preload"])
def test_symbols(program):
    uses = list(references(ROOT, BUILD / program))
    assert len(uses) > 200 and LAYERS.violations(uses) == []


def test_an_upward_use_is_caught():
    assert LAYERS.violations([("sim/sched/a.c", "sim/kernel/b.c", "f"),
                              ("sim/sched/a.c", "traces/base/b.c", "g"),
                              ("shim/device/a.c", "shim/sim/b.c", "h")]) == [
        "shim/device/a.c uses h of shim/sim/", "sim/sched/a.c uses f of sim/kernel/"]

"""The probes, against what real Soft-RoCE answered and against the rules."""

from pathlib import Path

import pytest

from harness import PROBE, passes

FOLDER = Path(__file__).parent / "conformance"
CASES = sorted(path.stem for path in (FOLDER / "expected").glob("*.txt"))

# Bugs of the driver that the rxe profile does not copy; docs/fidelity.md gives the reasons.
NOT_COPIED = ["mw_beyond_window", "post_refused_then_rts"]


def answer(case, profile):
    return passes(f"{PROBE} {case}", f"--profile {profile} --checks off").out


def measured(case):
    return (FOLDER / f"expected/{case}.txt").read_text()


def by_the_rules(case):
    path = FOLDER / f"by-the-rules/{case}.txt"
    return path.read_text() if path.exists() else measured(case)


def test_all_probes_are_there():
    assert len(CASES) == 86


@pytest.mark.parametrize("case", CASES)
def test_rxe_answers_as_soft_roce_did(case):
    assert answer(case, "rxe") == (by_the_rules if case in NOT_COPIED else measured)(case)


@pytest.mark.sanitized
@pytest.mark.parametrize("case", CASES)
def test_roce_answers_by_the_rules(case):
    assert answer(case, "roce") == by_the_rules(case)

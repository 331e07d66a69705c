import pytest


@pytest.mark.simulator_only("a real device cannot prove a hang")
def test_buggy(scenario):
    result = scenario.buggy()
    assert result.verdict == "hang"
    assert result.cause.kind == "endless-rnr" and "A reset" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

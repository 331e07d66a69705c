import pytest


@pytest.mark.simulator_only("a real device cannot prove a hang")
def test_buggy(scenario):
    result = scenario.buggy()
    assert "REJECTED" in result.host(2).stdout and result.verdict == "hang"
    assert result.cause.kind == "unacked-event"


def test_fixed(scenario):
    scenario.check_fixed()

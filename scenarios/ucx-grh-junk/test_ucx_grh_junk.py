import pytest


@pytest.mark.simulator_only("Soft-RoCE zeroes those bytes")
def test_buggy(scenario):
    result = scenario.buggy()
    assert "dropped a datagram" in result.host(1).stderr
    assert result.finding("exit") and scenario.buggy(profile="rxe").passed


def test_fixed(scenario):
    scenario.check_fixed()

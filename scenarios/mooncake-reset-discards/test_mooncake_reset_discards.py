import pytest


@pytest.mark.simulator_only("the program stalls for a minute before it says so")
def test_buggy(scenario):
    result = scenario.buggy()
    assert "stalled for 60 s" in result.host(2).stderr
    assert "4 signalled sends" in result.finding("work-discarded").message


def test_fixed(scenario):
    scenario.check_fixed()

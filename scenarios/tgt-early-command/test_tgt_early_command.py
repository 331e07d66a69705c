import pytest


def test_buggy(scenario):
    assert "login failed" in scenario.buggy().host(1).stderr


@pytest.mark.simulator_only("it searches")
def test_explore_names_the_two_completions(scenario, rdmasim):
    (failure,) = rdmasim.explore(*scenario.commands("buggy"), runs=40).failures
    first, second = (operation["what"] for operation in failure.json["race"])
    assert "completes receive 2" in first and "completes request 1 (SEND)" in second


def test_fixed(scenario):
    scenario.check_fixed()

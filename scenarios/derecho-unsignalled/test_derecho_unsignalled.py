import pytest


@pytest.mark.simulator_only("Soft-RoCE frees a slot when its work is done")
def test_buggy(scenario):
    result = scenario.buggy()
    assert "ibv_post_send: ENOMEM" in result.host(2).stderr
    assert result.cause.kind == "send-queue-only-fills"


def test_fixed(scenario):
    scenario.check_fixed()

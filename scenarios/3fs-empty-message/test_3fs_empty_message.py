import pytest


@pytest.mark.simulator_only("Soft-RoCE takes a retry_cnt of 7 to mean for ever")
def test_buggy(scenario):
    result = scenario.buggy()
    assert "status 12" in result.host(2).stderr and not result.events("ibv_poll_cq", host=1)
    assert result.cause.kind == "injected-fault" and "SEND of 0 bytes" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

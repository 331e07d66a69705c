import pytest


@pytest.mark.simulator_only("Soft-RoCE zeroes those bytes")
def test_buggy(scenario):
    result = scenario.buggy()
    assert "dropped a datagram" in result.host(1).stderr
    assert result.cause.kind == "undefined-grh" and result.cause.stack[0].startswith("serve")
    assert scenario.buggy(settings={"grh_junk": 0}).passed


def test_fixed(scenario):
    scenario.check_fixed()

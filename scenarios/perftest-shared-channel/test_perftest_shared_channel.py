import pytest


def test_buggy(scenario):
    result = scenario.buggy()
    assert "the event was not the send's" in result.host(2).stderr
    assert result.cause.kind == "event-for-other-cq" and result.cause.host == "host2"


def test_fixed(scenario):
    scenario.check_fixed()


@pytest.mark.simulator_only("the failure needs its timing")
def test_debians_perftest(rdmasim):
    result = rdmasim.run("ib_send_lat -n 30 -e", "ib_send_lat -n 30 -e host1",
                         choice="host2.qp1.sent.4=20us")
    assert result.cause.kind == "queue-full"

import pytest


def test_buggy(scenario):
    result = scenario.buggy()
    assert "REJECTED, status 8" in result.host(2).stderr
    assert result.cause.kind == "no-listener" and "began to listen" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()


@pytest.mark.simulator_only("the failure needs its timing")
def test_debians_perftest(rdmasim):
    result = rdmasim.run("ib_send_bw -n 30 -R", "ib_send_bw -n 30 -R host1",
                         choice="host1.t1.before.rdma_listen.2=5ms")
    assert result.cause.kind == "no-listener"

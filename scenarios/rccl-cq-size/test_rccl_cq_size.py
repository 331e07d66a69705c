def test_buggy(scenario):
    result = scenario.buggy()
    assert "ibv_poll_cq failed" in result.host(1).stderr
    assert result.cause.kind == "cq-overrun"


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert "RTR: ETIMEDOUT" in result.host(2).stderr
    assert result.cause.kind == "no-route" and "is on the peer's rail" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

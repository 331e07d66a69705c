def test_buggy(scenario):
    result = scenario.buggy()
    assert "session 2 got the message of session 1" in result.host(1).stderr
    assert "stale-message" in result.kinds


def test_fixed(scenario):
    scenario.check_fixed()

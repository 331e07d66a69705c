def test_buggy(scenario):
    result = scenario.buggy()
    assert "status 10" in result.host(2).stderr
    assert result.cause.kind == "stale-key"
    assert "deregistered" in [mark["what"] for mark in result.cause.history]


def test_fixed(scenario):
    scenario.check_fixed()

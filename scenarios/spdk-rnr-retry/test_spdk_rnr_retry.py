def test_buggy(scenario):
    result = scenario.buggy()
    assert "status 13" in result.host(2).stderr
    assert result.cause.kind == "receiver-not-ready" and "too late" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert "status 10" in result.host(2).stderr
    assert result.cause.kind == "missing-access" and "REMOTE_ATOMIC" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

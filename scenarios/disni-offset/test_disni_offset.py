def test_buggy(scenario):
    result = scenario.buggy()
    assert "did not take effect" in result.host(1).stderr
    assert result.cause.kind == "out-of-range" and "8 bytes past the end" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

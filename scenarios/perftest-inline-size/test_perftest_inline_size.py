def test_buggy(scenario):
    result = scenario.buggy()
    assert "unable to create the QP" in result.host(1).stderr
    assert result.cause.kind == "device-limit" and "max_inline_data is 220" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

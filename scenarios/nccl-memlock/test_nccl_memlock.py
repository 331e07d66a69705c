def test_buggy(scenario):
    result = scenario.buggy()
    assert "Cannot allocate memory" in result.host(1).stderr
    assert result.cause.kind == "memlock-limit" and "64 KiB" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

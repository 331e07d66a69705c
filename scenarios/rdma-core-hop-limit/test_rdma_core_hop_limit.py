def test_buggy(scenario):
    result = scenario.buggy()
    assert result.verdict == "hang"
    assert result.cause.kind == "hop-limit" and "198.51.100.1/24" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert result.verdict == "hang"
    assert result.cause.kind == "partition-mismatch" and "Index 1" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert "the data is old" in result.host(1).stderr
    assert result.cause.kind == "relaxed-order"


def test_fixed(scenario):
    scenario.check_fixed()

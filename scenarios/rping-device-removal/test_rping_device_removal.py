def test_buggy(scenario):
    result = scenario.buggy()
    assert result.verdict == "hang" and result.cause.kind == "injected-fault"
    assert result.finding("deadlock").host == "host2"


def test_fixed(scenario):
    scenario.check_fixed()

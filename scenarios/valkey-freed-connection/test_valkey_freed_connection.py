def test_buggy(scenario):
    result = scenario.buggy()
    assert not result.passed
    assert result.cause.kind == "use-after-destroy" and result.cause.host == "host1"


def test_fixed(scenario):
    scenario.check_fixed()

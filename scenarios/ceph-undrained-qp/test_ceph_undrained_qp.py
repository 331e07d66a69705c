def test_buggy(scenario):
    result = scenario.buggy()
    assert not result.passed
    assert result.cause.kind == "use-after-destroy" and "qp 1" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

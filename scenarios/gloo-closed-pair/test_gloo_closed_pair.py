def test_buggy(scenario):
    result = scenario.buggy()
    assert result.cause.kind == "use-after-destroy"
    assert result.cause.history[0]["thread_name"] == "device-loop"


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert result.verdict == "hang" and result.cause.kind == "mishandled-fault"
    assert any(frame.startswith("take_completions") for frame in result.cause.stack)
    assert result.finding("deadlock").host == "host2"


def test_fixed(scenario):
    scenario.check_fixed()

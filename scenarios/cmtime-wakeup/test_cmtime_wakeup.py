def test_buggy(scenario):
    result = scenario.buggy()
    assert result.verdict == "crash" and result.host(1).signal == 11
    assert result.cause.kind == "crash" and result.cause.stack[0].startswith("accept_all")


def test_fixed(scenario):
    scenario.check_fixed()

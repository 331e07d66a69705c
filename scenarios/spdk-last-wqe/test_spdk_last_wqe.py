def test_buggy(scenario):
    result = scenario.buggy()
    assert result.verdict == "hang" and not result.events("ibv_destroy_qp")
    assert result.cause.kind == "event-never-comes"


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert result.verdict == "hang" and "in ibv_destroy_cq" in result.finding("hang").message
    assert result.cause.kind == "unacked-event"


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert "ibv_post_send: ENOMEM" in result.host(2).stderr
    assert result.cause.kind == "queue-full"


def test_fixed(scenario):
    scenario.check_fixed()

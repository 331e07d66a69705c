def test_buggy(scenario):
    result = scenario.buggy()
    assert "replies: B B" in result.host(2).stderr
    assert result.cause.kind == "send-buffer-changed"


def test_fixed(scenario):
    scenario.check_fixed()

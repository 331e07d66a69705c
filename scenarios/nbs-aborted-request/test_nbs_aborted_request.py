def test_buggy(scenario):
    result = scenario.buggy()
    assert "request 2 came twice" in result.host(1).stderr
    assert result.cause.kind == "buffer-reused"
    assert not result.events("ibv_poll_cq", status="REM_ACCESS_ERR")


def test_fixed(scenario):
    scenario.check_fixed()

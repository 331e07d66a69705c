def test_buggy(scenario):
    result = scenario.buggy()
    statuses = [event["status"] for event in result.events("ibv_poll_cq", host=2)]
    assert set(statuses[statuses.index("RETRY_EXC_ERR") + 1:]) == {"WR_FLUSH_ERR"}
    assert result.finding("post-after-error").severity == "error"


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert result.cause.kind == "congestion" and "4 senders" in result.cause.message
    assert "RETRY_EXC_ERR" in result.cause.message


def test_the_buggy_form_works_on_a_quiet_network(scenario):
    assert scenario.buggy(settings={"host2.devices": 1}).passed


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario, rdmasim):
    result = scenario.buggy()
    assert "round B read A" in result.host(2).stderr
    assert rdmasim.backend != "sim" or result.cause.kind == "stale-registration"


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario, rdmasim):
    result = scenario.buggy()
    assert "a bad descriptor of 196 bytes" in result.host(2).stderr
    assert rdmasim.backend != "sim" or scenario.buggy(profile="iwarp").passed


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert "the call timed out" in result.host(2).stderr
    assert result.finding("missed-completion").host == "host1"


def test_fixed(scenario):
    scenario.check_fixed()

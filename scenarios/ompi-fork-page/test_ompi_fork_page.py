def test_buggy(scenario):
    result = scenario.buggy()
    assert "the child died of signal 11" in result.host(1).stderr
    assert "SIGSEGV" in result.finding("crash").message


def test_fixed(scenario):
    scenario.check_fixed()

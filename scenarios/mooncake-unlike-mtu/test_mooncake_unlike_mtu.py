def test_buggy(scenario):
    result = scenario.buggy()
    assert "status 9" in result.host(2).stderr
    assert result.cause.kind == "path-mtu-mismatch"


def test_fixed(scenario):
    scenario.check_fixed()

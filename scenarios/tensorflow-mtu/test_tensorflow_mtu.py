def test_buggy(scenario):
    result = scenario.buggy()
    assert result.host(2).stdout == "wrote 64 bytes\n" and "status 12" in result.host(2).stderr
    assert result.cause.kind == "path-mtu-too-large"
    assert scenario.buggy(profile="ib", settings={"mtu": 4096}).passed


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert "cannot resolve" in result.host(1).stdout and result.host(2).signal == 11
    assert result.cause.kind == "unreachable-gid" and "index 3" in result.cause.message
    assert result.finding("crash").stack[0].startswith("call program.c")
    for table in ("ipv4-v1,ipv4-v2", "link-v1,link-v2"):
        assert scenario.buggy(settings={"gids": table}).passed


def test_fixed(scenario):
    scenario.check_fixed()

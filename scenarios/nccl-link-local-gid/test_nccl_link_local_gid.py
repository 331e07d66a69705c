def test_buggy(scenario):
    result = scenario.buggy()
    assert "RTR: ETIMEDOUT" in result.host(2).stderr
    assert result.cause.kind == "unreachable-gid" and "GID index 3" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

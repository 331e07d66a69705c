def test_buggy(scenario):
    result = scenario.buggy()
    assert "the block holds 0, and the start of the pool 42" in result.host(1).stderr
    assert result.cause.kind == "dmabuf-offset" and "offset 0x3000" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

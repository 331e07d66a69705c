def test_buggy(scenario):
    result = scenario.buggy()
    assert "RTR: EINVAL" in result.host(1).stderr
    assert result.cause.kind == "missing-grh"
    assert scenario.buggy(settings={"grh_required": False}).passed


def test_fixed(scenario):
    scenario.check_fixed()

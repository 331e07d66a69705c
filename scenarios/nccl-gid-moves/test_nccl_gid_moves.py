def test_buggy(scenario):
    result = scenario.buggy()
    assert "cannot move the QP to RTR" in result.host(1).stderr
    assert result.events("ibv_modify_qp", errno="ENODATA")
    assert "is empty" in result.finding("injected-fault").message


def test_fixed(scenario):
    scenario.check_fixed()

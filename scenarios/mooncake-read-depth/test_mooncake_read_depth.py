def test_buggy(scenario):
    result = scenario.buggy()
    assert result.host(1).output == "QP 1 is ready\ncannot move the QP to RTR: EINVAL\n"
    assert result.cause.kind == "device-limit" and "max_res_rd_atom" in result.cause.message


def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario, rdmasim):
    result = scenario.buggy()
    assert result.verdict == "timeout"
    if rdmasim.backend == "sim":
        assert result.cause.kind == "mishandled-fault"
        assert result.cause.stack[0].startswith("write_request ")


def test_fixed(scenario):
    assert "error writing to the server" in scenario.check_fixed().host(2).stdout

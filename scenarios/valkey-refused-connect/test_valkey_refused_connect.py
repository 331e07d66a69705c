def test_buggy(scenario, rdmasim):
    result = scenario.buggy()
    assert result.verdict == "crash" and result.cause.kind == "no-listener"
    assert rdmasim.backend != "sim" or "0x0, at send_command program.c:" in result.cause.message


def test_fixed(scenario):
    assert "could not connect" in scenario.check_fixed().host(2).stdout

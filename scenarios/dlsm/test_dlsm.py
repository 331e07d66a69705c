def test_buggy(scenario, rdmasim):
    result = scenario.buggy()
    assert result.host(2).stdout.splitlines() == [
        "the call worked", "status 0xc, vendor syndrome 0x81",
        *["status 0x5, vendor syndrome 0xf9"] * 10]
    assert result.cause.kind == "path-mtu-too-large"
    assert "10 later requests were flushed" in result.cause.message
    assert rdmasim.run("ib_write_bw -n 5", "ib_write_bw -n 5 host1", plan=scenario.plan).passed


def test_fixed(scenario):
    scenario.check_fixed()

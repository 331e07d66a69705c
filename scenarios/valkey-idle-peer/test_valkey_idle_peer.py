def test_buggy(scenario, rdmasim):
    result = scenario.buggy()
    assert result.verdict == "hang" and "in rdma_get_cm_event" in result.finding("hang").message
    assert result.cause.kind == "mishandled-fault" and result.cause.host == "host1"
    killed = rdmasim.run(*scenario.commands("buggy"), faults="kill host=2 at=2s")
    assert killed.host(1).exit == 0


def test_fixed(scenario):
    scenario.check_fixed()

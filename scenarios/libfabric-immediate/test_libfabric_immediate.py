def test_buggy(scenario):
    result = scenario.buggy()
    assert "received 0xffffffff89abcdef" in result.host(1).stderr
    assert result.events("ibv_poll_cq", host=1, opcode="RECV_RDMA_WITH_IMM", imm="0xefcdab89")


def test_fixed(scenario):
    scenario.check_fixed()

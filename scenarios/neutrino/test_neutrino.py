import pytest


@pytest.mark.rdmasim(profiles=["iwarp"])
def test_iwarp_refuses_rts(scenario):
    result = scenario.buggy()
    assert "RTS: EINVAL" in result.host(1).stderr and result.cause.kind == "iwarp-manual-connect"


@pytest.mark.rdmasim(profiles=["roce", "rxe"])
def test_roce_refuses_rtr(scenario):
    result = scenario.buggy()
    assert "RTR: EINVAL" in result.host(1).stderr and result.cause.kind == "missing-grh"


@pytest.mark.rdmasim(profiles=["ib"])
def test_infiniband_passes(scenario):
    assert scenario.buggy().passed


@pytest.mark.rdmasim(profiles=["roce", "rxe", "ib", "iwarp"])
def test_fixed(scenario):
    scenario.check_fixed()

def test_buggy(scenario):
    result = scenario.buggy()
    assert "REJECTED, status -111" in result.host(2).stderr
    assert result.cause.kind == "connect-failed" and "a backlog of 1" in result.cause.message


def test_on_roce_it_only_costs_time(scenario):
    result = scenario.buggy(profile="roce")
    assert result.passed and "connect-resent" in [finding.kind for finding in result.findings]


def test_fixed(scenario):
    scenario.check_fixed()

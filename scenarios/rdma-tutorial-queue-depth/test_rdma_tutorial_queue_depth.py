def test_buggy(scenario):
    result = scenario.buggy()
    assert result.cause.kind == "device-limit" and "allows 8192" in result.cause.message


def test_the_default_profile_warns(scenario):
    result = scenario.buggy(profile="roce")
    assert result.passed and "connectx-refuses" in [finding.kind for finding in result.findings]


def test_fixed(scenario):
    scenario.check_fixed()

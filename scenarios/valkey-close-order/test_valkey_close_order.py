def test_buggy(scenario):
    result = scenario.buggy()
    busy = [f for f in result.findings if f.kind == "object-busy"]
    assert result.passed and [(f.severity, f.count) for f in busy] == [("warning", 3)] * 3
    assert "never repeated" in busy[0].message and busy[0].stack[0].startswith("serve_one")


def test_fixed(scenario):
    assert not [f for f in scenario.check_fixed().findings if f.severity != "note"]

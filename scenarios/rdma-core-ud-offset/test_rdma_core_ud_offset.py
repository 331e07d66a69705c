def test_buggy(scenario):
    result = scenario.buggy()
    assert result.host(1).output == "byte_len 104\ninvalid data\n"
    assert result.verdict == "fail"


def test_fixed(scenario):
    scenario.check_fixed()

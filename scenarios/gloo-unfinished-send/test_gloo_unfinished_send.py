def test_buggy(scenario):
    result = scenario.buggy()
    crash = next(finding for finding in result.findings if finding.kind == "crash")
    assert "not yet polled the completion of its SEND of 4 bytes" in crash.message
    assert crash.stack[0].startswith("destroy_buffer ")
    assert any(frame.startswith("send_notification ") for frame in crash.history[1]["stack"])


def test_fixed(scenario):
    scenario.check_fixed()

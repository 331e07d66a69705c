import pytest


def test_keys_are_lost(scenario):
    result = scenario["keys"].buggy()
    assert "no metadata" in result.host(2).stderr and result.verdict == "crash"
    assert result.json["virtual_ns"] > 10 * 10**9
    assert result.cause.kind == "cm-event-after-ack" and "take_keys" in result.cause.stack[0]


def test_the_bug_is_found_where_it_happens_to_work(scenario):
    result = scenario["keys"].buggy(poison=False)
    assert result.host(2).exit == 0 and result.cause.kind == "cm-event-after-ack"


@pytest.mark.simulator_only("a real device cannot prove a hang")
def test_the_second_iteration_hangs(scenario):
    assert scenario["replies"].buggy("1").passed
    result = scenario["replies"].buggy("2")
    assert result.verdict == "hang" and result.host(2).stdout == "got a reply\n"
    assert result.cause.kind == "endless-spin"


@pytest.mark.parametrize("name", ["keys", "replies"])
def test_fixed(scenario, name):
    scenario[name].check_fixed("2")

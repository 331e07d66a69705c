import pytest


def test_stale_values(scenario):
    result = scenario["stale"].buggy()
    assert result.host(2).stdout.split() == ["0", "1", "1", "3", "3", "4"]
    assert result.cause.kind == "early-read"


def test_one_value_repeats_and_then_both_hang(scenario):
    result = scenario["pingpong"].buggy("64")
    assert result.verdict == "hang" and result.host(1).stdout.split()[-3:] == ["6", "7", "7"]
    assert result.cause.kind == "mishandled-fault" and "retry_cnt is 0" in result.cause.message
    assert "went on although ibv_poll_cq gave IBV_WC_RETRY_EXC_ERR" in result.cause.message
    assert {f.host for f in result.findings if f.kind == "post-after-error"} == {"host1", "host2"}


def test_one_way_deadlock(scenario):
    result = scenario["oneway"].buggy()
    assert result.verdict == "hang" and "status 0xd" in result.host(2).stdout
    assert result.cause.kind == "receiver-not-ready"


@pytest.mark.simulator_only("the failure needs the simulator's 'set burst'")
def test_large_messages_hang(scenario, rdmasim):
    def run(form, size):
        return rdmasim.run(*scenario["pingpong"].commands(form, size), plan=scenario["burst"].plan)

    assert run("buggy", "16384").passed and run("fixed", "32768").passed
    result = run("buggy", "32768")
    assert result.verdict == "hang"
    assert result.cause.kind == "no-answer" and "burst" in result.cause.message


@pytest.mark.parametrize("name", ["stale", "pingpong", "oneway"])
def test_fixed(scenario, name):
    scenario[name].check_fixed("64")

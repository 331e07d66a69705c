"""What a poller does while an injected delay holds up what it waits for."""
from harness import BUILD, repeats

POLLERS = BUILD / "programs/pollers"
DELAY = "--choice host1.t1.before.ibv_post_send.1=40ms"


def test_a_loop_that_only_repeats_itself_need_not_run():
    outcome = repeats(f"{POLLERS} polls_until_done", DELAY)
    assert outcome.facts["done"] == "1" and int(outcome.facts["polls"]) < 10_000
    assert 40e6 < outcome.result["virtual_ns"] < 41e6


def test_a_budget_of_polls_still_runs_out():
    assert repeats(f"{POLLERS} has_a_budget", DELAY).facts == {"polls": "100000", "done": "0"}

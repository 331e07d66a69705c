"""The search: what it finds, how it shrinks, and that it finds nothing in sound programs."""

import json
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

from harness import EXCHANGE, PINGPONG, RDMASIM, ROOT, call, run, scenario, with_result

SHORT_PINGPONG = PINGPONG.replace("-c", "-n 5 -r 8")
RACE = scenario("spdk-rnr-retry")
TIMING_BUGS = [plan for plan in sorted(ROOT.glob("scenarios/*/*.plan"))
               if "\nchoice" in plan.read_text() and "\nfault" not in plan.read_text()]

# What docs/explore.md promises for these bugs.
MAX_RUNS = 50
MAX_NON_DEFAULT_CHOICES = 2


@pytest.fixture
def explore(tmp_path):
    def search(commands, options):
        outcome = call("explore", "--out", tmp_path / "out", "--json", "-",
                       *shlex.split(f"{options} -- {commands}"))
        assert outcome.status in (0, 1), outcome.err
        return json.loads(outcome.out)["failures"]
    return search


@pytest.mark.slow
@pytest.mark.parametrize("plan", TIMING_BUGS, ids=lambda plan: f"{plan.parent.name}/{plan.stem}")
def test_timing_bugs_are_found_without_their_plans(explore, plan):
    commands = scenario(f"{plan.parent.name}/{plan.stem}")
    failure, = explore(commands, f"--runs {MAX_RUNS} --max-failures 1 --jobs 1")
    assert 0 < failure["departures"] <= MAX_NON_DEFAULT_CHOICES
    assert run(commands, f"--plan {failure['plan']}").digest == failure["digest"]
    replay = with_result("replay", f"--yes {failure['trace']}")
    assert replay.verdict == failure["verdict"] != "pass"


def test_every_timing_bug_in_the_manual_is_searched_for():
    rows = re.findall(r"^\| `([\w/-]+)` \| (\d+) \| [\w ]+ \|$",
                      (ROOT / "docs/explore.md").read_text(), re.MULTILINE)
    assert {name for name, _ in rows} == {
        f"{plan.parent.name}/{plan.stem}".removesuffix("/program") for plan in TIMING_BUGS}
    assert max(int(runs) for _, runs in rows) <= MAX_RUNS


def test_jobs_and_splitting_change_nothing(explore):
    def found(options):
        return [(each["first_seed"], each["count"], each["digest"])
                for each in explore(RACE, options)]

    whole = found("--runs 24 --jobs 1")
    assert whole and found("--runs 24 --jobs 3") == whole
    halves = found("--runs 12") + found("--first-seed 12 --runs 12")
    assert sum(count for _, count, _ in halves) == sum(count for _, count, _ in whole)


def test_without_shrinking_the_plan_is_longer_and_still_fails(explore):
    shrunk = explore(RACE, "--runs 12")[0]
    whole = explore(RACE, "--runs 12 --shrink-runs 0")[0]
    assert whole["departures"] > shrunk["departures"]
    assert run(RACE, f"--plan {whole['plan']}").verdict == whole["verdict"] != "pass"


def test_help_lists_only_what_explore_takes():
    text = call("explore", "--help").out
    assert "(60s)" in text and "--fault-classes" in text
    assert "--pcap" not in text and "--backend" not in text


@pytest.mark.sanitized
def test_the_story_names_the_location(explore):
    assert "program.c:" in " ".join(explore(RACE, "--runs 12")[0]["story"])


def test_ctrl_c_keeps_what_was_found(tmp_path):
    script = f"echo >> {tmp_path}/runs; exit 1"
    search = subprocess.Popen([*RDMASIM, "explore", "--runs", "1000000", "--out", tmp_path / "out",
                               "--", "sh", "-c", script], stderr=subprocess.PIPE, text=True)
    for _ in range(3000):
        if (tmp_path / "runs").exists() and (tmp_path / "runs").stat().st_size > 8:
            break
        time.sleep(0.01)
    search.send_signal(signal.SIGINT)
    assert "interrupted" in search.communicate(timeout=60)[1] and search.returncode == 1
    assert {path.suffix for path in (tmp_path / "out").iterdir()} >= {".plan", ".trace"}


def test_sound_programs_survive_recoverable_faults(explore):
    assert not explore(scenario("spdk-rnr-retry", "fixed"), "--faults recoverable --runs 40")
    assert not explore("rping -s -C 3 -V ::: rping -c -a host1 -C 3 -V",
                       "--faults recoverable --runs 40")


def test_a_lost_last_ack_fails_a_program_that_does_not_wait_for_its_peer(explore):
    failure, = explore(SHORT_PINGPONG, "--faults recoverable --runs 200 --max-failures 1 "
                       "--shrink-runs 0")
    assert "peer-gone" in failure["id"]


@pytest.mark.sanitized
def test_recoverable_faults_are_injected(explore):
    """The test above would pass if none were. This client fails if a send needed a retry."""
    client = f"! {EXCHANGE} rc 8 host1 | grep slowest_ms=[0-9][0-9][0-9]"
    commands = f"{EXCHANGE} rc 8 ::: sh -c '{client}'"
    assert not explore(commands, "--max-delay 1ms --runs 8")
    failure, = explore(commands, "--max-delay 1ms --runs 8 --faults recoverable")
    assert re.search(r"^choice host\d\.(loss|flap)\.", Path(failure["plan"]).read_text(), re.M)


@pytest.mark.sanitized
def test_fatal_faults_find_a_server_that_never_notices(explore):
    failures = explore(scenario("valkey-idle-peer"), "--fault-classes fatal --runs 24")
    assert {each["verdict"] for each in failures} == {"hang"}


def test_failing_calls_finds_a_peer_left_waiting(explore):
    failures = explore(SHORT_PINGPONG.replace("-n 5", "-e -n 2"), "--faults calls --runs 60")
    assert failures and all("fail-call" in each["faults"][0]["rule"] for each in failures)


def test_a_failure_under_a_users_choice_is_not_put_down_to_the_default_schedule(explore):
    (plain,) = explore("false", "--runs 1")
    (forced,) = explore("false", "--runs 1 --choice host1.t1.before.read.1=1us")
    assert "default schedule" in json.dumps(plain) and "default schedule" not in json.dumps(forced)
    assert "choices that you gave" in json.dumps(forced)

"""The Python API, without the pytest plugin: its keywords reach the right options."""

import pytest

from harness import scenario
from rdmasim import Error, Runner

RPING = ("rping -s -C 3 -V", "rping -c -a host1 -C 3 -V")
RULE = "stale-buffer host=1 op=read when=2"


@pytest.mark.parametrize("keyword", ["fault_classes", "troubles"])
def test_fault_classes_under_either_name(keyword, tmp_path):
    commands, runner = scenario("valkey-idle-peer").split(" ::: "), Runner(tmp_path)
    with pytest.raises(Error, match="the nearest is 'fatal'"):
        runner.explore(*commands, **{keyword: ["calls", "fatl"]})
    assert runner.explore(*commands, runs=8).passed
    failure = runner.explore(*commands, runs=8, **{keyword: "fatal"}).failures[0]
    assert failure.verdict == "hang" and failure.json["faults"]


def test_a_failure_has_its_counts_under_both_names(tmp_path):
    failure, = Runner(tmp_path).explore("false", runs=3).failures
    assert (failure.failed_runs, failure.non_default_choices) == (3, 0)
    assert (failure.count, failure.departures) == (3, 0)


@pytest.mark.parametrize("defaults, options", [
    ({}, {"faults": RULE}), ({}, {"fault": RULE}), ({"fault": [RULE]}, {})])
def test_no_rule_is_dropped(defaults, options, tmp_path):
    result = Runner(tmp_path, **defaults).run(*RPING, **options)
    assert result.json["faults"] == [{"rule": RULE, "fired": 1}]


def test_settings_add_to_the_default_ones(tmp_path):
    result = Runner(tmp_path, set="device=own0").run("ibv_devices", settings={"devices": 2})
    assert "own0" in result.host(1).stdout and "own1" in result.host(1).stdout

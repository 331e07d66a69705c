"""What a search offers a CI job: an early stop, baselines, JUnit, merging, and honest warnings."""

import json
import shlex
from xml.etree import ElementTree

import pytest

from harness import call, passes, scenario

RACE = shlex.split(scenario("spdk-rnr-retry"))


def search(folder, name, *words):
    outcome = call("explore", "--out", folder, "--json", folder / name, "--shrink-runs", "0",
                   *words, cwd=folder)
    return outcome, json.loads((folder / name).read_text())


def cases(path):
    return [(case.get("name"), [part.tag for part in case])
            for case in ElementTree.parse(path).iter("testcase")]


def test_it_stops_at_the_same_run_whatever_the_jobs(tmp_path):
    results = [search(tmp_path, "j", "--max-failures", "1", "--jobs", jobs, "--", *RACE)[1]
               for jobs in "15"]
    assert results[0]["runs"] == results[1]["runs"] == results[0]["failures"][0]["first_seed"] + 1
    assert [len(result["failures"]) for result in results] == [1, 1]


@pytest.mark.slow
def test_baseline_junit_and_merge(tmp_path):
    _, first = search(tmp_path, "a", "--runs", "12", "--junit", "a.xml", "--", *RACE)
    ids = [failure["id"] for failure in first["failures"]]
    assert ids and cases(tmp_path / "a.xml") == [(it, ["failure"]) for it in ids]
    assert not [it for it in ids if "program.c:" in it]

    outcome, known = search(tmp_path, "k", "--runs", "12", "--baseline", "a", "--junit", "k.xml",
                            "--", *RACE)
    assert outcome.status == 0 and [it["id"] for it in known["known"]] == ids
    assert cases(tmp_path / "k.xml") == [("no new failure", []), *((it, ["skipped"]) for it in ids)]
    outcome, new = search(tmp_path, "n", "--runs", "1", "--baseline", "a", "--", "false")
    assert outcome.status == 1 and [it["id"] for it in new["failures"]] == ["fail"]

    merged = call("merge", "a", "n", "a", "--json", "all", "--junit", "all.xml", cwd=tmp_path)
    total = json.loads((tmp_path / "all").read_text())
    assert merged.status == 1 and total["runs"] == 25
    assert [it["count"] for it in total["failures"]] == [
        *(2 * it["count"] for it in first["failures"]), 1]
    assert len(cases(tmp_path / "all.xml")) == len(ids) + 1


def test_a_result_is_checked_and_its_text_stays_text(tmp_path):
    (tmp_path / "run").write_text('{"verdict": "pass"}')
    assert "not a result of" in call("merge", tmp_path / "run").err
    result = {"runs": 1, "failures": [{"id": "<a&\x1b\""}]}
    (tmp_path / "r").write_text("\ufeff" + json.dumps(result))
    assert call("merge", "r", "--junit", "x", cwd=tmp_path).status == 1
    assert cases(tmp_path / "x") == [('<a&\\x1b"', ["failure"])]
    assert call("merge", "r", "--json", "r", cwd=tmp_path).status == 2


def test_a_leftover_file_is_not_called_a_race(tmp_path):
    words = ["--runs", "4", "--jobs", "1", "--", "sh", "-c", "test ! -e journal && : >journal"]
    outcome, result = search(tmp_path, "j", *words)
    assert outcome.status == 2 and "--workdir" in outcome.err
    assert result["runs_interfere"] and not result["failures"]
    outcome, result = search(tmp_path, "j", "--workdir", "empty", *words)
    assert outcome.status == 0 and not result["runs_interfere"]


def test_forced_choices_that_did_not_take_are_named():
    outcome = passes("true", "--choice host1.start.1=5s --choice host1.wire.7=1us")
    assert [(it["name"], it["why"], it["granted"]) for it in outcome.result["ineffective_choices"]
            ] == [("host1.start.1", "cut", 100_000_000), ("host1.wire.7", "unused", None)]
    assert "host1.wire.7 never came up" in outcome.err
    assert not passes("true", "--choice host1.start.1=5ms").result["ineffective_choices"]

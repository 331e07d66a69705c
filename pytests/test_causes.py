"""Which finding is taken for the cause, and how its stacks read."""

import json
import shlex
import subprocess

import pytest

from harness import BUILD, PINGPONG, call, passes, run, scenario

MISTAKES = BUILD / "programs/mistakes"
CAUSES = BUILD / "programs/causes"


def cause(outcome):
    return next((f for f in outcome.result["findings"] if f["cause"]), None)


def only(outcome, kind):
    (finding,) = [f for f in outcome.result["findings"] if f["kind"] == kind]
    return finding


def explore(commands, folder, *options):
    outcome = call("explore", "--out", folder, "--json", folder / "result", *options, "--",
                   *shlex.split(commands))
    return json.loads((folder / "result").read_text())["failures"], outcome.err


def test_a_refusal_that_was_got_over_is_not_the_cause():
    outcome = run("sh -c 'sleep 0.05; exec rping -s -C 1' ::: sh -c "
                  "'until rping -c -a host1 -C 1; do sleep 0.1; done; echo wrong sum; exit 1'")
    assert outcome.message("no-listener") and not cause(outcome)
    assert "no finding explains this failure\n" in outcome.err
    assert "  host2 printed: wrong sum\n" in outcome.err


def test_a_program_that_succeeded_is_not_why_its_script_fails():
    outcome = run(f"sh -c '{MISTAKES} device_limit wrong; exit 1'")
    assert outcome.message("device-limit") and not cause(outcome)


def test_a_flush_after_a_disconnect_is_not_the_cause():
    outcome = run(f"{MISTAKES} flushed wrong ::: sh -c 'sleep 1; exit 1'")
    assert outcome.message("flushed") and not cause(outcome)


def test_a_failed_assertion_outlasts_the_lines_after_it(tmp_path):
    outcome = run("sh -c 'echo Assertion x failed; seq 20; exit 1'", f"--trace {tmp_path}/t")
    assert outcome.result["last_lines"] == {"host1": ["Assertion x failed", "18", "19", "20"]}
    assert "last_lines" not in call("show", "--summary", "--json", tmp_path / "t").out


def test_a_host_that_did_not_fail_shows_what_it_printed_before_the_failure():
    outcome = run("sh -c 'echo clue; sleep 0.2; seq 9' ::: sh -c 'sleep 0.1; exit 1'")
    assert outcome.result["last_lines"] == {"host1": ["clue"]}


def test_a_fault_that_is_reported_is_the_cause():
    outcome = run(PINGPONG, "--fault 'timeout host=2 op=send when=5' --time-limit 5s")
    assert cause(outcome)["kind"] == "injected-fault"


@pytest.mark.parametrize("case", ["mishandled_fault", "mishandled_fault__crash"])
def test_a_fault_that_is_mishandled_is_the_context(case):
    found = cause(run(f"{MISTAKES} {case} wrong", "--fault 'timeout op=send when=1'"))
    assert found["kind"] == "mishandled-fault"
    assert "IBV_WC_RETRY_EXC_ERR" in found["message"] and "injected timeout" in found["message"]


def test_a_spin_that_a_limit_cuts_short_is_not_endless():
    outcome = run(f"{CAUSES} spin", "--time-limit 1s")
    assert outcome.verdict == "timeout" and not outcome.message("endless-spin")


def test_a_late_completion_event_is_no_mistake():
    outcome = passes(f"{CAUSES} late-event", "--choice 'host1.qp1.notify.*=25ms'")
    assert not outcome.message("cq-not-armed") and not outcome.message("missed-completion")


def test_an_empty_gid_index_is_not_blamed_on_the_grh():
    outcome = run("ibv_rc_pingpong -g 0 ::: ibv_rc_pingpong -g 0 host1", "--set gids=empty,ipv4-v2")
    assert cause(outcome)["kind"] == "bad-gid-index"


def test_a_limit_names_what_fills_it():
    finding = only(run(f"{MISTAKES} device_limit__count wrong", "--set max_pd=5"), "device-limit")
    assert "most created" in [step["what"] for step in finding["history"]]


def test_lost_time_is_a_warning_unless_rdmasim_delayed_something():
    command = f"{MISTAKES} rnr_wait wrong"
    assert only(passes(command), "rnr-wait")["severity"] == "warning"
    assert "that cost 655 ms" in passes(command).err
    assert only(passes(command, "--choice host1.qp1.fetch.1=1us"), "rnr-wait")["severity"] == "note"


def test_a_destroy_that_is_repeated_stays_a_note():
    assert only(passes(f"{CAUSES} busy"), "object-busy")["severity"] == "warning"
    assert only(passes(f"{CAUSES} busy again"), "object-busy")["severity"] == "note"


@pytest.mark.parametrize("how, signal", [("null", "SEGV"), ("divide", "FPE"), ("trap", "ILL")])
def test_a_crash_before_any_verbs_call_has_its_stack(how, signal):
    crash = only(run(f"{CAUSES} {how}"), "crash")
    assert f"SIG{signal}" in crash["message"] and crash["stack"][0].startswith("crash_by causes.c:")


def test_idle_threads_are_named_and_listed_once():
    lines = run(f"{CAUSES} idle").message("hang").splitlines()
    (line,) = [line for line in lines if "worker" in line]
    assert "thread 2 (worker-0) " in line and line.endswith("5 (worker-3) and 2 more")


CXX = """
#include <functional>
#include <infiniband/verbs.h>
namespace store {
struct Connection {
    __attribute__((always_inline)) bool make_queue(ibv_context *device)
    {
        return ibv_create_cq(device, 1 << 30, nullptr, nullptr, 0);
    }
    __attribute__((noinline)) bool open()
    {
        return make_queue(ibv_open_device(ibv_get_device_list(nullptr)[0]));
    }
};
}
int main()
{
    std::function<bool()> task = [] { return store::Connection().open(); };
    return !task();
}
"""


@pytest.mark.slow
@pytest.mark.parametrize("flags, inlined", [("-g", ["store::Connection::make_queue"]), ("-g0", [])])
def test_cxx_frames_have_their_class_and_no_plumbing(flags, inlined, tmp_path):
    subprocess.run(["clang++", flags, "-xc++", "-", "-o", tmp_path / "program", "-libverbs"],
                   input=CXX, text=True, check=True)
    names = [frame.split()[0] for frame in cause(run(f"{tmp_path}/program"))["stack"]]
    assert names[:-2] == [*inlined, "store::Connection::open"] and names[-1] == "main"
    assert names[-2].startswith("main::") and names[-2].endswith("::operator()")


@pytest.mark.slow
def test_explore_names_the_race_and_shows_the_last_lines(tmp_path):
    (failure,), report = explore(scenario("spdk-rnr-retry"), tmp_path, "--runs", "12")
    first, second = failure["race"]
    assert "receives request 1 (SEND)" in first["what"] and "call program.c" in str(first["stack"])
    assert "ibv_post_recv" in second["what"] and "serve program.c" in str(second["stack"])
    assert "The race is on host1" in report and "host2 printed: completion with status 13" in report


def test_one_bug_on_either_host_is_one_cause(tmp_path):
    (failure,), _ = explore(f"{CAUSES} by-chance ::: {CAUSES} by-chance", tmp_path, "--runs", "12",
                            "--shrink-runs", "0")
    assert failure["count"] > 6

"""The command from end to end: passes, faults, replays and verdicts."""

import json
import os
import signal
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from harness import (PINGPONG, PROBE, RDMASIM, RPING, SYSTEM, call, marked_processes, passes,
                     probe, run, with_result)


def test_devinfo_shows_an_active_port(caller):
    assert "PORT_ACTIVE" in passes("ibv_devinfo -v", **caller).out


@pytest.mark.parametrize("commands", [PINGPONG, PINGPONG.replace("-c", "-c -e")])
def test_pingpong(commands, caller):
    outcome = passes(commands, **caller)
    assert outcome.out.count("1000 iters") == 2
    assert "invalid data" not in outcome.out + outcome.err


@pytest.mark.sanitized
def test_rping_moves_its_data(caller):
    assert passes(RPING + " -v", **caller).out.count("[host2] ping data: rdma-ping-") == 10


@pytest.mark.sanitized
@pytest.mark.parametrize("seed", [0, 7])
@pytest.mark.parametrize("commands, rule, verdict, symptom", [
    (PINGPONG, "timeout host=2 op=send when=5", "fail",
     "[host2] Failed status transport retry counter exceeded (12)"),
    (PINGPONG, "drop-completion host=1 op=recv when=5", "hang",
     "host1 thread 1 spins on an empty CQ"),
    (RPING, "stale-buffer host=1 op=read when=3", "fail", "[host2] data mismatch!"),
])
def test_fault_shows_and_replays(commands, rule, verdict, symptom, seed, caller, open_folder):
    trace = open_folder / "bug.trace"
    first = run(commands, f"--seed {seed} --fault '{rule}' --trace {trace}", **caller)
    assert first.verdict == verdict and symptom in first.err
    assert first.result["faults"] == [{"rule": rule, "fired": 1}]
    again = with_result("replay", f"--yes {trace}", **caller)
    assert (again.verdict, again.digest, again.out) == (verdict, first.digest, first.out)
    assert "matches the recording" in again.err


def test_unfired_rule_fails_the_run_unless_optional():
    outcome = run(RPING, "--fault 'timeout host=1 op=read when=11'")
    assert outcome.verdict == "fail" and "matched 10 times" in outcome.message("unfired-rule")
    passes(RPING, "--fault 'timeout host=1 op=read when=11 optional'")


@pytest.mark.parametrize("op, key", [("send", "SEND"), ("recv", "SEND"), ("write", "RDMA_WRITE"),
                                     ("read", "RDMA_READ")])
@pytest.mark.parametrize("span, later", [("", "no"), ("for=50ms", "yes")])
def test_stale_buffer(op, key, span, later):
    facts = probe("rule_each_operation", f"--fault 'stale-buffer op={op} size=3000 {span}'")
    assert "SUCCESS" in facts[f"{key}.a.send[0]"]
    assert (facts[f"{key}.at_once"], facts[f"{key}.later"]) == ("no", later)
    assert sum(value == "no" for name, value in facts.items() if name.endswith("at_once")) == 1


def test_dropped_completion_leaves_the_work_done():
    facts = probe("rule_each_operation", "--fault 'drop-completion op=send'")
    assert facts["SEND.a.send[0]"].startswith("id:3") and "SEND.a.send[1]" not in facts
    assert facts["SEND.at_once"] == "yes" and "SUCCESS" in facts["SEND.b.recv[0]"]


@pytest.mark.parametrize("profile", ["roce", "rxe"])
def test_timeout_comes_whatever_the_retry_settings(profile):
    facts = probe("rule_each_operation", f"--profile {profile} --fault 'timeout qp=1 when=1'")
    assert facts["SEND.a.send[0]"] == "id:2 RETRY_EXC_ERR"
    assert facts["SEND.a.send[1]"] == "id:3 WR_FLUSH_ERR"
    assert (facts["SEND.a.state"], facts["SEND.b.recv"], facts["SEND.later"]) == \
        ("ERR", "none", "no")
    assert facts["RDMA_WRITE.a.state"] == "RTS"


@pytest.mark.sanitized
@pytest.mark.parametrize("commands, report", [
    (f"{SYSTEM} deadlock", "thread 2 waits for another thread"),
    (f"{SYSTEM} spin_for_ever", "spins on memory that nothing writes at spin_for_ever system.c:"),
    (f"{PROBE} rule_endless_rnr", "retries for ever because the peer has no receive posted"),
    ("rping -s", "waits on an rdma_cm event channel (write), in rdma_get_cm_event at rping+0x"),
    ("ibv_rc_pingpong -g 1", "waits on a TCP socket (accept)"),
])
def test_hang_says_who_waits_on_what(commands, report):
    outcome = run(commands)
    assert outcome.verdict == "hang" and report in outcome.message("hang")


def test_hang_on_completion_channels():
    outcome = run(PINGPONG.replace("-c", "-e"), "--fault 'drop-completion host=1 op=recv when=5'")
    assert outcome.message("hang").count("a completion channel (read), in ibv_get_cq_event") == 2
    assert "[host1]   local address" in outcome.out


def test_sleeping_and_polling_to_a_deadline_are_no_hang():
    assert passes(f"{SYSTEM} hour").out == "3600 3600 3600\n"
    both = passes(" ::: ".join([f"{PROBE} rule_poll_until_deadline"] * 2))
    assert both.out.count("gave_up=yes") == 2


@pytest.mark.sanitized
def test_limits_give_timeout():
    virtual = run("sleep 100", "--time-limit 20s")
    assert (virtual.verdict, virtual.result["virtual_ns"]) == ("timeout", 20 * 10**9)
    assert virtual.result["replayable"]
    wall = run(f"{SYSTEM} compute_for_days", "--wall-limit 300ms")
    assert wall.verdict == "timeout" and not wall.result["replayable"]
    assert run(f"{SYSTEM} spin_counting").verdict == "hang"


@pytest.mark.sanitized
def test_earliest_failure_sets_the_verdict():
    outcome = run(f"sh -c 'sleep 2; exit 3' ::: {SYSTEM} abort ::: true ::: rping -s")
    assert outcome.verdict == "crash"
    assert [(host["name"], host["exit"], host["signal"]) for host in outcome.result["hosts"]] == \
        [("host1", 3, None), ("host2", None, 6), ("host3", 0, None), ("host4", None, None)]


@pytest.mark.sanitized
def test_daemon_is_stopped_when_the_others_end():
    commands = "rping -s -P ::: rping -c -a host1 -C 2 ::: rping -c -a host1 -C 2"
    assert run(commands).verdict == "hang"
    passes(commands, "--daemon 1")


def test_checks_can_be_turned_off():
    assert "3 entries" in passes(f"{PROBE} cq_overrun").message("cq-overrun")
    assert not passes(f"{PROBE} cq_overrun", "--checks off").result["findings"]


def test_output_is_prefixed_only_for_several_hosts():
    assert passes(r"printf 'a\nb'").out == "a\nb"
    assert passes(r"printf 'a\nb' ::: hostname").out == "[host1] a\n[host1] b\n[host2] host2\n"
    assert passes("seq 100000").out.split() == [str(i) for i in range(1, 100001)]


@pytest.mark.sanitized
def test_input_reaches_the_program():
    text = "".join(f"line {i}\n" for i in range(2000)) + "no end"
    assert passes("cat", input=text).out == text


def test_json_on_standard_output():
    assert json.loads(call("run", "--json", "-", "--", "true").out)["verdict"] == "pass"


# Refusing its first three clones leaves the command with no namespaces.
NO_NAMESPACES = ["strace", "-D", "-o/dev/null", "-eclone", "-einject=clone:error=EPERM:when=1..3"]


@pytest.mark.parametrize("prefix", [[], NO_NAMESPACES], ids=["namespaces", "none"])
@pytest.mark.parametrize("ending", ["exit", "interrupt", "kill", "kill-supervisor"])
def test_nothing_outlives_the_command(prefix, ending, tmp_path):
    mark = f"mark-{os.getpid()}-{tmp_path.name}"
    last = "true" if ending == "exit" else f"{SYSTEM} compute_for_days"
    script = f"setsid sh -c 'sleep 999999; : {mark}' & sleep 1; echo up; {last}; : {mark}"
    environment = {**os.environ, "TMPDIR": str(tmp_path), "HOME": str(tmp_path)}
    with subprocess.Popen([*prefix, *RDMASIM, "run", "--", "sh", "-c", script], cwd=tmp_path,
                          env=environment, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"up\n"
        if ending == "kill-supervisor":
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text()
            os.kill(int(children.split()[-1]), signal.SIGKILL)
        elif ending != "exit":
            assert len(marked_processes(mark)) >= 4
            process.send_signal(signal.SIGINT if ending == "interrupt" else signal.SIGKILL)
        status = process.wait()
    assert status == {"exit": 0, "interrupt": 130, "kill": -9, "kill-supervisor": 2}[ending]
    for _ in range(1000):
        if not marked_processes(mark):
            break
        time.sleep(0.01)
    assert not marked_processes(mark) and not list(tmp_path.iterdir())


def test_without_namespaces_it_works_and_says_what_is_lost():
    outcome = passes(RPING, command=[*NO_NAMESPACES, *RDMASIM])
    assert not outcome.result["replayable"] and "pids vary" in outcome.err


def test_default_schedule_is_the_clear_name_of_calm(tmp_path):
    clear = passes(RPING, f"--seed 4 --default-schedule on --trace {tmp_path}/t")
    assert clear.digest == passes(RPING, "--seed 4 --calm on").digest
    assert clear.digest != passes(RPING, "--seed 4").digest
    assert with_result("replay", f"--yes {tmp_path}/t").digest == clear.digest


def refusing(*injections):
    return ["strace", "-f", "-o/dev/null", "--seccomp-bpf", "-eclone,mount,personality",
            *(f"-einject={each}" for each in injections), *RDMASIM]


@pytest.mark.parametrize("command, lost", [
    ([*NO_NAMESPACES, *RDMASIM], ["user namespaces are refused", "seccomp=unconfined"]),
    (refusing("mount:error=EPERM", "personality:error=EPERM"),
     ["pids vary", "systempaths=unconfined", "addresses vary", "seccomp=unconfined"]),
], ids=["namespaces", "proc-and-personality"])
def test_a_container_says_what_is_lost_and_what_restores_it(command, lost):
    outcome = passes(RPING, command=command)
    assert not outcome.result["replayable"]
    assert not [words for words in lost if words not in outcome.err]


def test_doctor_gives_each_loss():
    out = call("doctor", command=refusing("mount:error=EPERM", "personality:error=EPERM")).out
    assert "pids vary" in out and "addresses vary" in out


def test_a_run_has_its_own_scratch_files(caller):
    with tempfile.NamedTemporaryFile("w", dir="/dev/shm") as given:
        os.chmod(given.name, 0o644)
        print("input", file=given, flush=True)
        environment = {name: value for name, value in os.environ.items() if name != "TMPDIR"}
        outcome = passes(f"sh -c 'cat {given.name}; mktemp'", env=environment, **caller)
    seen, made = outcome.out.split()
    assert seen == "input" and made.startswith("/dev/shm/") and not os.path.exists(made)
    assert f"such as {os.path.basename(made)}, ends with the run" in outcome.err

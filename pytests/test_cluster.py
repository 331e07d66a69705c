"""Cluster tests: steps from Python, and what the command line has for the same needs."""

import json
import shlex
import signal
import subprocess
import sys

import pytest

import rdmasim
from harness import RDMASIM, busy_cores, call, passes, run

CLIENT = "rping -c -a host1 -C 3"


def python(source):
    return [sys.executable, "-I", "-S", "-u", "-c", source]


ECHO_SERVER = python("""
import socket
with socket.create_server(("", 7000)) as listener:
    print("listening")
    peer = listener.accept()[0]
    while data := peer.recv(99):
        peer.sendall(data)
""")
ECHO_CLIENT = python("""
import socket, time
peer = socket.create_connection(("host1", 7000))
for i in range(3):
    peer.sendall(b"%d" % i)
    print("got", peer.recv(99).decode())
    time.sleep(1)
""")
TIDY_DAEMON = ["sh", "-c", "trap 'echo tidied; exit 3' TERM; sleep 1000 & wait"]


@pytest.fixture
def runner(tmp_path, monkeypatch):
    monkeypatch.setenv("RDMASIM_COMMAND", RDMASIM[0])
    return rdmasim.Runner(tmp_path)


def restart_steps(cluster):
    server = cluster.start("rping -s -P", host=1)
    assert cluster.run(CLIENT, host=2).exit == 0
    assert server.kill().signal == signal.SIGKILL
    assert cluster.run(CLIENT, host=2).exit != 0
    cluster.start("rping -s -P", host=1)
    cluster.sleep("2s")
    assert cluster.run(CLIENT, host=2).exit == 0


def test_a_restart_passes_repeats_and_replays_without_python(runner):
    with busy_cores():
        for _ in range(3):
            with runner.cluster(hosts=2, seed=3) as cluster:
                restart_steps(cluster)
    assert cluster.result.passed and len({result.digest for result in runner.results}) == 1
    assert 2e9 < cluster.time_ns < 9e9
    again = call("replay", "--yes", cluster.result.trace)
    assert again.status == 0
    assert f"matches the recording: digest {cluster.result.digest}" in again.err
    asked = call("replay", cluster.result.trace)
    assert asked.status == 2 and f"the trace runs on host2: {CLIENT}" in asked.err


def test_time_stands_still_between_steps(runner):
    with runner.cluster() as cluster:
        ticker = cluster.start(["sh", "-c", "while :; do sleep 1; echo tick; done"])
        before = cluster.time_ns
        cluster.sleep(3.5)
        assert ticker.stdout == "tick\n" * 3 and ticker.running
        assert abs(cluster.time_ns - before - 3.5e9) < 1e4
    assert cluster.result.passed


def test_output_is_whole_and_belongs_to_its_process(runner):
    with runner.cluster() as cluster:
        script = r"printf 'a\r\303'; sleep 1; printf '\251\0'; echo e >&2"
        first = cluster.start(["sh", "-c", script])
        second = cluster.run(["echo", "x" * 3000])
        ended = first.wait()
    assert (ended.stdout, ended.stderr, ended.exit) == ("a\r\u00e9\0", "e\n", 0)
    assert second.output == "x" * 3000 + "\n"
    assert runner.replay(cluster.result.trace).digest == cluster.result.digest


def test_wait_for_takes_each_match_once(runner):
    with runner.cluster() as cluster:
        counter = cluster.start(["sh", "-c", "for i in 1 2 3; do sleep 1; echo n=$i; done"])
        assert [counter.wait_for(r"^n=(\d)$")[1] for _ in range(2)] == ["1", "2"]
        with pytest.raises(rdmasim.StepFailed, match="did not print 'n=' within 100ms"):
            counter.wait_for("n=", timeout="100ms")
        with pytest.raises(rdmasim.StepFailed, match="ended without printing"):
            counter.wait_for("n=4")


def test_signal_stop_and_the_gentle_end(runner):
    with runner.cluster() as cluster:
        plain, tidy, left = (cluster.start(it) for it in ("sleep 1000", TIDY_DAEMON, TIDY_DAEMON))
        deaf = cluster.start(["sh", "-c", "trap '' TERM; sleep 1000"])
        plain.signal("hup")
        assert plain.wait().signal == signal.SIGHUP
        assert (tidy.stop().exit, tidy.stdout) == (3, "tidied\n")
        assert deaf.stop(timeout="1s").signal == signal.SIGKILL
    assert cluster.result.passed and left.stdout == "tidied\n"


def test_a_partition_heals_and_tcp_goes_on(runner):
    with runner.cluster(hosts=2) as cluster:
        cluster.start(ECHO_SERVER, host=1).wait_for("listening")
        client = cluster.start(ECHO_CLIENT, host=2)
        client.wait_for("got 0")
        with cluster.partition(1):
            cluster.sleep("20s")
            assert "got 1" not in client.stdout
        assert client.wait().exit == 0 and "got 2" in client.stdout
    assert cluster.result.passed


def test_a_reboot_is_silent_until_the_host_is_back(runner):
    with runner.cluster(hosts=2) as cluster:
        server = cluster.start(ECHO_SERVER, host=1)
        client = cluster.start(ECHO_CLIENT, host=2)
        client.wait_for("got 0")
        cluster.reboot(1, down="10s")
        assert client.running and not server.running
        assert "ConnectionResetError" in client.wait().stderr
        for _ in range(70):
            cluster.reboot(1, down="1ms")
        cluster.start("rping -s -P", host=1)
        assert cluster.run(CLIENT, host=2).exit == 0
    assert cluster.result.passed


def test_a_rule_counts_from_its_step_and_heals(runner):
    with runner.cluster() as cluster:
        assert cluster.run("ibv_devinfo").exit == 0
        with cluster.fault("fail-call call=ibv_open_device errno=EIO"):
            assert "Failed to open device" in cluster.run("ibv_devinfo").stderr
        assert cluster.run("ibv_devinfo").exit == 0
    assert cluster.result.json["faults"][0]["fired"] == 1


def test_a_wrong_step_is_an_error_and_changes_nothing(runner):
    with runner.cluster(hosts=2) as cluster:
        for step, words in [(lambda: cluster.start("no-such-program"), "not on PATH"),
                            (lambda: cluster.start("true", host=3), "from 1 to 2"),
                            (lambda: cluster.start("true", cwd="nowhere"), "no directory"),
                            (lambda: cluster.sleep("2"), "unit"),
                            (lambda: cluster.fault("partiton"), "nearest is 'partition'")]:
            with pytest.raises(rdmasim.Error, match=words):
                step()
        assert cluster.run("true").exit == 0
    assert runner.replay(cluster.result.trace).digest == cluster.result.digest
    with pytest.raises(rdmasim.Error, match="unknown profile"):
        with runner.cluster(profile="nonsense") as cluster:
            cluster.run("true")


def test_a_step_that_can_never_end_is_a_hang(runner):
    with pytest.raises(rdmasim.RunEnded), runner.cluster() as cluster:
        cluster.run("rping -s")
    assert cluster.result.verdict == "hang"


@pytest.mark.parametrize("command, waits, verdict", [
    ("false", True, "pass"), ("false", False, "fail"), ("sh -c 'kill -SEGV $$'", True, "crash"),
    ("sh -c 'sh -c \"kill -FPE \\$\\$\"; true'", True, "crash")])
def test_what_counts_as_a_failure(runner, command, waits, verdict):
    with runner.cluster() as cluster:
        process = cluster.start(command)
        if waits:
            process.wait()
    assert cluster.result.verdict == verdict


def test_a_failed_assertion_is_part_of_the_run(runner):
    for _ in range(2):
        with pytest.raises(AssertionError), runner.cluster() as cluster:
            assert cluster.run("false").exit == 0, object()
    first, second = runner.results
    assert first.verdict == "fail" and first.digest == second.digest
    assert 'cluster.run("false").exit == 0' in first.finding("failed-step").message
    assert runner.replay(first.trace).finding("failed-step")


def racy_steps(cluster):
    cluster.start(["sh", "-c", "sleep 0.03; : >ready"], wait=False)
    cluster.sleep("50ms")
    assert cluster.run("test -e ready").exit == 0


@pytest.mark.slow
def test_explore_shrinks_a_failed_assertion(runner):
    # One run in 25 fails, and which ones depends on the machine's own sh and sleep.
    search = runner.explore(racy_steps, runs=400, workdir="empty", max_failures=1)
    (failure,) = search.failures
    assert not search and failure.non_default_choices == 1
    assert 'test -e ready' in failure.json["failed_step"]
    assert call("replay", "--yes", failure.trace).status == 1
    with pytest.raises(AssertionError), runner.cluster(plan=failure.plan) as cluster:
        racy_steps(cluster)
    with runner.cluster(workdir="empty") as cluster:
        racy_steps(cluster)


def test_explore_passes_on_what_keeps_the_steps_from_running(runner):
    with pytest.raises(rdmasim.Error, match="not on PATH"):
        runner.explore(lambda cluster: cluster.run("no-such-program"), runs=3)


@pytest.mark.slow
def test_gdb_stops_in_the_command_that_made_the_event(runner):
    with runner.cluster() as cluster:
        cluster.run("true")
        cluster.run("ibv_devinfo")
    event = cluster.result.events("ibv_open_device")[0]
    shown = call("replay", "--yes", "--stop-at", str(event.number), cluster.result.trace,
                 input="bt\ninfo inferiors\nquit\n")
    assert "ibv_open_device" in shown.out and "ibv_devinfo" in shown.out


@pytest.mark.sanitized
def test_steps_from_a_file_as_an_editor_saves_it(tmp_path):
    steps = [{"step": "start", "host": 1, "command": ["rping", "-s"]},
             {"step": "fault", "rule": "packet-delay by=1us"},
             {"step": "start", "host": 2, "command": shlex.split(CLIENT)},
             {"step": "wait", "process": 2}, {"step": "kill", "process": 1}]
    path = tmp_path / "steps"
    path.write_bytes(b"\xef\xbb\xbf" + "\r\n\r\n".join(map(json.dumps, steps)).encode())
    result = passes("", f"--hosts 2 --steps {path}").result
    assert result["faults"][0]["fired"] > 10
    path.write_text("\n".join(json.dumps(step, sort_keys=True) for step in steps))
    assert passes("", f"--hosts 2 --steps {path}").result["digest"] == result["digest"]
    path.write_text("")
    assert "there were no steps" in call("run", "--steps", path).err
    path.write_text('{"step": "sleep", "time": "1s"}\n{"step": "strat"}\n')
    refused = call("run", "--steps", path)
    assert refused.status == 2 and "step 2" in refused.err and "'start'" in refused.err


def test_steps_on_soft_roce(backend, tmp_path):
    (tmp_path / "test.py").write_text(f"""
import rdmasim
with rdmasim.Runner({str(tmp_path)!r}, backend="rxe").cluster(hosts=2) as cluster:
    server = cluster.start("rping -s -P", host=1)
    print(cluster.run({CLIENT!r}, host=2).exit, server.kill().signal)
    cluster.start("rping -s -P", host=1)
    cluster.partition(1).heal()
    print(cluster.run({CLIENT!r}, host=2).exit)
print(cluster.result.verdict, len(cluster.result.events("rdma_connect")))
""")
    shown = backend.shell(shlex.join(["env", f"PYTHONPATH={rdmasim.__path__[0]}/..",
                                      f"RDMASIM_COMMAND={RDMASIM[0]}", sys.executable, "-B",
                                      str(tmp_path / "test.py")]))
    assert shown.out.split() == ["0", "9", "0", "pass", "2"], shown.err


def test_a_command_starts_after_another_has_ended():
    outcome = passes("sh -c 'sleep 5; echo first' ::: echo second", "--after 2=1")
    assert outcome.out == "[host1] first\n[host2] second\n"


def test_a_command_starts_after_a_line():
    server = "sh -c 'sleep 3; echo port 7 is open >&2; sleep 3; echo done'"
    outcome = passes(f"{server} ::: date +%S", "--after 'host2=host1:^port [0-9]+ is open$'")
    assert outcome.out == "[host2] 03\n[host1] done\n"
    never = run(f"{server} ::: true", "--after 2=1:closed")
    assert never.verdict == "fail" and "host2 never started" in never.err


@pytest.mark.parametrize("fault", ["kill", "host-lost"])
def test_a_host_restarts(fault):
    outcome = passes(f"sh -c 'date +%S; exec rping -s -P' ::: sh -c 'sleep 9; {CLIENT}'",
                     f"--daemon 1 --fault '{fault} host=1 at=2s' --restart 1=3s")
    assert outcome.out.startswith("[host1] 00\n[host1] 05\n")


def test_a_daemon_is_stopped_gently():
    outcome = passes(f"{shlex.join(TIDY_DAEMON)} ::: true", "--daemon 1")
    assert outcome.out == "[host1] tidied\n" and outcome.result["hosts"][0]["exit"] is None
    crashes = "sh -c \"trap 'kill -SEGV $$' TERM; sleep 1000 & wait\""
    assert run(f"{crashes} ::: true", "--daemon 1").verdict == "crash"


def test_a_crash_under_a_script_fails_unless_it_is_expected():
    script = "sh -c 'sh -c \"kill -BUS \\$\\$\"; echo next'"
    outcome = run(script)
    assert outcome.verdict == "crash" and "SIGBUS" in outcome.message("crash")
    passes(script, "--child-crash ignore")
    passes("sh -c 'yes | head -1'")


@pytest.mark.parametrize("option, seen", [("{0}", "a b b"), ("each={0}", "a b"),
                                          ("each={0} --workdir host2=empty", "b")])
def test_fresh_directories(tmp_path, option, seen):
    (tmp_path / "file").write_text("a\n")
    for _ in range(2):
        outcome = passes("sh -c 'echo b >>file' ::: sh -c 'echo b >>file; xargs <file'",
                         "--workdir " + option.format(tmp_path))
        assert outcome.out == f"[host2] {seen}\n" and "ends with the run" not in outcome.err
    assert (tmp_path / "file").read_text() == "a\n"


def test_variables_of_one_host_need_consent_in_a_replay(tmp_path):
    commands = "printenv A ::: printenv A"
    outcome = passes(commands, f"--setenv A=all --setenv 'host2.A=b # c' --trace {tmp_path}/t")
    assert outcome.out == "[host1] all\n[host2] b # c\n"
    asked = call("replay", tmp_path / "t", "--", *commands.split())
    assert asked.status == 2 and "sets the variable 'A=b # c'" in asked.err
    assert call("replay", "--yes", tmp_path / "t").out == outcome.out


@pytest.mark.parametrize("options, words", [
    ("--after 1=2", "earlier one"), ("--after '2=1:('", "not a regular expression"),
    ("--restart 3=1s", "host3, which has no command"), ("--setenv host3.A=b", "last host"),
    ("--workdir /no/such", "cannot read the template"), ("--steps -", "give none after"),
    ("--daemon 1 --after 2=1", "never ends")])
def test_refusals(options, words):
    refused = call("run", *shlex.split(options), "--", "true", ":::", "true")
    assert refused.status == 2 and words in refused.err


def test_a_driver_that_dies_leaves_a_whole_result(tmp_path):
    step = json.dumps({"step": "start", "host": 1, "command": ["sleep", "1000"]})
    done = subprocess.run([*RDMASIM, "run", "--steps", "-", "--json", tmp_path / "j"], input=step,
                          text=True, capture_output=True, timeout=60, check=False)
    assert [json.loads(line)["over"] for line in done.stdout.splitlines()] == [False, True]
    assert json.loads((tmp_path / "j").read_text())["verdict"] == "pass"

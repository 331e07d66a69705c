"""The simulated operating system: processes, signals, timers, spins and sockets."""

import subprocess

import pytest

from harness import RDMASIM, ROOT, SYSTEM, call, events, passes, python, repeats, run


@pytest.mark.sanitized
@pytest.mark.parametrize("case, lines", [
    ("signals", ["read=EINTR", "read=1", "left=9", "expirations=7"]),
    ("family", ["signal=15", "missing=ENOENT", "exit=7 after=105", "robust=EOWNERDEAD"]),
    ("spin_until_alarm", ["30"]),
    ("load_verbs", ["before=0", "pd=1", "next_is_callers=1"]),
])
def test_case(case, lines):
    assert repeats(f"{SYSTEM} {case}").out.splitlines() == lines


def test_probing_a_computation_does_not_change_it():
    native = subprocess.run([SYSTEM, "compute"], capture_output=True, text=True, check=True)
    assert repeats(f"{SYSTEM} compute").out == native.stdout


def test_an_interpreter_that_spins_is_descheduled():
    assert repeats(python("""
import signal
done = []
signal.signal(signal.SIGALRM, lambda *_: done.append(1))
signal.alarm(5)
while not done: pass
print("woken")""")).out == "woken\n"


def test_randomness_follows_the_seed():
    command = "sh -c 'head -c 16 /dev/urandom | od -An -tx1'"
    assert repeats(command).out != repeats(command, "--seed 1").out


def test_address_sanitizer_needs_no_set_up(tmp_path):
    subprocess.run(["cc", "-D_GNU_SOURCE", "-fsanitize=address", "-o", tmp_path / "asan",
                    ROOT / "pytests/programs/system.c"], check=True)
    assert "pd=1" in repeats(f"{tmp_path}/asan load_verbs").out


FAULTY = """#include <stdlib.h>
int main(int argc, char **argv) {
    char *volatile bytes = malloc(1);
    bytes[argc - 1] = 1;
    argc += 0x7ffffffe;
    return argc == 0;
}"""


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("kind, words, line", [("address", "heap-buffer-overflow", 4),
                                               ("undefined", "signed integer overflow", 5)])
def test_a_sanitizers_report_is_a_crash(compiler, kind, words, line, tmp_path):
    program = tmp_path / "faulty"
    program.with_suffix(".c").write_text(FAULTY)
    subprocess.run([compiler, "-g", f"-fsanitize={kind}", "-o", program, f"{program}.c"],
                   check=True)
    repeats(str(program))
    for command in (f"{program} wrong", f"sh -c '{program} wrong; exit 0'"):
        outcome = run(command)
        assert outcome.verdict == "crash" and words in outcome.err
        assert [finding["kind"] for finding in outcome.result["findings"]] == ["sanitizer-report"]
        assert f"main faulty.c:{line}" in outcome.result["findings"][0]["stack"]


COUNTING = f"{SYSTEM} spin_counting_until_woken"


def test_preemption_gets_it_through_and_owns_up():
    outcome = passes(COUNTING, "--preempt on")
    assert outcome.out == "woken\n" and not outcome.result["replayable"]
    assert "--preempt" in outcome.err


@pytest.mark.sanitized
def test_ssh_starts_a_command_on_another_host(tmp_path):
    ssh = f"{RDMASIM[0]} ssh"
    script = (f"{ssh} -o A=b user@host3 ibv_rc_pingpong -g 1 -n 5 & sleep 1; "
              f"{ssh} 198.18.0.2 -x ibv_rc_pingpong -g 1 -n 5 host3; wait; "
              f'echo in | {ssh} host2 "cat; hostname; exit 7"; echo $?; {ssh} host4 true; echo $?')
    outcome = repeats(f"sh -c '{script}'", f"--hosts 3 --trace {tmp_path}/trace")
    assert outcome.out.replace("[host1] ", "").endswith("in\nhost2\n7\n255\n")
    assert outcome.out.count("5 iters") == 2 and "there is no host 'host4'" in outcome.err
    assert {event["host"] for event in events(tmp_path / "trace")
            if event["kind"] == "packet"} == {"host2", "host3"}
    assert "matches the recording" in call("replay", "--yes", tmp_path / "trace").err
    lost = run(f"sh -c 'sleep 1; {ssh} host2 true'", "--hosts 2 --fault 'host-lost host=2 at=1ms'")
    assert "No route to host" in lost.err
    assert "only within a simulated run" in call("ssh", "host1", "true").err


SERVER = """
import socket, time
connection, peer = socket.create_server(("", 7000)).accept()
"""
CLIENT = """
import errno, select, socket, time
def error(action):
    try: action()
    except OSError as failure: return errno.errorcode[failure.errno]
"""


@pytest.mark.sanitized
@pytest.mark.parametrize("server, client, lines", [
    (SERVER + "time.sleep(1); print(peer[0], len(connection.makefile('rb').read()))",
     "socket.create_connection(('host1', 7000)).sendall(bytes(10_000_000))",
     ["[host1] 198.18.0.2 10000000"]),
    (SERVER + "connection.close()",
     "s = socket.create_connection(('host1', 7000)); print(s.recv(1), s.send(b'x'));"
     "time.sleep(1); print(error(lambda: s.send(b'x')))",
     ["[host2] b'' 1", "[host2] EPIPE"]),
    (SERVER + "time.sleep(1)",
     "s = socket.create_connection(('host1', 7000)); s.send(b'x'); print(error(lambda: s.recv(1)))",
     ["[host2] ECONNRESET"]),
    (SERVER + "time.sleep(3); connection.send(b'a'); time.sleep(3); connection.send(b'b')",
     "s = socket.create_connection(('host1', 7000)); e = select.epoll();"
     "e.register(s, select.EPOLLIN | select.EPOLLET);"
     "print([len(e.poll(2)) for _ in range(2)], len(e.poll(9)), s.recv(9))",
     ["[host2] [0, 1] 1 b'ab'"]),
    ("pass",
     "print([error(lambda: socket.create_connection((name, 9), timeout=5))"
     " for name in ('host1', 'localhost', '198.18.0.3')])",
     ["[host2] ['ECONNREFUSED', 'ECONNREFUSED', 'ENETUNREACH']"]),
    ("import socket; s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('', 7));"
     "s.sendto(*s.recvfrom(3))",
     "s = socket.socket(type=socket.SOCK_DGRAM); s.connect(('host1', 7)); s.send(b'hello');"
     "print(s.recv(9)); time.sleep(1); s.send(b''); print(error(lambda: s.recv(9)))",
     ["[host2] b'hel'", "[host2] ECONNREFUSED"]),
])
def test_sockets(server, client, lines):
    assert repeats(f"{python(server)} ::: {python(CLIENT + client)}").out.splitlines() == lines


def test_the_run_has_no_real_network():
    """The caller gets an interface in a namespace of its own, so that there is one to hide."""
    with_interface = ["unshare", "-rn", "sh", "-c",
                      'ip link add outer0 type veth && exec "$@"', "-"]
    assert "outer0:" in call("cat", "/proc/self/net/dev", command=with_interface).out
    inside = passes("cat /proc/self/net/dev", command=[*with_interface, *RDMASIM]).out
    assert "lo:" in inside and "outer0" not in inside
    assert "198.18.0.1/16" in passes("ip addr show eth0").out
    assert run("getent hosts host2").verdict == "fail"

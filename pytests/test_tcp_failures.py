"""How TCP notices a peer that has gone. The times are those of tcp(7)."""

import pytest

from harness import python, repeats, run

SERVER = """
import socket, time
connection, _ = socket.create_server(("", 7000)).accept()
while data := connection.recv(99): connection.send(data)
"""
CLIENT = """
import errno, time
from socket import *
s = socket()
def tune(**options):
    for name, value in options.items():
        s.setsockopt(SOL_SOCKET if name.startswith("SO_") else SOL_TCP, globals()[name], value)
def timed(action):
    began = time.monotonic()
    try: result = action()
    except OSError as failure: result = errno.errorcode[failure.errno]
    print(result, round(time.monotonic() - began))
connect = lambda: s.connect(("host1", 7000))
"""
KEEPALIVE = "tune(SO_KEEPALIVE=1, TCP_KEEPIDLE=5, TCP_KEEPINTVL=1, TCP_KEEPCNT=3); connect(); "
READ = "timed(lambda: s.recv(9))"
ASK_LATER = "connect(); time.sleep(2); s.send(b'a'); s.send(b'b'); " \
            "timed(lambda: s.recv(2, MSG_WAITALL))"


def both(client):
    return f"{python(SERVER)} ::: {python(CLIENT + client)}"


@pytest.mark.sanitized
@pytest.mark.parametrize("fault, client, line", [
    ("partition host=1 at=1s", KEEPALIVE + READ, "ETIMEDOUT 8"),
    ("host-lost host=1 at=12s", KEEPALIVE + READ, "ETIMEDOUT 18"),
    ("port-down host=1 at=1s", KEEPALIVE + READ, "ETIMEDOUT 8"),
    ("partition host=1 at=1s", "tune(SO_KEEPALIVE=1); connect(); " + READ, "ETIMEDOUT 7875"),
    ("partition host=1 at=1s", KEEPALIVE + "tune(TCP_USER_TIMEOUT=20000); " + READ, "ETIMEDOUT 20"),
    ("partition host=1 at=1s for=6s", KEEPALIVE + "time.sleep(99); s.send(b'a'); " + READ,
     "b'a' 0"),
    ("partition host=1 at=1s", ASK_LATER, "ETIMEDOUT 925"),
    ("host-lost host=1 at=1s", "tune(TCP_USER_TIMEOUT=3000); " + ASK_LATER, "ETIMEDOUT 3"),
    ("partition host=1 at=1s for=5s", ASK_LATER, "b'ab' 4"),
    ("port-down host=2 at=1s for=5s", ASK_LATER, "b'ab' 4"),
    ("host-lost host=1 at=1s", "time.sleep(2); timed(connect)", "ETIMEDOUT 127"),
    ("partition host=1 at=1s", "tune(TCP_SYNCNT=2); time.sleep(2); timed(connect)", "ETIMEDOUT 7"),
])
def test_a_silent_peer(fault, client, line):
    assert repeats(both(client), f"--daemon 1 --fault '{fault}'").out == f"[host2] {line}\n"


def test_a_peer_that_gave_up_resets_the_connection_later():
    server = CLIENT + "s, _ = create_server(('', 7000)).accept(); " \
        "tune(TCP_USER_TIMEOUT=1000); time.sleep(2); s.send(b'a'); time.sleep(99)"
    outcome = repeats(f"{python(server)} ::: {python(CLIENT + KEEPALIVE + READ)}",
                      "--fault 'partition host=1 at=1s for=3s'")
    assert outcome.out == "[host2] ECONNRESET 5\n"


def test_keepalive_does_not_hide_a_deadlock():
    outcome = run(both(KEEPALIVE + READ))
    assert outcome.verdict == "hang" and outcome.result["virtual_ns"] < 1e9


def test_time_wait_lasts_a_minute():
    assert repeats(python(CLIENT + """
s.bind(("", 7000)); s.listen(); client = create_connection(("host1", 7000))
s.accept()[0].close(); s.close(); client.close()
for pause in 59, 2: time.sleep(pause); timed(lambda: socket().bind(("", 7000)))
""")).out == "EADDRINUSE 0\nNone 0\n"


@pytest.mark.parametrize("action, words, result", [
    ("s.setsockopt(SOL_SOCKET, 60, 1)", "socket option 60 at level 1", "ENOPROTOOPT"),
    ("tune(TCP_DEFER_ACCEPT=1)", "TCP_DEFER_ACCEPT", "None"),
    ("s.sendto(b'a', MSG_FASTOPEN, ('host1', 1))", "TCP Fast Open", "ENOTSUP"),
    ("socket(type=SOCK_DGRAM).sendto(b'a', ('239.1.1.1', 1))", "IP multicast", "ENETUNREACH"),
])
def test_what_is_not_simulated_says_so(action, words, result):
    outcome = run(python(CLIENT + f"timed(lambda: {action})"))
    assert outcome.out == f"{result} 0\n" and words in outcome.message("unsupported")

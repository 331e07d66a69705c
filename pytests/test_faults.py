"""What a program sees of each kind of fault, on every backend that offers it."""

import re

import pytest

from backends import ANYWHERE
from harness import ALL_CASES, EXCHANGE, PROBE, RPING, call

LAB = ("sim", "rxe")
RUNS = ("sim", "rxe", "device")
SIM = ("sim",)

OK = "id:2 SUCCESS.*"
FLUSHED = {"a.send[1]": "id:3 WR_FLUSH_ERR", "a.state": "ERR"}
UNSENT = {**FLUSHED, "arrived": "0", "b.recv": "none"}
RETRIES_SPENT = "transport retry counter exceeded"


def case(name):
    return f"{PROBE} fault_{name}"


def exchange(transport, count):
    return f"{EXCHANGE} {transport} {count} ::: {EXCHANGE} {transport} {count} host1"


# It goes on until something happens, so `at=` may be late enough for an emulated guest.
LONG = exchange("rc", 600)

# Where, commands, rule, and a pattern for each fact. None: the fact must be absent.
ROWS = [
    (ANYWHERE, case("send"), "drop-completion op=send",
     {"a.send[0]": "id:3 SUCCESS.*", "a.send[1]": None, "arrived": "3000"}),
    (ANYWHERE, case("completion_time"), "delay-completion op=send for=1s",
     {"prompt": "no", "a.send[0]": OK, "a.send[1]": "id:3 SUCCESS.*"}),
    (ANYWHERE, case("send"), "duplicate-completion op=recv",
     {"b.recv[0]": "id:1 SUCCESS.*", "b.recv[1]": "id:1 SUCCESS.*", "b.recv[2]": None}),
    (ANYWHERE, case("write"), "error-completion op=write when=1 status=rem_access_err",
     {"a.send[0]": "id:2 REM_ACCESS_ERR", "arrived": "0", **FLUSHED}),
    (ANYWHERE, case("send"), "error-completion op=recv status=loc_len_err",
     {"b.recv[0]": "id:1 LOC_LEN_ERR", "b.state": "ERR", "arrived": "0"}),
    (SIM, case("send"), "cq-overrun op=recv",
     {"async[0]": "CQ_ERR.*", "async[1]": "QP_FATAL on b", "setup_failed": ".*ibv_poll_cq.*"}),
    (ANYWHERE, case("notification"), "lost-notification",
     {"event_after": "no", "b.recv[0]": "id:1 SUCCESS.*"}),
    (SIM, case("notification"), "spurious-notification", {"event_before": "yes"}),
    (ANYWHERE, case("send"), "stale-buffer op=recv", {"b.recv[0]": ".*SUCCESS.*", "arrived": "0"}),
    (ANYWHERE, case("write"), "stale-buffer op=write size=1..", {"a.send[0]": OK, "arrived": "0"}),
    (ANYWHERE, case("read"), "torn-buffer op=read", {"a.send[0]": OK, "arrived": "1500"}),
    (ANYWHERE, case("write"), "torn-buffer op=write size=1..",
     {"a.send[0]": OK, "arrived": "1500"}),
    (ANYWHERE, case("send"), "corrupt-buffer op=send",
     {"a.send[0]": OK, "arrived": "2999", "first_byte": "254"}),
    (SIM, exchange("rc", 3), "slow-link speed=1Mb/s",
     {"server.got": "1,2,3,", "client.slowest_ms": r"\d\d"}),
    (SIM, case("buffer_reused"), "late-read op=send for=10ms",
     {"a.send[0]": OK, "first_byte": "3"}),
    (ANYWHERE, case("send"), "timeout op=send", {"a.send[0]": "id:2 RETRY_EXC_ERR", **UNSENT}),
    (ANYWHERE, case("read"), "timeout op=read", {"a.send[0]": "id:2 RETRY_EXC_ERR", **UNSENT}),
    (ANYWHERE, case("send"), "rnr-timeout", {"a.send[0]": "id:2 RNR_RETRY_EXC_ERR", **UNSENT}),
    (ANYWHERE, case("calls"), "fail-call call=ibv_post_send errno=ENOMEM when=2",
     {"post": "ENOMEM", "bad_wr": "2", "a.send[0]": "id:1 SUCCESS.*", "a.send[1]": None}),
    (ANYWHERE, case("calls"), "fail-call call=ibv_alloc_pd errno=EIO when=2",
     {"alloc_pd": "NULL EIO", "post": "0"}),
    (ANYWHERE, case("calls"), "fail-call call=ibv_poll_cq errno=EIO when=1",
     {"poll_failed": "yes"}),
    (ANYWHERE, case("calls"), "fail-call call=ibv_post_recv errno=EINVAL", {"post_recv": "EINVAL"}),
    (ANYWHERE, case("calls"), "fail-call call=ibv_query_pkey errno=EIO", {"query_pkey": "-1 EIO"}),
    (ANYWHERE, case("calls"), "fail-call call=rdma_create_id errno=ENODEV",
     {"create_id": "-1 ENODEV"}),
    (LAB, exchange("ud", 4), "packet-loss host=2 size=900.. when=2..3", {"server.got": "1,4,"}),
    # rxe does not restart a running ACK timer, so only the first message waits for all of it.
    (LAB, exchange("rc", 4), "packet-loss host=2 size=900.. when=1",
     {"server.got": "1,2,3,4,", "client.slowest_ms": r"[2-9]\d\d|\d{4}", "client.status": None}),
    (LAB, exchange("rc", 4), "packet-loss host=2 size=900.. when=2+",
     {"server.got": "1,", "client.status": RETRIES_SPENT}),
    (LAB, exchange("rc", 3), "packet-delay host=2 size=900.. when=2 by=200ms",
     {"server.got": "1,2,3,", "client.slowest_ms": r"[2-9]\d\d|\d{4}"}),
    (LAB, exchange("ud", 3), "packet-reorder host=2 size=900.. when=2 by=1s",
     {"server.got": "1,3,2,"}),
    (LAB, exchange("ud", 3), "packet-duplicate host=2 size=900.. when=2",
     {"server.got": "1,2,2,3,"}),
    (LAB, LONG, "partition host=1 to=2 at=6s",
     {"client.status": RETRIES_SPENT, "server.silence": "yes", "server.async": None}),
    (LAB, LONG, "port-down host=1 at=6s",
     {"server.async": "port error", "client.status": RETRIES_SPENT}),
    (LAB, exchange("rc", 150), "port-down host=1 at=6s for=100ms",
     {"server.async": "port active", "client.status": None}),
    (RUNS, LONG, "kill host=2 at=6s",
     {"server.cm": "RDMA_CM_EVENT_DISCONNECTED", "client.slowest_ms": None}),
    (RUNS, LONG, "pause host=2 at=6s for=2s",
     {"client.stood_still": "yes", "server.stood_still": None}),
    (LAB, LONG, "host-lost host=1 at=6s",
     {"client.status": RETRIES_SPENT, "client.cm": None, "server.got": None}),
    (SIM, LONG, "cm-disconnect host=1 at=1s",
     {"server.cm": "RDMA_CM_EVENT_DISCONNECTED", "client.cm": "RDMA_CM_EVENT_DISCONNECTED"}),
    (SIM, LONG, "device-removed host=1 at=1s",
     {"server.async": "local catastrophic error", "server.cm": "RDMA_CM_EVENT_DEVICE_REMOVAL"}),
    (SIM, LONG, "device-fatal host=1 at=1s",
     {"server.async": "local catastrophic error", "client.status": RETRIES_SPENT}),
    (SIM, LONG, "gid-change host=1 at=1s", {"server.async": "GID table change"}),
]

CM_ROWS = [
    ("addr-timeout", "RDMA_CM_EVENT_ADDR_ERROR, error -110"),
    ("route-timeout", "RDMA_CM_EVENT_ROUTE_ERROR, error -110"),
    ("connect-timeout", "RDMA_CM_EVENT_UNREACHABLE, error -110"),
    ("cm-reject", "RDMA_CM_EVENT_REJECTED, error 28"),
]


def unmet(outcome, wanted):
    return {key: outcome.facts.get(key) for key, pattern in wanted.items()
            if (key in outcome.facts) != (pattern is not None)
            or (pattern is not None and not re.fullmatch(pattern, outcome.facts[key]))}


def backends_to_run(row, backends):
    """The real backends share their code for faults and take seconds a case, so they take turns."""
    real = [name for name in backends if name != "sim"]
    return [name for name in backends
            if ALL_CASES or name == "sim" or name == real[row % len(real)]]


@pytest.mark.one_guest_cpu
@pytest.mark.parametrize("backend, commands, rule, wanted", [
    pytest.param(backend, commands, rule, wanted, id=f"{backend}:{rule}")
    for row, (backends, commands, rule, wanted) in enumerate(ROWS)
    for backend in backends_to_run(row, backends)
], indirect=["backend"])
def test_the_program_sees_the_fault(backend, commands, rule, wanted):
    outcome = backend.run(commands, rule)
    assert not unmet(outcome, wanted), outcome.out + outcome.err
    assert f"injected: {rule}" in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("backend", SIM, indirect=True)
@pytest.mark.parametrize("commands, rule, wanted", [row[1:] for row in ROWS])
def test_the_rule_is_the_cause_and_one_seed_gives_one_run(backend, commands, rule, wanted):
    assert unmet(backend.run(commands), wanted)
    assert len({backend.run(commands, rule, options="--seed 3").digest for _ in range(2)}) == 1


@pytest.mark.parametrize("build, backend", [("sanitized", "sim")], indirect=True)
@pytest.mark.parametrize("commands, rule, wanted", [row[1:] for row in ROWS],
                         ids=[row[2] for row in ROWS])
def test_the_sanitized_supervisor_injects_the_fault(backend, commands, rule, wanted):
    assert not unmet(backend.run(commands, rule), wanted)


@pytest.mark.sanitized
@pytest.mark.parametrize("backend", SIM, indirect=True)
@pytest.mark.parametrize("kind, symptom", CM_ROWS)
def test_connecting_fails(backend, kind, symptom):
    outcome = backend.run(RPING, f"{kind} host=2")
    assert f"[host2] cma event {symptom}" in outcome.err
    assert "[host1]" not in outcome.out + outcome.err


def test_every_kind_has_a_row_wherever_it_works():
    offered = {(line.split()[0], backend) for line in call("run", "--list-faults").out.splitlines()
               for backend in line.rpartition("[")[2].rstrip("]").split(", ")}
    tested = {(rule.split()[0], backend)
              for backends, _, rule, _ in ROWS for backend in backends}
    assert offered == tested | {(kind, "sim") for kind, _ in CM_ROWS}

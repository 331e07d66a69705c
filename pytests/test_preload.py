"""A bare LD_PRELOAD: on this machine, and on the guest's real device."""

import collections
import json
import shlex

import pytest

from backends import preload
from guest import ADDRESS
from harness import BUILD, PROBE, RDMASIM, call

LOADER = BUILD / "programs/loader"
PINGPONG = "ibv_rc_pingpong -g 1 -c"
TCP_LISTENER = "grep -q ':4853 .* 0A ' /proc/net/tcp /proc/net/tcp6"
CM_LISTENER = "PATH=$PATH:/usr/sbin rdma resource show cm_id | grep -q LISTEN"


def here(line, **variables):
    return call(*shlex.split(f"{preload(**variables)} {line}"), command=())


def pair(backend, server, listening, client):
    """Both get ten seconds from when the server listens. Prints the client's status last."""
    return backend.shell(f"""
        {server} & for try in $(seq 300); do {listening} && break; sleep 0.1; done
        timeout 10 {client}; status=$?; kill $! 2>/dev/null; wait; echo client=$status""")


def recorded(backend, pattern):
    shown = backend.shell(f"for trace in {pattern}; do {RDMASIM[0]} show --json $trace; done")
    assert shown.status == 0, shown.err
    return collections.Counter(json.loads(line)["kind"] for line in shown.out.splitlines())


@pytest.mark.parametrize("variables, cause", [
    ({"FAULT": "timeuot"}, "the nearest is 'timeout'"),
    ({"FAULT": "packet-loss"}, "packet-loss does not work with a bare preload"),
    ({"FAULT": "timeout host=2"}, "RDMASIM_HOST does not say"),
    ({"SEED": "many"}, "RDMASIM_SEED"),
    ({"PLAN": "/no/such.plan"}, "No such file"),
])
def test_a_bad_variable_stops_the_program_at_start(variables, cause):
    outcome = here("echo started", **variables)
    assert (outcome.status, outcome.out) == (2, "") and cause in outcome.err
    assert outcome.err.count("\n") == 1


def test_it_is_inert_without_a_device_call(tmp_path):
    outcome = here("sh -c 'echo a | cat'", TRACE=f"{tmp_path}/%p.trace", FAULT="timeout")
    assert (outcome.status, outcome.out, outcome.err) == (0, "a\n", "")
    assert not list(tmp_path.iterdir())


@pytest.mark.one_guest_cpu
def test_without_a_device_it_points_to_the_simulator(backend):
    hidden = "unshare -m sh -c 'mount -t tmpfs none /dev/infiniband; exec \"$@\"' -"
    bare = backend.shell(f"{hidden} {preload(SEED='1')} ibv_devices")
    assert "rdmasim run -- COMMAND" in bare.err
    refused = backend.shell(f"{hidden} {RDMASIM[0]} run --backend device -- true")
    assert refused.status == 2 and "has no RDMA device" in refused.err


@pytest.mark.one_guest_cpu
def test_without_variables_nothing_changes(backend):
    line = f"{PROBE} fault_calls"
    plain = backend.shell(line)
    assert plain.facts["post"] == "0" and backend.shell(f"{preload()} {line}") == plain


def test_pingpong_timeout(backend):
    client = f"{preload(FAULT='timeout op=send when=5')} {PINGPONG} {ADDRESS}"
    outcome = pair(backend, PINGPONG, TCP_LISTENER, client)
    assert "Failed status transport retry counter exceeded (12)" in outcome.err
    assert outcome.facts["client"] == "1"


def test_pingpong_dropped_completion_hangs_and_the_trace_outlives_the_kill(backend):
    server = f"{preload(FAULT='drop-completion op=recv when=5', TRACE='hung.trace')} {PINGPONG}"
    outcome = pair(backend, server, TCP_LISTENER, f"{PINGPONG} {ADDRESS}")
    assert outcome.facts["client"] == "124" and "iters in" not in outcome.out
    counts = recorded(backend, "hung.trace")
    assert (counts["fault"], counts["ibv_post_send"]) == (1, 4)


def test_rping_stale_buffer_from_a_plan(backend):
    backend.shell("printf 'seed 7\\nfault stale-buffer op=read when=3 # third\\n' >stale.plan")
    outcome = pair(backend, f"{preload(PLAN='stale.plan')} rping -s -C 10 -V", CM_LISTENER,
                   f"rping -c -a {ADDRESS} -C 10 -V")
    assert "data mismatch!" in outcome.err


def test_the_extended_data_path_takes_faults(backend):
    extended = f"{PINGPONG} -N"
    client = f"{preload(FAULT='timeout op=send when=5')} {extended} {ADDRESS}"
    assert "retry counter exceeded (12)" in pair(backend, extended, TCP_LISTENER, client).err


def test_dlopen_threads_fork_and_exec(backend):
    rule = "fail-call call=ibv_alloc_pd errno=EPERM when=1..3"
    outcome = backend.shell(f"{preload(TRACE='loader-%p.trace', FAULT=rule)} {LOADER} again")
    assert outcome.out.split() == ["refused=3", "refused=0", "refused=3"], outcome.err
    counts = recorded(backend, "loader-*.trace*")
    assert (counts["process_exec"], counts["ibv_alloc_pd"]) == (3, 3 * 4 * 50)


def test_an_unwritable_trace_warns_once(backend):
    outcome = backend.shell(f"{preload(TRACE='/no/such/folder.trace')} {PROBE} fault_send")
    assert outcome.status == 0 and outcome.facts["arrived"] == "3000"
    assert outcome.err.count("cannot write the trace") == outcome.err.count("\n") == 1

"""Traces from a bare preload on Soft-RoCE: bounded, merged, scrubbed and replayed."""

import base64
import json

from guest import ADDRESS
from harness import LIBRARY, SCENARIOS, call, events, run

# With this, a program under `run` has only a bare preload.
ALONE = f"env -i PATH=/usr/bin LD_PRELOAD={LIBRARY} RDMASIM_TRACE=/dev/shm"
PINGPONG = "ibv_rc_pingpong -g 1 -r 8"

# Long enough for both programs to start and connect while other tests load the machine.
UNTIL_HUNG = "--wall-limit 12s"


def fetch(backend, folder, *names):
    for name in names:
        text = backend.shell(f"base64 {name} && rm {name}").out
        (folder / name).write_bytes(base64.b64decode(text))
        assert not [event for event in events(folder / name) if event["kind"] == "fault"]
    return [folder / name for name in names]


def comes_back(traces, symptom, words):
    plan = traces[0].with_name("plan")
    replays = [call("replay", "--yes", "--runs", "2", "--save-plan", plan, *traces)
               for _ in range(3)]
    assert f"the failure came back: {words}" in replays[0].err and replays[0].status == 1
    assert symptom in replays[0].out + replays[0].err
    assert len({(replay.out, replay.err) for replay in replays}) == 1
    return plan


def test_real_packet_loss_comes_back(backend, tmp_path):
    """The packets are lost on the lab's wire. rxe retries for ever, so the symptom is a hang."""
    backend.run(f"{ALONE}/s {PINGPONG} -d rdmasim1 ::: {ALONE}/c {PINGPONG} -d rdmasim2 host1",
                "packet-loss host=2 when=40..", options=UNTIL_HUNG)
    comes_back(fetch(backend, tmp_path, "c", "s"), "rdmasim: hang", "a request on qp 1")


def test_a_real_rnr_race_comes_back_and_gives_a_plan(backend, tmp_path):
    program = f"{SCENARIOS}/disni/oneway buggy"
    backend.run(f"taskset 1 {ALONE}/s {program} - ::: "
                f"taskset 1 chrt -f 1 {ALONE}/c {program} host1", options=UNTIL_HUNG)
    plan = comes_back(fetch(backend, tmp_path, "c", "s"), "status 0xd",
                      "a request on qp 1 of host2 ended in IBV_WC_RNR_RETRY_EXC_ERR")
    assert "\nchoice " in plan.read_text() and "\nfault " not in plan.read_text()
    assert "status 0xd" in run(f"{program} - ::: {program} host1", f"--plan {plan}").out


def test_a_failed_call_is_only_imitated(backend, tmp_path):
    """What took the port was not recorded."""
    backend.run(f"env -i rping -s -p 7300 ::: {ALONE}/s rping -s -p 7300", options="--daemon 1")
    replay = call("replay", "--yes", "--runs", "2", *fetch(backend, tmp_path, "s"))
    assert replay.status == 2 and "rdma_bind_addr: Cannot assign" in replay.err
    assert "imitated: " in replay.err and "rdma_bind_addr failed with EADDRNOTAVAIL" in replay.err


def record_pair(backend, folder, rounds, variables="", before_client=""):
    program = f"{variables} {PINGPONG} -s 8 -n {rounds}"
    backend.run(f"{ALONE}/s {program} ::: {before_client} {ALONE}/c {program} {ADDRESS}")
    return fetch(backend, folder, "s", "c")


def test_the_flight_recorder_keeps_the_set_up_and_the_end(backend, tmp_path):
    server, client = record_pair(backend, tmp_path, 4000, "RDMASIM_TRACE_LIMIT=64K")
    kinds = [event["kind"] for event in events(client)]
    assert client.stat().st_size <= 65536 and 100 < kinds.count("ibv_post_send") < 4000
    assert kinds.index("ibv_create_qp") < kinds.index("gap") < kinds.index("ibv_destroy_qp")
    assert kinds.count("ibv_modify_qp") == 3 and call("check", server, client).status == 0


def test_merging_ignores_a_wrong_clock_and_scrubbing_hides_names(backend, tmp_path):
    set_back = """sh -c 'date -s "-1 hour" >/dev/null && exec "$@"' -"""
    traces = record_pair(backend, tmp_path, 20, before_client=set_back)
    backend.shell("date -s '+1 hour'")
    assert call("scrub", *traces, "--out", tmp_path / "out").status == 0
    copies = [tmp_path / "out" / trace.name for trace in traces]
    assert ADDRESS in call("show", *traces).out and ADDRESS not in call("show", *copies).out
    assert all(copy.stat().st_mode & 0o777 == 0o600 for copy in copies)
    for pair in (traces, copies):
        sent, received = {"host1": 0, "host2": 0}, {"host1": 0, "host2": 0}
        for event in map(json.loads, call("show", "--json", *pair).out.splitlines()):
            sent[event["host"]] += event["kind"] == "ibv_post_send"
            received[event["host"]] += event["fields"].get("opcode") == "RECV"
            assert received["host1"] <= sent["host2"] and received["host2"] <= sent["host1"]
        assert received == {"host1": 20, "host2": 20}
    assert call("replay", "--yes", *copies).status == 0

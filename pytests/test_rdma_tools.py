"""The tools that operators use to look at a device: rdma, ibstatus and the counters in sysfs."""

import json
import re
import shlex

import pytest

from harness import BUILD, passes, python, repeats

PORT = "/sys/class/infiniband/roce0/ports/1"


def shell(script):
    return shlex.join(["sh", "-c", script])


@pytest.mark.sanitized
def test_rdma_lists_resources():
    kinds = ["qp", "cq", "mr", "pd", "ctx", "srq", "cm_id"]
    summary, *lists = map(json.loads, repeats(shell(
        "ibv_srq_pingpong -g 1 -q 3 -s 5000 >&2 & first=$!; rping -s -p 9999 & sleep 1; "
        f"rdma -j res; for kind in {' '.join(kinds)}; do rdma -j res show $kind; done; "
        "kill $first $!"
    )).out.splitlines())
    found = dict(zip(kinds, lists))
    assert {kind: len(found[kind]) for kind in kinds} == {kind: summary[0][kind] for kind in kinds}
    [mr], [listener], [srq] = found["mr"], found["cm_id"], found["srq"]
    assert [(qp["type"], qp["state"], qp["pdn"]) for qp in found["qp"]] == \
        [("RC", "INIT", mr["pdn"])] * 3
    assert (mr["mrlen"], mr["comm"]) == (5000, "ibv_srq_pingpon")
    assert (listener["state"], listener["comm"]) == ("LISTEN", "rping")
    assert srq["lqpn"] == [f"{found['qp'][0]['lqpn']}-{found['qp'][2]['lqpn']}"]


def counters(options=""):
    """Those of the server, after 10 messages of 4 packets each way."""
    pingpong = "ibv_rc_pingpong -g 1 -n 10 -s 4096 -m 1024"
    out = repeats(shell(f"{pingpong}; sleep 1; rdma statistic; cd {PORT}/counters; grep . *")
                  + f" ::: {pingpong} host1", options).out
    return {name: int(value) for name, value in re.findall(r"(\w+_\w+)[ :](\d+)\b", out)}


def test_counters_follow_the_traffic():
    clean, lossy = counters(), counters("--fault 'packet-loss host=1 when=1'")
    assert clean["port_xmit_packets"] == clean["port_rcv_packets"] == clean["sent_pkts"] == 50
    assert 10 * 4096 < 4 * clean["port_rcv_data"] < 11 * 4096
    assert clean["completer_retry_err"] == clean["link_downed"] == 0
    assert lossy["sent_pkts"] > 50


def test_an_open_file_shows_the_new_value():
    assert repeats(python(f"""
import os, time
state, downs = (os.open("{PORT}/" + name, 0) for name in ("state", "counters/link_downed"))
for _ in range(2):
    os.lseek(state, 0, 0); print(os.read(state, 99), os.pread(downs, 99, 0)); time.sleep(2)
"""), "--fault 'port-down host=1 at=1s'").out.splitlines() == [
        r"b'4: ACTIVE\n' b'0\n'", r"b'1: DOWN\n' b'1\n'"]


@pytest.mark.sanitized
def test_ibstatus():
    out = repeats(shell("ibstatus"), "--profile ib").out
    assert "port 1 status" in out and "4: ACTIVE" in out and "InfiniBand" in out


def test_a_virtual_working_directory_hides_the_real_one(tmp_path):
    (tmp_path / "state").write_text("real\n")
    outcome = passes(shell(f"cd {PORT}; /bin/pwd; cat ./gids/../state; rm -f state; touch new; "
                           f"cd {tmp_path}; /bin/pwd; cat state"), cwd=tmp_path)
    assert outcome.out.splitlines() == [PORT, "4: ACTIVE", str(tmp_path), "real"]
    assert [path.name for path in tmp_path.iterdir()] == ["state"]


def test_a_flapping_port_reads_as_down():
    assert repeats(f"{BUILD}/programs/flap", "--choice host1.flap.1=50ms").out.splitlines() == [
        "port error: down", "port active: active"]

"""Captures, Perfetto files and the page, each opened by the tool that it is for."""

import html
import json
import re
import subprocess

import pytest
from scapy.contrib.roce import BTH
from scapy.layers.l2 import Ether
from scapy.utils import rdpcap

from harness import BUILD, PINGPONG, RPING, call, events, passes, run

ACK, MAD = 17, 100

# As captured on Soft-RoCE, for the same commands.
REAL_OPCODES = [
    ("ibv_rc_pingpong -g 1 -n 20 ::: ibv_rc_pingpong -g 1 -n 20 host1", [0, 1, 1, 2, ACK] * 40),
    ("rping -s -C 2 ::: rping -c -a host1 -C 2",
     [MAD] * 3 + [4, ACK, 12, 16, 4, ACK, 4, ACK, 10, ACK, 4, ACK] * 2 + [MAD] * 2),
]


def tshark(path, *fields, where="frame"):
    # Payloads are left out, so the protocols that tshark guesses from them are turned off.
    words = ["tshark", "-r", path, "-Y", where, "-T", "fields", "--disable-protocol", "rpcordma"]
    return subprocess.run(words + [f"-e{field}" for field in fields], check=True, text=True,
                          capture_output=True).stdout.splitlines()


def check_sound(path):
    assert not tshark(path, "frame.number", where="_ws.malformed || !infiniband")
    for packet in rdpcap(str(path)):
        again = Ether(bytes(packet))
        again[BTH].icrc = None
        assert bytes(again) == bytes(packet)


@pytest.mark.parametrize("commands, opcodes", REAL_OPCODES)
def test_captures_have_the_opcodes_of_soft_roce(tmp_path, commands, opcodes):
    passes(commands, f"--profile rxe --pcap {tmp_path}/live --trace {tmp_path}/trace")
    assert list(map(int, tshark(tmp_path / "live", "infiniband.bth.opcode"))) == opcodes
    check_sound(tmp_path / "live")
    call("export", tmp_path / "trace", "--format", "pcap", "-o", tmp_path / "later")
    assert (tmp_path / "later").read_bytes() == (tmp_path / "live").read_bytes()


@pytest.mark.sanitized
def test_a_capture_shows_naks_and_retransmissions(tmp_path):
    passes(PINGPONG.replace("-c", "-n 5"),
           f"--fault 'packet-loss host=2 when=2' --pcap {tmp_path}/p")
    check_sound(tmp_path / "p")
    assert tshark(tmp_path / "p", "frame.number", where="infiniband.aeth.syndrome == 0x60")
    psns = tshark(tmp_path / "p", "infiniband.bth.psn",
                  where="ip.src == 198.18.0.2 && infiniband.bth.opcode < 3")
    assert len(psns) > len(set(psns)) == 20


@pytest.mark.parametrize("commands", [
    "ibv_ud_pingpong -g 1 -n 2 ::: ibv_ud_pingpong -g 1 -n 2 host1",
    "ibv_uc_pingpong -g 1 -n 2 ::: ibv_uc_pingpong -g 1 -n 2 host1",
    "ib_atomic_lat -n 5 ::: ib_atomic_lat -n 5 host1",
    "udaddy ::: udaddy -s host1",
    "rping -c -a host2 ::: sleep 1",
])
def test_other_transports_and_cm_messages_are_sound(tmp_path, commands):
    run(commands, f"--pcap {tmp_path}/p")
    assert tshark(tmp_path / "p", "frame.number")
    check_sound(tmp_path / "p")


def test_a_capture_has_msns_and_operands_and_on_request_the_payload(tmp_path):
    program, message = f"{BUILD}/programs/card atomics", bytes(i % 251 for i in range(2000))
    plain = passes(program, f"--pcap {tmp_path}/plain --trace {tmp_path}/trace")
    assert passes(program, f"--pcap {tmp_path}/full --pcap-payload").digest == plain.digest
    rows = tshark(tmp_path / "plain", *[f"infiniband.{name}" for name in (
        "atomiceth.swapdt", "atomiceth.cmpdt", "atomicacketh.origremdt", "aeth.msn")])
    assert [list(map(int, row.split())) for row in rows] == [
        [5, 0], [0x1122, 1], [9, 0x1127], [0x1127, 2], [], [], [3]]
    check_sound(tmp_path / "full")
    for name, data in (("plain", bytes(2000)), ("full", message)):
        first, last = (bytes(packet[BTH].payload) for packet in rdpcap(str(tmp_path / name))[4:6])
        assert first[16:] + last == data
    again = call("replay", tmp_path / "trace", "--yes", "--pcap", tmp_path / "again",
                 "--pcap-payload")
    assert again.status == 0, again.err
    assert (tmp_path / "again").read_bytes() == (tmp_path / "full").read_bytes()


def test_cm_messages_have_linuxs_fields(tmp_path):
    facts = passes(f"{BUILD}/programs/card stale_request",
                   f"--pcap {tmp_path}/p --pcap-payload").facts
    rows = tshark(tmp_path / "p", *[f"infiniband.cm.{name}" for name in (
        "req.startpsn", "req.ip_cm.private", "req.remoteqpneecn")])
    psn, private = rows[0].split()
    assert int(psn, 0) == int(facts["client expects"]) and private.startswith(b"hello".hex())
    # tshark 4.0 loses the flow label's last eight bits. It follows the DETH and the MAD's header.
    request = bytes(rdpcap(str(tmp_path / "p"))[0][BTH].payload)[8 + 24:]
    assert int.from_bytes(request[88:92], "big") >> 12 == int(facts["flow label"]) != 0
    assert [int(row, 0) for row in rows if len(row.split()) == 1] == [77]


def export(trace, form):
    assert call("export", trace, "--format", form, "-o", f"{trace}.{form}").status == 0
    return trace.with_suffix(f".{form}")


@pytest.mark.sanitized
def test_perfetto_has_every_call(tmp_path):
    passes(RPING, f"--trace {tmp_path}/t")
    shown = json.loads(export(tmp_path / "t", "perfetto").read_text())["traceEvents"]
    posts = [event for event in events(tmp_path / "t") if event["kind"] == "ibv_post_send"]
    assert sum(entry["name"] == "ibv_post_send" for entry in shown) == len(posts) > 0


def rendered(page):
    """What the browser has built, less the scripts and their data."""
    dom = subprocess.run(
        ["unshare", "-rn", "chromium", "--headless", "--no-sandbox", "--disable-gpu",
         f"--user-data-dir={page.parent}/browser", "--dump-dom", page.as_uri()],
        check=True, text=True, capture_output=True, timeout=200).stdout
    return re.sub(r"<script.*?</script>", "", dom, flags=re.DOTALL)


@pytest.mark.slow
def test_the_page_opens_at_the_failure_of_a_long_run(tmp_path):
    run(PINGPONG.replace("-c", "-s 8 -n 12000"),
        f"--checks off --trace {tmp_path}/t "
        "--fault 'error-completion host=2 op=send when=11000 status=12'")
    assert int(call("show", "--summary", tmp_path / "t").out.split()[0]) > 100000
    dom = rendered(export(tmp_path / "t", "html"))
    assert "error: injected-fault on host2" in dom and 'class="arrow"' in dom
    assert 'class="row bad chosen"' in dom and re.search('class="row bad fault".*?INJECTED', dom)
    assert 10 < dom.count('class="row') < 100


@pytest.mark.slow
def test_text_from_a_trace_stays_text(tmp_path):
    evil = "<img src=x onerror=alert(1)><!--<script>"
    (tmp_path / evil).symlink_to("/bin/false")
    run(f"'{tmp_path}/{evil}' '</script><img src=x>'", f"--trace {tmp_path}/t")
    dom = rendered(export(tmp_path / "t", "html"))
    assert "<img" not in dom and html.escape(evil[:15]) in dom

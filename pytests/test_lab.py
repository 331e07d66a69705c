"""Real Soft-RoCE: the rxe and device backends, and the guest that they run in."""

import os
import shlex
import signal
import struct
import subprocess

import pytest

from backends import preload
from harness import PINGPONG, PROBE, RDMASIM, ROOT, RPING, call, events, run

EXPECTED = ROOT / "pytests/conformance/expected"
SET_UP = "PATH=$PATH:/usr/sbin; ip rule; ip -o link; rdma link; ls /dev/shm | grep rdmasim"

KNOWN_CASES = [
    (PINGPONG, "timeout host=2 op=send when=5", "fail",
     "[host2] Failed status transport retry counter exceeded (12)"),
    (PINGPONG, "drop-completion host=1 op=recv when=5", "timeout", "timeout on host"),
    (RPING, "stale-buffer host=1 op=read when=3", "fail", "[host2] data mismatch!"),
]


@pytest.mark.parametrize("backend", ["rxe", "device"], indirect=True)
@pytest.mark.parametrize("commands", [PINGPONG.replace("-c", "-c -n 50"), RPING])
def test_programs_pass(backend, commands):
    outcome = backend.run(commands)
    assert outcome.verdict == "pass", outcome.err
    assert [host["exit"] for host in outcome.result["hosts"]] == [0, 0]
    assert not outcome.result["replayable"]


@pytest.mark.parametrize("commands, rule, verdict, symptom", KNOWN_CASES)
def test_the_simulators_symptoms_show(backend, commands, rule, verdict, symptom):
    outcome = backend.run(commands, rule, options="--wall-limit 12s")
    assert outcome.verdict == verdict and symptom in outcome.err, outcome.err
    assert outcome.result["faults"] == [{"rule": rule, "fired": 1}]


@pytest.mark.one_guest_cpu
def test_hosts_have_their_own_name_address_and_device(backend):
    look = "sh -c 'hostname; getent hosts host2; ibv_devinfo -v | grep -e hca_id -e ffff:'"
    lines = [line.split() for line in backend.run(f"{look} ::: {look}").out.splitlines()]
    for n in (1, 2):
        own = [" ".join(words[1:]) for words in lines if words[0] == f"[host{n}]"]
        assert own == [f"host{n}", "198.18.0.2 host2", "hca_id: rxe0",
                       f"GID[ 1]: ::ffff:198.18.0.{n}, RoCE v2"]


@pytest.mark.one_guest_cpu
def test_probes_answer_the_same_while_recorded(backend):
    """All of them take minutes under emulation, and RDMASIM_TEST_PROBE_STEP=1 asks for that."""
    cases = sorted(path.stem for path in EXPECTED.glob("*.txt"))
    assert len(cases) == 86
    cases = cases[::int(os.environ.get("RDMASIM_TEST_PROBE_STEP", "5"))]
    differing = {}
    for name in cases:
        outcome = backend.shell(f"{preload(TRACE=name + '.trace')} {PROBE} {name}")
        plain = backend.shell(f"{PROBE} {name}")
        if outcome != plain or plain.status or not plain.facts:
            differing[name] = plain, outcome
    assert not differing
    shown = backend.shell(f"{RDMASIM[0]} show {' '.join(name + '.trace' for name in cases)}")
    assert shown.status == 0 and shown.out.count("process_exec") == len(cases), shown.err


@pytest.mark.one_guest_cpu
@pytest.mark.parametrize("stop", ["INT", "KILL"])
def test_all_is_taken_down(backend, stop):
    before = backend.shell(SET_UP).out
    outcome = backend.shell(f"""
        rm -f up; mkfifo up
        env --default-signal {RDMASIM[0]} run --backend rxe -- rping -s ::: \\
            sh -c 'echo $PPID >up; exec rping -c -a host1' &
        supervisor=$(cat up); kill -{stop} $!; wait $!; echo $?
        for try in $(seq 200); do [ -e /proc/$supervisor/exe ] || break; sleep 0.1; done
        grep -lx rping /proc/[0-9]*/comm""")
    assert outcome.out == f"{128 + signal.Signals['SIG' + stop]}\n", outcome.err
    assert "rxe0" in before and backend.shell(SET_UP).out == before


@pytest.mark.guest
def test_one_command_boots_its_own_guest_and_leaves_its_files(tmp_path):
    outcome = run(RPING, "--plan /dev/stdin --trace 'a b.trace' --pcap wire.pcap", cwd=tmp_path,
                  input="backend rxe\nfault packet-duplicate host=1 when=9\n")
    assert outcome.verdict == "pass" and outcome.result["faults"][0]["fired"] == 1, outcome.err
    recorded = events(tmp_path / "a b.trace")
    senders = {event["host"] for event in recorded if event["kind"] == "ibv_post_send"}
    assert senders == {"host1", "host2"}
    assert [event["time_ns"] for event in recorded] == sorted(e["time_ns"] for e in recorded)
    capture, offset, sources = (tmp_path / "wire.pcap").read_bytes(), 24, []
    while offset < len(capture):
        length, = struct.unpack_from("<I", capture, offset + 8)
        assert struct.unpack_from(">H", capture, offset + 16 + 36) == (4791,)
        sources.append(capture[offset + 16 + 29])
        offset += 16 + length
    assert set(sources) == {1, 2} and len(sources) > 80
    replay = call("replay", "--yes", tmp_path / "a b.trace")
    assert replay.status == 0 and "the programs ended alike" in replay.err


@pytest.mark.parametrize("backend", ["sim", "rxe"], indirect=True)
def test_a_line_that_is_written_in_parts_stays_one_line(backend):
    outcome = backend.run("sh -c 'printf one; sleep 1; echo two >&2; sleep 1; echo three'",
                          options="--prefix")
    assert outcome.out == "[host1] onethree\n" and "[host1] two\n" in outcome.err


@pytest.mark.guest
def test_the_guest_has_no_network_and_passes_streams_and_ctrl_c_on():
    script = ("trap 'echo stopped >&2; exit 7' INT; ls /sys/class/net | xargs; head -1; "
              "seq 50000 | tail -1; sleep 200 & wait")
    with subprocess.Popen([*RDMASIM, "lab", "sh", "-c", script], stdin=subprocess.PIPE,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as lab:
        print("it's input", file=lab.stdin, flush=True)
        lines = [lab.stdout.readline() for _ in range(3)]
        assert lines == ["dummy0 lo\n", "it's input\n", "50000\n"]
        lab.send_signal(signal.SIGINT)
        assert (lab.stderr.read(), lab.wait()) == ("stopped\n", 7)


@pytest.mark.parametrize("options, cause", [
    ("--backend rxe --fault cm-reject", "cm-reject does not work with --backend rxe"),
    ("--backend device --fault packet-loss", "packet-loss does not work with --backend device"),
    ("--backend rxe --fault 'stale-buffer op=send'", "the peer's receive"),
    ("--backend rxe --set mtu=4096", "do not go with --backend rxe"),
    ("--backend rxe --trace /dev/shm/lost.trace", "would be lost"),
    ("--fault 'partition to=3'", "is for host3"),
])
def test_what_a_backend_cannot_do_is_refused_first(options, cause, tmp_path):
    outcome = call("run", *shlex.split(options), "--", "touch", tmp_path / "ran")
    assert outcome.status == 2 and cause in outcome.err and not (tmp_path / "ran").exists()


@pytest.mark.one_guest_cpu
def test_doctor(backend, tmp_path):
    inside = backend.shell(f"{RDMASIM[0]} doctor").out
    assert "ok   device" in inside and "ok   memlock" in inside and "ok   image" in inside
    bare = call("doctor", env={"PATH": str(tmp_path), "HOME": str(tmp_path)})
    assert bare.status == 0 and "ok   simulator" in bare.out
    assert "apt-get install qemu-system-x86" in bare.out and "no   image" in bare.out
    broken = call("doctor", env={"HOME": str(tmp_path), "LD_PRELOAD": "vgpreload.so"})
    assert broken.status == 1 and "no   simulator" in broken.out and "valgrind" in broken.out


@pytest.mark.guest
@pytest.mark.parametrize("words, boots", [("Kernel panic - not syncing", 3), ("bad option", 1)])
def test_only_a_panic_at_boot_is_tried_again(words, boots, tmp_path):
    emulator = tmp_path / "qemu-system-x86_64"
    emulator.write_text(f"#!/bin/sh\necho '{words}'\necho >>{tmp_path}/boots\n")
    emulator.chmod(0o755)
    path = f"{tmp_path}:{os.environ['PATH']}"
    outcome = call("lab", "--", "true", env={**os.environ, "PATH": path})
    assert outcome.status == 2 and words in outcome.err
    assert (tmp_path / "boots").stat().st_size == boots == 1 + outcome.err.count("started again")

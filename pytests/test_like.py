"""--like: hosts from pasted output, and from traces."""

import random
import re

import pytest

from harness import ROOT, RPING, call, passes, with_result
from rdmasim import Runner

PASTES = {path.stem: path.read_text() for path in (ROOT / "pytests/pastes").glob("*.txt")}


@pytest.fixture
def like(tmp_path):
    """Runs a command on hosts that are like the text. `settings` has what the trace then holds."""
    def run(text, command="true", options=""):
        (tmp_path / "paste").write_bytes(text if isinstance(text, bytes) else text.encode())
        outcome = passes(command, f"--like paste --trace t {options}", cwd=tmp_path)
        (tmp_path / "paste").unlink()
        again = with_result("replay", "--yes --save-plan plan t", cwd=tmp_path)
        assert again.digest == outcome.digest
        outcome.settings = re.findall("^set (.*)", (tmp_path / "plan").read_text(), re.MULTILINE)
        return outcome
    return run


def fields(text, *names):
    return re.findall(rf"(?:^|\s)(?:{'|'.join(names)}):\s+(.*)", text)


@pytest.mark.sanitized
def test_ibv_devinfo_prints_what_was_pasted(like):
    names = ("hca_id", "node_guid", "vendor_part_id", "max_qp", "max_ah", "state", "active_mtu",
             "port_lid", "link_layer", "gid_tbl_len", "active_speed", r"GID\[ *\d+\]")
    outcome = like(PASTES["devinfo"], "ibv_devinfo -v")
    assert fields(outcome.out, *names) == fields(PASTES["devinfo"], *names)
    assert fields(outcome.out, "max_sge") == ["30"] * 3
    assert "profile=connectx" in outcome.settings and "has them: fw_ver," in outcome.err


@pytest.mark.sanitized
def test_show_gids_gives_tables_addresses_and_interfaces(like):
    outcome = like(PASTES["show_gids"], "sh -c 'ibv_devinfo -v; ip -o -4 address'")
    assert re.findall(r"GID\[ *(\d+)\]:\s+(\S+), RoCE v2", outcome.out) == [
        ("1", "fe80::aa:bbff:fe00:10"), ("3", "::ffff:198.51.100.7"), ("11", "::ffff:203.0.113.9"),
        ("0", "fe80::aa:bbff:fe00:11"), ("1", "2001:db8:0:1::7")]
    assert fields(outcome.out, "link_layer") == ["Ethernet", "Ethernet", "InfiniBand"]
    assert re.search(r"ens1f0\s+inet 203.0.113.9/", outcome.out)
    assert "no limits, no MTU" in outcome.err


@pytest.mark.sanitized
def test_ibstat_gives_ports_and_rates(like):
    out = like(PASTES["ibstat"], "ibstatus").out
    assert fields(out, "\tstate") == ["4: ACTIVE", "1: DOWN", "2: INIT"]
    assert [rate.split()[0] for rate in fields(out, "rate")] == ["56", "10", "400"]
    assert fields(out, "base lid")[0] == "0xc"
    assert fields(like(out, "ibstatus").out, "default gid", "rate", "state") == fields(
        out, "default gid", "rate", "state")


def each_line(change):
    return lambda text: "".join(change(line) + "\n" for line in text.splitlines())


FORMS = {
    "indented": each_line(lambda line: "    " + line.expandtabs()),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "no-break": lambda text: text.expandtabs().replace(" ", "\xa0"),
    "latin-1": lambda text: text.expandtabs().replace(" ", "\xa0").encode("latin-1"),
    "quoted": each_line(lambda line: ">>" + line),
    "logged": each_line(lambda line: "2024-05-06T07:08:09Z [pod/a] " + line),
    "coloured": each_line(lambda line: f"\033[01;31m{line}\033[0m"),
    "table": each_line(lambda line: "| " + line.replace("_", "\\_").replace("\t", " | ") + " |"),
    "curly": lambda text: re.sub("'(.*)'", "\u2018\\1\u2019", text),
    "joined": lambda text: " ".join(text.split()) + "\n",
    "report": lambda text: ("It fails on port: 18515, see below.\n```console\n[root@n1 ~]# tool\n"
                            f"{text}[root@n1 ~]# \n```\nIts state: bad. Port 2 is unused."),
    "twice": lambda text: text + text,
}


@pytest.mark.parametrize("form", FORMS)
def test_the_form_of_a_paste_does_not_matter(like, form):
    text = PASTES["devinfo"] + PASTES["show_gids"].replace("mlx5_", "mlx5_1") + PASTES[
        "ibstat"].replace("mlx5_", "mlx5_2")
    assert like(FORMS[form](text)).settings == like(text).settings


@pytest.mark.sanitized
@pytest.mark.parametrize("name", PASTES)
def test_a_paste_that_is_cut_short_gives_no_wrong_value(like, tmp_path, name):
    text, chooser = PASTES[name], random.Random(1)
    whole = {setting.partition("=")[2] for setting in like(text).settings}
    for end in chooser.sample(range(len(text) // 3, len(text)), 6):
        for setting in like(text[:end]).settings:
            key, _, value = setting.rpartition("=")
            assert value in whole or re.search("devices|gids|address|netdev|link_layer", key), end


def test_a_paste_may_lack_its_start(like):
    outcome = like(PASTES["devinfo"].split("\n\n")[1].split("\n", 4)[4])
    assert "name is cut off" in outcome.err and "max_qp=65536" in outcome.settings
    second_port = like("port: 2\n state: PORT_ACTIVE (4)\n active_mtu: 512 (2)")
    assert "port2.mtu=512" in second_port.settings


@pytest.mark.parametrize("old, new, words", [
    ("max_sge:\t\t30", "max_sge:\t\t96", "paste:15: not used: max_sge"),
    ("131072", "131,072", "paste:10: not used: max_qp"),
    ("192.0.2.21", "192.0.x.x", "is not a whole GID"),
    ("InfiniBand (0)", "unspecified (4)", None),
    ("0x02c9", "0x14e4", "behaves as the profile roce does"),
])
def test_what_is_not_used_is_named(like, tmp_path, old, new, words):
    text = PASTES["devinfo"].replace(old, new, 3 if words else 1)
    assert (words or "mlx5_0 is left out") in like(text).err


def test_dead_cards_give_way_when_there_are_too_many(like):
    down, active, _ = PASTES["devinfo"].split("\n\n", 2)
    idle = [down.replace("mlx5_0", f"mlx5_{i}") for i in range(16)]
    outcome = like("\n".join([*idle, active, ""]))
    assert "device16.device=mlx5_bond_0" in outcome.settings
    assert "mlx5_15 is left out" in outcome.err


@pytest.mark.parametrize("name", PASTES)
def test_hosts_like_one_machine_reach_each_other_and_a_plan_needs_no_file(like, tmp_path, name):
    outcome = like(PASTES[name], RPING)
    assert passes(RPING, "--plan plan", cwd=tmp_path).digest == outcome.digest


@pytest.mark.parametrize("prompts", [("", ""), ("me@one:~$ tools\n", "me@two:~$ tools\n")])
def test_two_machines_become_two_hosts(like, prompts):
    first = PASTES["devinfo"].split("\n\n")[0] + "\n" + PASTES["show_gids"]
    second = first.replace("0010", "0050").replace(":10,", ":50,").replace("c633:6407", "c633:6499")
    outcome = like(prompts[0] + first + prompts[1] + second.replace("131072", "5"), "true ::: true")
    assert {"host1.devices=3", "host2.devices=3", "host1.device1.max_qp=131072",
            "host2.device1.max_qp=5", "host2.device1.netdev=ens1f0"} <= set(outcome.settings)
    assert "host2 is like machine 2 of the 2" in outcome.err


def test_the_users_own_options_override_a_paste(tmp_path):
    paste = ROOT / "pytests/pastes/devinfo.txt"
    out = passes("true ::: ibv_devinfo -v",
                 f"--set mtu=512 --profile roce --like host2={paste}").out
    assert fields(out, "active_mtu") == ["512 (2)"] * 3 and fields(out, "fw_ver")[0] == "0.0.0"


@pytest.mark.sanitized
def test_a_trace_gives_its_hosts(tmp_path):
    passes("ibv_devinfo",
           "--set devices=2 --set device2.mtu=2048 --set device=card3 --set max_qp=9 "
           "--set address=192.0.2.7 --trace first", cwd=tmp_path)
    out = passes("true ::: ibv_devinfo -v", "--like first", cwd=tmp_path).out
    assert fields(out, "hca_id", "max_qp", "active_mtu") == ["card3", "9", "1024 (3)",
                                                             "card4", "9", "2048 (4)"]
    assert "::ffff:192.0.2.8" in out


def test_the_python_api_passes_it(tmp_path):
    result = Runner(tmp_path).run(["ibv_devices"], like=ROOT / "pytests/pastes/ibstat.txt")
    assert "mlx5_1" in result.host(1).stdout


@pytest.mark.parametrize("content, option, words", [
    (b"No IB devices found\n", "paste", "shows no RDMA device"),
    (b"", "paste", "shows no RDMA device"),
    ("hca_id: a\n".encode("utf-16-le"), "paste", "save it as UTF-8"),
    (b"", "absent", "cannot read absent"),
    (b"", "host2=paste", "the last host is host1"),
    (b"", "host1=", "give a file"),
])
def test_a_file_that_is_of_no_use_is_refused(tmp_path, content, option, words):
    (tmp_path / "paste").write_bytes(content)
    outcome = call("run", "--like", option, "--", "true", cwd=tmp_path)
    assert outcome.status == 2 and words in outcome.err


def test_no_output_replaces_the_paste(tmp_path):
    (tmp_path / "paste").write_text(PASTES["ibstat"])
    assert call("run", "--like=paste", "--trace=paste", "--", "true", cwd=tmp_path).status == 2
    assert (tmp_path / "paste").read_text() == PASTES["ibstat"]

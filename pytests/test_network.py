"""The network: settings and faults for one port, subnets, queues at the switch, PCI and NUMA."""

import re
import shlex

import pytest

from harness import BUILD, RPING, call, events, passes, repeats, run

INCAST = BUILD / "programs/incast"
RAILS = "--set devices=2"


def shell(script):
    return f"sh -c {shlex.quote(script)}"


def sysfs(options, *paths):
    script = "cat " + " ".join(f"/sys/class/{path}" for path in paths)
    return passes(shell(script), options).out.splitlines()


def pingpong(server, client, kind="rc", gid=3):
    tool = f"ibv_{kind}_pingpong -n 5 -s 64 -g {gid}"
    return f"{tool} -d roce{server} ::: {tool} -d roce{client} host1"


def events_of(trace, kind):
    return [event for event in events(trace) if event["kind"] == kind]


def cause(outcome):
    first = outcome.result["findings"][0]
    assert outcome.verdict != "pass"
    return first["kind"], first["message"]


@pytest.mark.sanitized
def test_each_device_and_port_has_its_own_settings():
    out = passes("ibv_devinfo -v", "--set devices=3 --set device2.ports=2 --set max_qp=7 "
                 "--set device2.port2.mtu=4096 --set 'max_qp=9 device=3' --set device3.device=ib "
                 "--set device3.link_layer=infiniband --set host1.device3.state=init "
                 "--set device3.lid=40 --set device1.guid=0102:0304:0506:0708").out
    assert re.findall(r"(?:hca_id|max_qp|\tstate|active_mtu|port_lid):\s+(\w+)", out) == [
        "roce0", "7", "PORT_ACTIVE", "1024", "0",
        "roce1", "7", "PORT_ACTIVE", "1024", "0", "PORT_ACTIVE", "4096", "0",
        "ib", "9", "PORT_INIT", "4096", "40"]
    assert "0102:0304:0506:0708" in out


def test_the_last_setting_holds_however_wide_it_is():
    assert sysfs(f"{RAILS} --set device2.speed=1Gb/s --set speed=40Gb/s --set device1.speed=10Gb/s",
                 "net/eth0/speed", "net/eth1/speed") == ["10000", "40000"]


def test_a_real_cards_limits_and_a_long_gid_table_are_taken():
    out = passes("ibv_devinfo -v", "--set max_mr_size=0xffffffffffffffff --set max_ah=2147483647 "
                 "--set max_cq=16777216 --set gids=link-v2,254:ipv4-v2,ipv4-v2 "
                 "--set address=8.8.8.8,192.0.2.9").out
    assert re.search(r"max_ah:\s+2147483647\n", out) and re.search(r"gid_tbl_len:\s+256\n", out)
    assert re.findall(r"GID\[(\d+)\]:\s+::ffff:(.*),", out) == [("254", "8.8.8.8"),
                                                                ("255", "192.0.2.9")]


@pytest.mark.parametrize("options", [
    "--set address=203.0.113.0/24 --set gids=200:ipv4-v2",
    "--set host1.address=10.0.0.1/24 --set host2.address=172.16.0.1/24",
    f"{RAILS} --set device1.state=down",
    f"{RAILS} --set device1.gids=link-v2",
    f"{RAILS} --set host1.device1.state=down --set routed=off --profile ib",
])
def test_rdma_cm_finds_its_way(options):
    repeats(RPING, options)


@pytest.mark.parametrize("options, words", [
    ("--set device2.mtu=4096", "mtu is set for device 2, and devices is 1"),
    ("--set port2.mtu=4096", "no such port"),
    ("--set device0.mtu=4096", "counted from 1"),
    ("--set device1.cpus=2", "a setting of a whole host"),
    ("--set port1.max_qp=2", "a setting of a whole device"),
    ("--set card1.mtu=4096", "'card1' is not a host, a device or a port"),
    ("--set address=10.0.0.1", "both have the address 10.0.0.1"),
    ("--set host1.address=198.18.0.2", "both have the address 198.18.0.2"),
    ("--set address=127.0.0.1", "reserved"),
    ("--set address=10.0.0.0/30 --hosts 3", "has no address for host3"),
    ("--profile ib --set lid=5", "both have the LID 5"),
    ("--set lid=5", "only an InfiniBand port"),
    (f"{RAILS} --set device2.device=roce0", "have the name roce0"),
    (f"{RAILS} --set device2.pci=01:00.0", "one PCI address"),
    ("--set gids=255:ipv4-v1,ipv4-v2", "room for 256 GIDs"),
    ("--set gid_tbl_len=2", "gid_tbl_len is 2"),
    ("--set numa_node=1", "numa_nodes is only 1"),
    ("--fault 'port-down device=2'", "a device or port that no host has"),
    ("--fault 'device-fatal port=1'", "takes no 'port'"),
    ("--fault 'partition direction=in'", "needs host="),
    ("--backend rxe --fault 'port-down device=1'", "only with rdmasim run --backend sim"),
])
def test_what_cannot_be_set_up_is_refused(options, words):
    outcome = call("run", "--hosts", "2", *shlex.split(options), "--", "true")
    assert outcome.status == 2 and words in outcome.err, outcome.err


@pytest.mark.parametrize("rule", ["port-down", "device-removed", "partition", "packet-loss",
                                  "timeout op=send"])
@pytest.mark.parametrize("hit", [0, 1])
def test_a_fault_on_one_device_spares_the_other_and_the_side_channel(rule, hit):
    options = f"{RAILS} --fault '{rule} host=1 device={hit + 1} optional'"
    passes(pingpong(1 - hit, 1 - hit), options)
    assert run(pingpong(hit, hit), options).verdict != "pass"


@pytest.mark.parametrize("kind", ["addr-timeout", "cm-reject", "lost-notification"])
def test_a_fault_on_a_step_keeps_to_its_device(kind):
    options = f"{RAILS} --daemon 1 --fault '{kind} host=2 device=2 optional'"
    passes(RPING, options)
    assert run(RPING.replace("host1", "198.19.16.1"), options).verdict != "pass"


def test_faults_on_a_port_hold_from_the_start_and_may_overlap():
    states = "cat /sys/class/infiniband/roce0/ports/[12]/state; sleep 1"
    out = passes(shell("; ".join([states] * 3)),
                 "--set ports=2 --fault 'port-down port=2 for=0.5s' "
                 "--fault 'port-down port=2 at=0.2s for=1.5s'").out
    assert re.findall("[A-Z]+", out) == ["ACTIVE", "DOWN", "ACTIVE", "DOWN", "ACTIVE", "ACTIVE"]


@pytest.mark.parametrize("direction, sender", [("out", 1), ("in", 2)])
def test_a_one_way_link_loses_one_direction(tmp_path, direction, sender):
    outcome = run(pingpong(0, 0), f"--fault 'partition host=1 device=1 direction={direction}' "
                  f"--trace {tmp_path}/t")
    losers = {event["host"] for event in events_of(tmp_path / "t", "packet_lost")}
    assert losers == {f"host{sender}"}
    assert cause(outcome)[0] == "injected-fault"


def test_a_connected_qp_crosses_the_router_whatever_its_hop_limit():
    passes(pingpong(0, 1), RAILS)


@pytest.mark.sanitized
@pytest.mark.parametrize("commands, options, kind, words", [
    (pingpong(0, 1), "--set routed=off", "no-route", "roce1 port 1 is on the peer's rail"),
    (pingpong(0, 1, gid=1), "--set routed=off", "no-route", "No router joins"),
    (pingpong(0, 1, gid=0), "--set routed=off", "no-route", "No router joins"),
    (pingpong(0, 1, gid=2), "", "no-route", "RoCE v1"),
    (pingpong(0, 1, "ud"), "", "hop-limit", "(198.19.16.2/20) and host1's roce0"),
    (pingpong(1, 1), "--set host2.device2.state=down", "port-not-active", "host2's roce1"),
    ("ibv_rc_pingpong -d ibp0 ::: ibv_rc_pingpong -d ibp1 host1", "--profile ib --set routed=off",
     "no-route", "different subnets"),
    ("ibv_rc_pingpong ::: ibv_rc_pingpong host1", "--profile ib --set host1.device1.state=init",
     "port-not-active", "IBV_PORT_INIT"),
    ("rping -s ::: rping -c -I 198.19.16.2 -a host1", "--set routed=off --daemon 1", "no-route",
     "another subnet"),
    ("rping -s ::: rping -c -a 198.19.16.1", "--set routed=off --set host2.devices=1 --daemon 1",
     "no-route", "another subnet"),
    (pingpong(0, 0), "--set delay=400ms", "no-answer", "too slow for the timeout"),
])
def test_a_path_that_cannot_work_is_explained(commands, options, kind, words):
    found, message = cause(run(commands, f"{RAILS} {options}"))
    assert found == kind and words in message, message


def test_a_guessed_prefix_shows_no_router():
    passes(pingpong(0, 0, "ud"), "--set host1.address=10.0.0.1 --set host2.address=172.16.0.1")


def test_routes_are_listed():
    show = shell("ip route; ip route get 198.19.16.9")
    routed, unrouted = (passes(show, f"{RAILS} --set routed={on}").out for on in ("on", "off"))
    assert "default via 198.19.31.254 dev eth1" in routed and "default" not in unrouted
    assert re.search("198.19.16.9 dev eth1 .*src 198.19.16.1", unrouted)


def gigabits(arguments, options):
    return float(repeats(f"{INCAST} {arguments}", options).facts["gigabits"])


@pytest.mark.sanitized
@pytest.mark.parametrize("options, least", [("", 15), ("--set congestion=pause", 22),
                                            ("--profile ib", 22), ("--set congestion=drop", 0)])
@pytest.mark.parametrize("op", ["write", "read"])
def test_senders_share_a_port(op, options, least):
    assert least < gigabits(f"14 7 {op}", f"--set devices=5 {options}") < 25


@pytest.mark.parametrize("options, least, most", [
    ("", 22, 25),
    ("--set device1.speed=100Gb/s", 22, 25),
    ("--set device1.speed=1Gb/s --set congestion=pause", 0.9, 1),
    ("--fault 'slow-link device=1 speed=1Gb/s' --set congestion=pause", 0.9, 1),
    ("--fault 'slow-link device=2 speed=1Gb/s for=1ms'", 8, 12),
])
def test_one_sender_gets_the_speed_of_the_slower_end(options, least, most):
    assert least < gigabits("14 0 write", f"{RAILS} {options}") < most


def test_congestion_control_costs_each_sender_one_retry_and_no_timeout(tmp_path):
    passes(f"{INCAST} 14 1 write", f"--set devices=9 --trace {tmp_path}/t")
    reasons = [event["fields"]["why"] for event in events_of(tmp_path / "t", "retry")]
    assert reasons == ["sequence error"] * 8


@pytest.mark.parametrize("arguments, options, words", [
    ("14 0 write", "", "were dropped"),
    ("14 0 read", "--set congestion=drop", "were dropped"),
    ("4 0 write", "--set congestion=pause", "waited"),
])
def test_a_failure_under_load_is_explained(arguments, options, words):
    passes(f"{INCAST} {arguments}", f"{RAILS} {options}")
    kind, message = cause(run(f"{INCAST} {arguments}", f"--set devices=9 {options}"))
    assert kind == "congestion" and words in message and "host1's roce0 port 1" in message


def test_a_pause_holds_up_packets_to_other_ports():
    paused, queued = (float(passes(f"{INCAST} 18 7 write bystander",
                                   f"--set devices=16 --set congestion=pause --set queue={queue}")
                            .facts["bystander_us"]) for queue in ("64K", "64M"))
    assert paused > 100 > queued


def test_cards_have_a_pci_and_a_numa_location():
    options = ("--set cpus=6 --set numa_nodes=2 --set devices=4 --set device2.numa_node=-1 "
               "--set device3.pci=0000:c1:00.0 --set device4.pci=c1:00.1")
    assert sysfs(options, "infiniband/*/device/numa_node", "net/eth[012]/device/local_cpulist",
                 "../devices/system/node/node1/cpulist") == [
        "0", "-1", "1", "1", "0-2", "0-5", "3-5", "3-5"]
    script = ("cd /sys/class/infiniband; realpath roce[023]/device; readlink roce3/device; "
              "ls roce3/device/net /sys/bus/pci/devices/0000:c1:00.0/infiniband | grep -v :")
    assert passes(shell(script), options).out.split() == [
        "/sys/devices/pci0000:00/0000:00:01.0/0000:01:00.0",
        "/sys/devices/pci0000:80/0000:80:03.0/0000:c1:00.0",
        "/sys/devices/pci0000:80/0000:80:03.0/0000:c1:00.1",
        "../../../devices/pci0000:80/0000:80:03.0/0000:c1:00.1", "roce2", "eth3"]


def test_getcpu_gives_the_node():
    program = ("import ctypes, os; os.sched_setaffinity(0, {3}); node = ctypes.c_uint(); "
               "ctypes.CDLL(None).getcpu(None, ctypes.byref(node)); print(node.value)")
    assert passes(f"/usr/bin/python3 -S -c '{program}'", "--set numa_nodes=2").out == "1\n"

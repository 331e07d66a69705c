"""A simulated host is what production programs expect, and shows nothing of the real machine."""

import errno
import json
import os
import re
import resource
import subprocess

import pytest

from harness import (BUILD, RDMASIM, ROOT, RPING, both, busy_cores, call, passes, python, repeats,
                     run)

MACHINE, HANDLERS = BUILD / "programs/machine", BUILD / "programs/handlers"


def test_handlers_run_as_on_linux():
    native = subprocess.run([HANDLERS], capture_output=True, text=True, check=True).stdout
    assert "inside=1" in native and "overflow signal=11" in native
    assert run(str(HANDLERS)).out == native


@pytest.mark.slow
def test_a_shells_wait_repeats_under_load():
    script = "sh -c 'for i in $(seq 40); do sleep 1 & wait; done'"
    with busy_cores():
        assert len({passes(script).digest for _ in range(3)}) == 1


@pytest.mark.sanitized
def test_every_random_number_follows_the_seed():
    first = repeats(f"{MACHINE} randomness", "--seed 1").facts
    second = passes(f"{MACHINE} randomness", "--seed 2").facts
    assert first.pop("good") == "3" and first.pop("stack")
    assert set(first) == {"canary", "rdrand", "rdseed", "auxv", "guard", "autobind"}
    assert all(first[key] != second[key] for key in first)


def test_hosts_and_processes_draw_different_numbers():
    twice = f"sh -c '{MACHINE} randomness; {MACHINE} randomness'"
    lines = passes(f"{twice} ::: {twice}").out.splitlines()
    assert len({line.split("=")[1] for line in lines if "rdrand" in line}) == 4


def test_bytes_that_only_look_like_rdrand_are_left_alone():
    assert passes(f"{MACHINE} lookalikes").facts == {"constants": "72f0c70f,9090a20f"}


def test_rdrand_is_found_in_a_library_that_is_loaded_later(tmp_path):
    source = "unsigned draw(void) { unsigned n; __builtin_ia32_rdrand32_step(&n); return n; }"
    subprocess.run(["gcc", "-shared", "-mrdrnd", "-o", tmp_path / "draw.so", "-xc", "-"],
                   input=source, text=True, check=True)
    command = python(f"import ctypes; print(ctypes.CDLL('{tmp_path}/draw.so').draw())")
    assert int(repeats(command).out)


@pytest.mark.sanitized
def test_files_look_the_same_in_every_run(tmp_path):
    outcomes = []
    for core in (min, max):
        folder = tmp_path / core.__name__
        folder.mkdir()
        (folder / "ballast").write_bytes(bytes(1 << 20))
        outcomes.append(passes(f"{MACHINE} files", cwd=folder,
                               preexec_fn=lambda: os.sched_setaffinity(
                                   0, {core(os.sched_getaffinity(0))})))
    assert outcomes[0].out == outcomes[1].out and outcomes[0].result["replayable"]
    assert [outcomes[0].facts[key] for key in ("newer", "linked", "listed", "kept", "reused")] == [
        "1", "1", "1", "1", "0"]
    assert outcomes[0].facts["segment"] == "1735689600"


def test_an_older_file_keeps_its_time(tmp_path):
    (tmp_path / "old").touch()
    os.utime(tmp_path / "old", (5, 1234567890))
    assert passes(f"stat -c %Y {tmp_path}/old").out == "1234567890\n"


@pytest.mark.parametrize("commands, reason", [("head -1 /proc/vmstat", "opened /proc/vmstat"),
                                              ("ls /tmp", "listed a folder")])
def test_a_view_of_the_real_machine_is_owned_up_to(commands, reason):
    outcome = passes(commands)
    assert not outcome.result["replayable"] and reason in outcome.err


@pytest.mark.parametrize("commands", [RPING, both("ib_send_lat -n 10")])
def test_root_and_a_user_get_the_same_run(commands):
    digests = {passes(commands, command=["unshare", f"--map-user={user}", f"--map-group={user}",
                                         *RDMASIM]).digest for user in (0, 1000)}
    assert len(digests) == 1


@pytest.mark.parametrize("options, count", [("", 4), ("--set cpus=70", 70)])
def test_cpus_and_affinity(options, count):
    outcome, last = repeats(f"{MACHINE} cpus", options), count - 1
    on_last = f"{last} of 1, {last} {last} {last}"
    assert outcome.facts == {
        "count": str(count), "vectors": str(count), "first": f"0 of {count}, 0 0 0",
        "absent": str(errno.EINVAL), "nobody": str(errno.ESRCH), "pinned": on_last,
        "inherited": on_last, "given": "1 of 1, 1 1 1"}
    assert outcome.out.endswith(f"Cpus_allowed_list:\t{last}\n")


def test_each_host_has_its_own_cpus():
    assert sorted(passes("nproc ::: nproc", "--set host2.cpus=1").out.splitlines()) == [
        "[host1] 4", "[host2] 1"]


@pytest.mark.parametrize("pages, result", [(2, "works"), (1, "ENOMEM")])
def test_huge_pages_by_every_route(pages, result):
    assert repeats(f"{MACHINE} huge_pages", f"--set huge_pages={pages}").facts == {
        "gigantic": "ENOMEM", **dict.fromkeys(["anonymous", "memfd", "file", "shm"], result)}


def test_huge_pages_are_where_programs_look_for_them():
    name = "hugepages/hugepages-2048kB/free_hugepages"
    script = (f"cat /sys/kernel/mm/{name} /sys/devices/system/node/node0/{name}"
              " /proc/sys/vm/nr_hugepages; grep HugePages_Total /proc/meminfo;"
              " grep hugetlbfs /proc/mounts | cut -d\\  -f2; stat -f -c %T:%S /dev/hugepages")
    assert passes(f"sh -c '{script}'", "--set huge_pages=77").out.split() == [
        "77", "77", "77", "HugePages_Total:", "77", "/dev/hugepages", "hugetlbfs:2097152"]


def limited(which, value):
    return {"preexec_fn": lambda: resource.setrlimit(which, (value, value))}


@pytest.mark.parametrize("which, enough, too_little, name", [
    (resource.RLIMIT_AS, 2 << 30, 200 << 20, "ulimit -v"),
    (resource.RLIMIT_FSIZE, 10 << 20, 100 << 10, "ulimit -f")])
def test_a_limit_is_lived_with_or_named(which, enough, too_little, name):
    assert passes(RPING, **limited(which, enough)).digest == passes(RPING).digest
    refused, doctor = (call(*words, **limited(which, too_little))
                       for words in (["run", "--", "true"], ["doctor"]))
    assert refused.status == 2 and name in refused.err
    assert doctor.status == 1 and name in doctor.out


def test_a_cq_that_a_limit_has_no_room_for_is_not_the_programs_failure():
    outcome = call("run", "--", "ibv_rc_pingpong", "-g", "1", "-r", "30000",
                   **limited(resource.RLIMIT_FSIZE, 2 << 20))
    assert outcome.status == 2 and "ulimit -f" in outcome.err


def build_swap(folder, compiler, flag):
    sources = [ROOT / "pytests/stacks" / name for name in ("by_dlopen.c", "link.c")]
    subprocess.run([compiler, flag, "-D_GNU_SOURCE", "-o", folder / "program", *sources],
                   check=True)
    return both(str(folder / "program"))


def test_a_profiled_build_repeats(tmp_path):
    commands = build_swap(tmp_path, "gcc", "-pg")
    passes(commands, "--verify", cwd=tmp_path)
    assert (tmp_path / "gmon.out").stat().st_size


def test_verify_passes_a_run_that_repeats(tmp_path):
    (tmp_path / "input").write_text("hello\n")
    with open(tmp_path / "input") as source:
        outcome = passes("cat", f"--verify --trace {tmp_path}/trace", stdin=source)
    assert outcome.out == "hello\n" and outcome.result["verified"] and outcome.result["replayable"]
    assert call("show", tmp_path / "trace").status == 0
    assert run("false", "--verify").result["verified"]


@pytest.mark.sanitized
def test_verify_names_the_first_difference(tmp_path):
    outcome = call("run", "--verify", "--json", "result", "--", "sh", "-c",
                   "echo same >&2; echo x >>log; cat log", cwd=tmp_path)
    result = json.loads((tmp_path / "result").read_text())
    assert outcome.status == 2 and not result["verified"] and not result["replayable"]
    assert "first differ at event" in outcome.err
    assert "stream=1 length=2" in outcome.err and "stream=1 length=4" in outcome.err


@pytest.mark.parametrize("words, how, reason", [
    (["--trace", "/dev/null"], {}, "regular file"),
    ([], {"input": "hello\n"}, "cannot be read twice")])
def test_verify_says_what_it_cannot_do(words, how, reason):
    outcome = call("run", "--verify", *words, "--", "cat", **how)
    assert outcome.status == 2 and reason in outcome.err


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_thread_sanitizer_finds_the_programs_race_and_no_other(compiler, tmp_path):
    program = tmp_path / "counter"
    subprocess.run([compiler, "-fsanitize=thread", "-o", program,
                    ROOT / "pytests/stacks/counter.c", "-libverbs"], check=True)
    environment = {**os.environ, "TSAN_OPTIONS": "symbolize=0"}
    assert passes(str(program), "--seed 2", env=environment).out == "counter=2400\n"
    racy = run(f"{program} unlocked", "--seed 2", env=environment)
    assert racy.message("sanitizer-report")
    assert len(set(re.findall(r"of size \d+ at (0x\w+)", racy.err))) == 1


@pytest.mark.parametrize("case", ["generates_then_seals", "generates_in_place"])
def test_rdrand_in_generated_code_is_not_replayable(case):
    outcome = passes(f"{MACHINE} {case}")
    assert not outcome.result["replayable"] and "generated code with RDRAND" in outcome.err


def test_urgent_data_that_only_poll_could_show_is_unsupported():
    source = ("import socket; listener = socket.create_server(('127.0.0.1', 7000)); "
              "client = socket.create_connection(('127.0.0.1', 7000)); server = listener.accept(); "
              "client.send(b'!', socket.MSG_OOB)")
    assert "POLLPRI" in passes(python(source)).message("unsupported")

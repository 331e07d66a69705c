"""Bad input gets one line that names the cause, and exit status 2."""

import shlex
import shutil
import subprocess

import pytest

from harness import RDMASIM, ROOT, SYSTEM, call, passes, run


def refusal(*words, **how):
    outcome = call(*words, **how)
    assert (outcome.status, outcome.out) == (2, ""), outcome.err
    assert outcome.err.count("\n") == 1 and outcome.err.startswith("rdmasim: ")
    return outcome.err


@pytest.mark.parametrize("line, message", [
    ("", "give a subcommand"),
    ("rn", "'rn'; the nearest is 'run'"),
    ("run", "host1 has no command"),
    ("run -- true :::", "host2 has no command"),
    ("run --sed 1 -- true", "'--sed'; the nearest is '--seed'"),
    ("run --seed -- true", "--seed needs a value"),
    ("run --seed x -- true", "'x' is not a whole number"),
    ("run --profile rocee -- true", "'rocee'; the nearest is 'roce'"),
    ("run --checks of -- true", "'of'; the nearest is 'off'"),
    ("run --time-limit 5 -- true", "'5' has no unit"),
    ("run --time-limit 5sec -- true", "'sec'; the nearest is 's'"),
    ("run --fault 'timout' -- true", "'timout'; the nearest is 'timeout'"),
    ("run --fault 'timeout wen=1' -- true", "'wen'; the nearest is 'when'"),
    ("run --fault 'timeout host=2' -- true", "the last host is host1"),
    ("run --set mut=1024 -- true", "'mut'; the nearest is 'mtu'"),
    ("run --set mtu=100 -- true", "'100' is not between"),
    ("run --set host3.mtu=1024 -- true", "the last host is host1"),
    ("run --set gids=ipv4-v3 -- true", "the nearest is 'ipv4-v1'"),
    ("run --set device=a/b -- true", "is not a name"),
    ("run --daemon 1 -- true", "every host is a daemon"),
    ("run --choice host1.paws.1=1 -- true", "the nearest is 'pause'"),
    ("run --plan /no/plan -- true", "cannot read the plan /no/plan"),
    ("run --trace /no/folder/t -- true", "cannot write /no/folder/t"),
    ("run -- no-such-program", "not on PATH"),
    ("show /etc/passwd", "not an rdmasim trace"),
    ("replay --seed 3 t", "replay takes --seed from the trace"),
])
def test_bad_call(line, message):
    assert message in refusal(*shlex.split(line))


def test_bad_plan_names_its_line(tmp_path):
    plan = tmp_path / "plan"
    plan.write_text("# a comment\nseed 1\nfalt timeout\n")
    assert f"{plan}:3: unknown option 'falt'; the nearest is 'fault'" in \
        refusal("run", "--plan", plan, "--", "true")
    plan.write_text("seed 1\n", encoding="utf-16")
    assert "UTF-8" in refusal("run", "--plan", plan, "--", "true")
    plan.write_text(f"plan {plan}\n")
    refusal("run", "--plan", plan, "--", "true")


@pytest.mark.parametrize("text", [
    "seed 7\nfault timeout when=2 optional # why\nset mtu=4096\n",
    "\ufeffSEED\t7\r\n\r\n  Fault Timeout WHEN=2 Optional\r\n--set=MTU=4096",
    "seed 7\rfault 'timeout when=2 optional'\rset mtu = 4096\r",
])
def test_plan_gives_the_same_run_as_options(text, tmp_path):
    (tmp_path / "plan").write_bytes(text.encode())
    wanted = passes("ibv_devinfo", "--seed 7 --fault 'timeout when=2 optional' --set mtu=4096")
    outcome = passes("ibv_devinfo", f"--plan {tmp_path}/plan")
    assert (outcome.digest, len(outcome.result["faults"])) == (wanted.digest, 1)


def test_a_bad_call_leaves_existing_files_alone(tmp_path):
    trace = tmp_path / "trace"
    trace.write_text("precious")
    refusal("run", "--trace", trace, "--json", "/no/folder/j", "--", "true")
    refusal("run", "--trace", trace, "--", "no-such-program")
    assert trace.read_text() == "precious"


def test_static_program(tmp_path):
    static = tmp_path / "static"
    subprocess.run(["cc", "-static", "-xc", "-", "-o", static], input=b"int main(){}", check=True)
    assert "statically linked" in refusal("run", "--", static)
    assert "statically linked" in refusal("run", "--", "sh", "-c", f"{static}; true")


def test_setuid_program(tmp_path):
    shutil.copy("/bin/true", tmp_path / "setuid")
    (tmp_path / "setuid").chmod(0o4755)
    assert "is setuid" in refusal("run", "--", tmp_path / "setuid")


def test_valgrind_inside_or_outside():
    assert "valgrind" in refusal("run", "--", "valgrind", "true")
    assert "valgrind" in refusal("run", "--", "true", command=["valgrind", "-q", *RDMASIM])


def test_old_kernel():
    old = ["strace", "-o/dev/null", "-eprctl", "-einject=prctl:error=EINVAL", *RDMASIM]
    assert "Linux 5.11" in refusal("run", "--", "true", command=old)


def test_unhandled_system_call_is_named():
    outcome = run(f"{SYSTEM} unknown_call")
    assert outcome.out == "ENOSYS\n" and "io_uring_setup" in outcome.message("unsupported")
    assert "io_uring_setup" in outcome.err


def test_call_that_blocks_in_the_kernel_is_named(tmp_path):
    script = f"mkfifo {tmp_path}/fifo; cat {tmp_path}/fifo"
    assert "blocked in the system call openat" in refusal("run", "--", "sh", "-c", script)


def test_full_disk():
    for option in ("--trace", "--json"):
        outcome = call("run", option, "/dev/full", "--", "true")
        assert outcome.status == 2 and "No space left" in outcome.err


@pytest.mark.parametrize("option, page", [("--list-faults", "faults.md"),
                                          ("--list-settings", "devices.md")])
def test_the_manual_has_every_row_of_the_lists(option, page):
    rows = call("run", option).out.splitlines()
    manual = (ROOT / "docs" / page).read_text()
    assert rows and not [row for row in rows if f"`{row.split()[0]}`" not in manual]

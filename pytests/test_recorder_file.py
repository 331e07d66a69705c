"""The preload beside other libraries, and the recorder on other CPUs and C libraries."""

import fnmatch
import re
import signal
import subprocess
from pathlib import Path

import pytest

from harness import BUILD, LIBRARY, ROOT, passes
from recording import FORGE, MOCK, NULL_VERBS, checked, events, mock_card, start, with_preload

CPUS = ["x86_64", "aarch64"]


def output(*words):
    return subprocess.check_output(words, text=True)


def functions(library):
    listing = output("nm", "-D", "--defined-only", library)
    return set(re.findall(r" T (\w+)(?:@+(?!\w*PRIVATE)[\w.]+)?$", listing, re.MULTILINE))


def recorder(cpu):
    return BUILD / "recorder" / cpu / "librdmasim.so"


def test_no_export_of_rdma_core_is_missed_unknowingly():
    folder = FORGE / "lib" if FORGE else Path(output("cc", "-print-file-name=libibverbs.so")).parent
    names = "ibverbs rdmacm mlx5 mlx4 efa hns mana ionic".split()
    exports = set().union(*(functions(path) for name in names
                            for path in folder.glob(f"lib{name}.so.1")))
    patterns = re.sub("#.*", "", (ROOT / "pytests/mock/unwrapped.txt").read_text()).split()
    wrapped = functions(LIBRARY)
    assert {"ibv_reg_dmabuf_mr", "rdma_connect", "mlx5dv_create_qp"} <= exports & wrapped
    assert [name for name in sorted(exports - wrapped)
            if not any(fnmatch.fnmatch(name, pattern) for pattern in patterns)] == []
    if FORGE:
        assert {name for name in wrapped if re.match(r"_?ibv_|rdma_|\w+dv_", name)} <= exports


@pytest.mark.parametrize("first", [True, False])
def test_a_users_own_preload_still_runs(tmp_path, first):
    environment = with_preload(mock_card(tmp_path), TRACE=tmp_path / "trace")
    libraries = [environment["LD_PRELOAD"], str(MOCK / "other_preload.so")]
    environment["LD_PRELOAD"] = " ".join(libraries[::-1] if first else libraries)
    outcome = start([MOCK / "traffic"], environment, tmp_path)
    assert (outcome.status, outcome.out.count("=called")) == (0, 2), outcome.err
    kinds = [event["kind"] for event in events(tmp_path / "trace")]
    assert (kinds.count("ibv_alloc_pd"), kinds.count("ibv_reg_mr")) == (1, 1)


def test_and_under_simulation():
    pingpong = f"env LD_PRELOAD={MOCK}/other_preload.so ibv_rc_pingpong -g 1 -n 1"
    assert passes(f"{pingpong} ::: {pingpong} host1").out.count("next=called") == 2


def build_endings(compiler, folder, *flags):
    common = [compiler, "-D_GNU_SOURCE", "-g", "-idirafter", "/usr/include", *flags]
    verbs = folder / "libibverbs.so.1"
    output(*common, "-shared", "-fPIC", f"-Wl,-soname,{verbs.name}", "-o", verbs,
           ROOT / "pytests/bench/null_verbs.c")
    output(*common, "-o", folder / "endings", ROOT / "pytests/mock/endings.c", verbs, "-pthread")
    return folder / "endings"


@pytest.mark.slow
@pytest.mark.parametrize("compiler, sanitizer", [
    ("gcc", "thread"), ("clang", "thread"), ("clang", "address")])
def test_a_sanitized_build_is_recorded(tmp_path, compiler, sanitizer):
    program = build_endings(compiler, tmp_path, f"-fsanitize={sanitizer}")
    environment = with_preload(NULL_VERBS, TRACE="trace")
    for how, status, words in ("threads", 0, "no failure in"), ("term", -signal.SIGTERM, "SIGTERM"):
        outcome = start(["setarch", "-R", program, how], environment, tmp_path)
        assert (outcome.status, outcome.err) == (status, "")
        assert words in checked(tmp_path / "trace").err


@pytest.mark.slow
@pytest.mark.parametrize("cpu", CPUS)
def test_the_recorder_needs_only_glibc_2_17(cpu):
    dynamic = output("readelf", "-dVW", recorder(cpu))
    assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", dynamic))) <= 17
    assert all(re.match(r"lib(c|pthread|dl)\.so|ld-linux", name)
               for name in re.findall(r"NEEDED.*\[(.*)\]", dynamic))


@pytest.mark.slow
@pytest.mark.parametrize("cpu, page_bytes", [("x86_64", 0), ("aarch64", 4096), ("aarch64", 65536)])
def test_the_recorder_records(tmp_path, cpu, page_bytes):
    """Under `make test-recorder-forge`, the programs are built for glibc 2.17 and run in it."""
    root = FORGE / f"{cpu}-conda-linux-gnu/sysroot" if FORGE else Path(f"/usr/{cpu}-linux-gnu")
    old = [f"-B{root}/usr/lib64", f"-L{root}/lib64", f"--sysroot={root}", f"-I{root}/usr/include",
           f"-Wl,-rpath,{root}/lib64,-dynamic-linker,{root}/lib64/ld-2.17.so"] if FORGE else []
    program = build_endings(f"{cpu}-linux-gnu-gcc", tmp_path, *old)

    # By bare names: with large pages, QEMU 7.2 cannot open a path that is in the loader's own heap.
    folders = {"LD_LIBRARY_PATH": f"{recorder(cpu).parent}:{tmp_path}:{root}/lib64"}

    def run(how, **variables):
        settings = with_preload(folders, Path("librdmasim.so"),
                                TRACE=tmp_path / how, **variables)
        if not page_bytes:
            return start([program, how], settings, tmp_path)
        options = [word for pair in settings.items() for word in ("-E", "=".join(pair))]
        qemu = ["prlimit", "--core=0", f"qemu-{cpu}", "-L", root, "-p", str(page_bytes), *options]
        return start([*qemu, program, how], {}, tmp_path)

    machine = run("machine")
    assert machine.facts["page"] == str(page_bytes or 4096), machine.err
    assert (machine.facts["glibc"] == "2.17") == bool(FORGE)
    outcome = run("threads", FAULT="fail-call call=ibv_post_send errno=EPERM when=7")
    assert outcome.status == 0 and outcome.err.startswith("rdmasim: injected"), outcome.err
    assert [event["kind"] for event in events(tmp_path / "threads")].count("ibv_post_send") == 16000
    assert run("abort", TRACE_LIMIT="100K").status == -signal.SIGABRT
    assert "crash_here" in checked(tmp_path / "abort").err

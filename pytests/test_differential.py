"""Small system-call programs must print the same natively and simulated."""

import re
import subprocess

import pytest

from harness import BUILD, ROOT, TIMEOUT_SECONDS, passes

# The native run has a network of its own, with only the loopback, and its own System V objects.
NATIVELY = ["unshare", "-rni", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]
CASES = [(source.stem, name)
         for source in sorted((ROOT / "pytests/programs").glob("differential_*.c"))
         for name in re.findall(r"\bCASE\((\w+)\)", source.read_text())]


@pytest.mark.sanitized
@pytest.mark.parametrize("program, case", CASES, ids=[f"{p[13:]}-{c}" for p, c in CASES])
def test_agrees_with_linux(program, case, tmp_path):
    path = BUILD / "programs" / program
    native = subprocess.run([*NATIVELY, path, case], capture_output=True, text=True, cwd=tmp_path,
                            stdin=subprocess.DEVNULL, timeout=TIMEOUT_SECONDS, check=False)
    assert native.returncode == 0 and native.stdout, native.stderr
    simulated = passes(f"{path} {case}", cwd=tmp_path)
    assert simulated.out.splitlines() == native.stdout.splitlines()
    assert simulated.result["replayable"] and not simulated.message("unsupported")

"""Each way to install, used from elsewhere and with the checkout out of sight."""

import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from harness import BUILD, TIMEOUT_SECONDS, ROOT, call

pytestmark = pytest.mark.slow

USERS_TEST = """
def test_ping(rdmasim):
    assert rdmasim.run("rping -s -C 3", "rping -c -a host1 -C 3 -V").passed
"""


def sh(*words, status=0, cwd=ROOT, **variables):
    environment = {"PATH": os.environ["PATH"], **variables}
    done = subprocess.run(words, cwd=cwd, env=environment, capture_output=True, text=True,
                          stdin=subprocess.DEVNULL, timeout=TIMEOUT_SECONDS)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout + done.stderr


def readme_commands():
    text = (ROOT / "README.md").read_text().replace("\\\n", "")
    return [shlex.split(line) for line in re.findall(r"^    \$ rdmasim (.*)", text, re.MULTILINE)]


def check_installed(prefix, folder, python=sys.executable, **variables):
    hidden = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT]
    run, replay = ([*hidden, prefix / "bin/rdmasim", *words] for words in readme_commands())
    assert "data mismatch" in sh(*run, status=1, cwd=folder)
    assert "matches the recording" in sh(*replay, status=1, cwd=folder)
    (folder / "test_user.py").write_text(USERS_TEST)
    assert "1 passed" in sh(*hidden, python, "-m", "pytest", "-q", "test_user.py", cwd=folder,
                            **variables)
    assert list(prefix.glob("share/man/man1/rdmasim.1*"))


def test_make_install(tmp_path):
    said = sh("make", "-s", f"BUILD={BUILD}", "install", f"DESTDIR={tmp_path}", "PREFIX=/opt/own")
    site = re.search(r"add (/opt/own/\S+) to PYTHONPATH", said)[1]
    check_installed(tmp_path / "opt/own", tmp_path, PYTHONPATH=f"{tmp_path}{site}")


def test_make_install_takes_a_tilde_that_the_shell_left(tmp_path):
    sh("make", "-s", f"BUILD={BUILD}", "install", f"DESTDIR={tmp_path}", "PREFIX=~/own",
       HOME="/home/a user")
    assert (tmp_path / "home/a user/own/bin/rdmasim").exists()


def test_deb(tmp_path):
    sh("make", "-s", f"BUILD={BUILD}", "deb", f"DIST={tmp_path}")
    package, = tmp_path.glob("*.deb")
    needs = sh("dpkg-deb", "--field", package, "Depends")
    assert "ibverbs-providers" in needs and "libjansson" in needs
    sh("dpkg-deb", "--extract", package, tmp_path)
    check_installed(tmp_path / "usr", tmp_path,
                    PYTHONPATH=f"{tmp_path}/usr/lib/python3/dist-packages")


def test_a_wheel_from_git(tmp_path):
    source, venv = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT, source,
                    ignore=shutil.ignore_patterns(".*", "build", "__pycache__", "*.egg-info"))
    commit = "git -c user.name=test -c user.email= commit -qm all"
    sh("sh", "-c", f"git init -q && git add . && {commit}", cwd=source)
    sh(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", venv)
    pip = [venv / "bin/python", "-m", "pip", "--no-cache-dir"]
    sh(*pip, "wheel", "--no-index", "--no-deps", "--no-build-isolation", f"git+file://{source}",
       cwd=tmp_path, CFLAGS="-O0")
    shutil.rmtree(source)
    wheel, = tmp_path.glob("*.whl")
    assert wheel.name == f"rdmasim-{call('--version').out.split()[1]}-py3-none-linux_x86_64.whl"
    sh(*pip, "install", "--no-index", wheel, cwd=tmp_path)
    check_installed(venv, tmp_path, venv / "bin/python")


def test_the_manual_page_is_sound_and_has_every_option():
    page = sh("groff", "-man", "-ww", "-Tascii", "-P-cbou", BUILD / "share/rdmasim.1")
    assert "warning" not in page
    for name in ("run", "explore", "replay", "show"):
        options = re.findall(r"^  (--\S+)", call("help", name).out, re.MULTILINE)
        assert options and not [option for option in options if option not in page]


def test_the_manual_names_the_packages_that_a_build_installs():
    listed = re.search(r"To build:\n(.*?)To run", (ROOT / "docs/installing.md").read_text(), re.S)
    group = re.search(r'\[build\]="(.*?)"', (ROOT / ".ci/packages").read_text(), re.S)
    assert set(listed[1].split()) == set(group[1].split())

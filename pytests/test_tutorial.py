"""The commands of docs/tutorial.md and of the README's example print what those pages show."""

import os
import re
import subprocess
import sys
from pathlib import Path

from harness import BUILD, RDMASIM, ROOT

# Only there to end a command that is stuck.
TIMEOUT_SECONDS = 300

# The figures that the pages say vary with the build. Source lines are not among them.
VARYING = re.compile(r"""
    digest\ [0-9a-f]{32} | 0x[0-9a-f]+ | event\ \d+ | in\ \d+\ of | with\ seed\ \d+
    | ^\ *\d+\ +\d+\.\d+ | \d+\.\d+\ ?s""", re.VERBOSE)


def code_blocks(page):
    """Each fenced block, as (the text before it, its language, its content)."""
    return re.findall(r"(.*?)^```(\w+)\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)


def steps(session):
    """Each command of a terminal session, with the lines below it."""
    parts = re.split(r"^\$ (.*)\n", session, flags=re.M)
    return [(command, below.splitlines()) for command, below in zip(parts[1::2], parts[2::2])]


def assert_shows(command, shown, printed):
    """`shown` is all of `printed`, where a line of three dots stands for any number of lines."""
    def masked(lines):
        return [VARYING.sub("#", line) + "\n" for line in lines]

    pattern = "".join(r"(?:.*\n)*?" if line == "...\n" else re.escape(line)
                      for line in masked(shown))
    assert re.fullmatch(pattern, "".join(masked(printed))), "\n".join(
        [f"$ {command}", "The page shows:", *shown, "The command printed:", *printed])


def output_of(words, **how):
    done = subprocess.run(words, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                          timeout=TIMEOUT_SECONDS, check=False, **how)
    return done.returncode, done.stdout


class Reader:
    """Follows the tutorial in a stand-in for the repository, so that the real one stays clean."""

    def __init__(self, top):
        (top / "build").mkdir()
        (top / "build/bin").symlink_to((BUILD / "bin").resolve())
        for name in ("docs", "pytests"):
            (top / name).symlink_to(ROOT / name)
        # Without an ini file here, pytest would look for one in the folders above.
        (top / "pytest.ini").touch()
        self.folder, self.exports, self.status = top, [], 0
        self.environment = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
                            "HOME": str(top), "RDMASIM_COMMAND": RDMASIM[0],
                            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}

    def type(self, command, below):
        """Each command gets a new shell, so the folder, exports and status are carried over."""
        if command.startswith("cd "):
            self.folder /= command.removeprefix("cd ")
        elif command.startswith("export "):
            self.exports.append(command.replace("$PWD", str(self.folder)))
        else:
            prompt = "(gdb) "
            typed = [line.removeprefix(prompt) for line in below if line.startswith(prompt)]
            shown = [line for line in below if not line.startswith(prompt)]
            script = "\n".join([*self.exports, f"(exit {self.status})", command])
            self.status, printed = output_of(["bash", "-c", script], input="\n".join([*typed, ""]),
                                             cwd=self.folder, env=self.environment)
            assert_shows(command, shown, printed.replace(prompt, "").splitlines())

    def edit(self, name, diff):
        def without(sign):
            return "".join(line[1:] for line in diff.splitlines(True) if line[0] != sign)

        source = (self.folder / name).read_text()
        assert source.count(without("+")) == 1
        (self.folder / name).write_text(source.replace(without("+"), without("-")))


def test_the_tutorial(tmp_path):
    reader = Reader(tmp_path)
    blocks = code_blocks("docs/tutorial.md")
    assert {language for _, language, _ in blocks} == {"console", "c", "python", "diff"}
    for before, language, content in blocks:
        named_files = re.findall(r"`(\w+\.(?:c|py))`", before)
        if language == "console":
            for command, below in steps(content):
                reader.type(command, below)
        elif language == "c":
            assert content in (reader.folder / named_files[-1]).read_text()
        elif language == "python":
            (reader.folder / named_files[-1]).write_text(content)
        else:
            reader.edit(named_files[-1], content)
    assert reader.status == 0


def test_the_demo_is_the_readmes_example(tmp_path):
    (tmp_path / "bin").symlink_to((BUILD / "bin").resolve())
    status, printed = output_of([ROOT / "docs/demo.sh", tmp_path], stdin=subprocess.DEVNULL)
    assert status == 0, printed
    (_, _, example), = code_blocks("README.md")
    shown, ran = steps(example), steps(printed)
    assert [command for command, _ in shown] == [command for command, _ in ran] != []
    for (command, lines), (_, output) in zip(shown, ran):
        # The demo ends each command's output with an empty line.
        assert_shows(command, lines, output[:output.index("")])

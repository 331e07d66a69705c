"""A trace's text stays text, and an output destroys nothing and is never left half written."""

import json
import os
import resource
import shlex
import shutil
import signal
import subprocess

import pytest

from harness import PINGPONG, ROOT, RPING, call, passes, run

AWKWARD = ["a' 'b", "", "$(id)", "*", "~", "a\nb", "\x1b[2J", "\u202e", "größe", b"\xff", "\\", "#"]


def words_of(line):
    """As bash reads the line."""
    return subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True,
                          check=True).stdout.split(b"\0")[:-1]


def is_plain(text):
    return text.replace("\n", "").isprintable()


@pytest.mark.sanitized
def test_printed_commands_give_the_same_words(tmp_path):
    call("run", "--trace", tmp_path / "t", "--", "true", *AWKWARD)
    asked = call("replay", tmp_path / "t").err
    summary = call("show", "--summary", tmp_path / "t").out
    for text, start in ((asked, "host1: true "), (summary, "command true ")):
        assert is_plain(text)
        assert words_of(text.split(start)[1].splitlines()[0]) == list(map(os.fsencode, AWKWARD))


def test_explore_prints_a_command_that_works(tmp_path):
    said = call("explore", "--runs", "1", "--out", "it's \x1b[2J", "--", "false", cwd=tmp_path).err
    words = words_of(said.split("again: rdmasim ")[1].splitlines()[0])
    assert is_plain(said) and call(*words, "--yes", cwd=tmp_path).status == 1


def test_messages_show_no_control_characters(tmp_path):
    program = tmp_path / "\x1b[2J\nrdmasim: pass"
    shutil.copy("/bin/false", program)
    said = [call("run", "--trace", tmp_path / "t", "--", program).err]
    program.unlink()
    said += [call("replay", "--yes", tmp_path / "t").err, call("check", tmp_path / "t").err,
             call("show", tmp_path / "t").out, call("show", program).err]
    assert all(is_plain(text) and "\nrdmasim: pass" not in text for text in said)
    assert "\\x1b[2J\\x0ardmasim: pass" in said[-1]


@pytest.mark.parametrize("pattern", ["x\njson notes", "x\rjson notes", "x #y", "a\u00a0b", "x "])
def test_a_saved_plan_reads_back_the_same(tmp_path, pattern):
    call("run", "--suppress", f"*:{pattern}", "--trace", "first", "--", "true", cwd=tmp_path)
    call("replay", "--yes", "--save-plan", "plan", "first", cwd=tmp_path)
    passes("true", "--plan plan --trace second", cwd=tmp_path)
    first, second = (call("show", "--summary", tmp_path / name).out for name in ("first", "second"))
    assert first == second and not (tmp_path / "notes").exists()


def test_a_saved_plan_has_each_line_once(tmp_path):
    wanted = passes(RPING, "--seed 3 --choice host1.qp1.fetch.2=40us --trace t", cwd=tmp_path)
    call("replay", "--yes", "--save-plan", "plan", "t", cwd=tmp_path)
    names = [line.split("=")[0] for line in (tmp_path / "plan").read_text().splitlines()]
    assert len(names) == len(set(names)) and "choice host1.qp1.fetch.2" in names
    assert passes(RPING, "--plan plan", cwd=tmp_path).digest == wanted.digest


@pytest.mark.parametrize("text, words", [("seed \x1b[32m3", "colour codes"),
                                         ("suppress $'*:\\q'", "is no escape")])
def test_a_plan_that_cannot_be_read_says_why(tmp_path, text, words):
    (tmp_path / "plan").write_text(text)
    refused = call("run", "--plan", tmp_path / "plan", "--", "true")
    assert refused.status == 2 and words in refused.err


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("line", [
    "run --trace program -- ./program",
    "run --json link -- sh -c ./program",
    "run --pcap script -- sh script",
    "run --json script -- true --from=script",
    "run --plan plan --trace plan -- true",
    "run --backend rxe --plan plan --json plan -- true",
    "run --suppressions plan --json plan -- true",
    "run --trace new --json ./new -- true",
    "run --trace new --json no/folder -- true",
    "explore --plan plan --json plan -- true",
    "replay --yes --save-plan program t",
    "replay --yes --save-plan t t",
    "replay --yes --save-plan new --json new t",
    "export t --format html -o program",
    "export t --format perfetto -o t",
    "check --json other t",
    "check --suppressions plan --json plan t",
    "scrub t --out .",
])
def test_no_output_replaces_an_input_or_a_program(tmp_path, line):
    shutil.copy("/bin/true", tmp_path / "program")
    (tmp_path / "link").symlink_to("program")
    (tmp_path / "script").write_text("true\n")
    (tmp_path / "plan").write_text("# nothing\n")
    for name in ("t", "other"):
        shutil.copy(ROOT / "traces/samples/release-0.1.0-pass.trace", tmp_path / name)
    before = snapshot(tmp_path)
    refused = call(*shlex.split(line), cwd=tmp_path)
    assert refused.status == 2 and snapshot(tmp_path) == before, refused.err
    assert any(words in refused.err for words in ("overwrite", "same file", "cannot write"))


def test_explore_keeps_the_plan_that_it_reads(tmp_path):
    call("explore", "--runs", "1", "--out", ".", "--", "false", cwd=tmp_path)
    plan, = tmp_path.glob("*.plan")
    plan.write_text("# mine\n")
    call("explore", "--runs", "1", "--out", ".", "--plan", plan, "--", "false", cwd=tmp_path)
    assert plan.read_text() == "# mine\n" and len(list(tmp_path.glob("*.plan"))) == 2


def small_files(action):
    def limit():
        signal.signal(signal.SIGXFSZ, action)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    return limit


@pytest.mark.parametrize("action", [signal.SIG_IGN, signal.SIG_DFL])
@pytest.mark.parametrize("line", ["export t --format html -o old", "check t --json old",
                                  "export t --format pcap -o new", "scrub t --out ."])
def test_a_failed_write_leaves_things_as_they_were(tmp_path, line, action):
    (tmp_path / "old").write_text("precious")
    words = [ROOT / "traces/samples/release-0.1.0-fail.trace" if word == "t" else word
             for word in line.split()]
    assert call(*words, cwd=tmp_path, preexec_fn=small_files(action)).status not in (0, 1)
    assert snapshot(tmp_path) == {tmp_path / "old": b"precious"}


def test_a_run_that_is_given_up_leaves_no_part_of_a_file(tmp_path):
    refused = call("run", "--trace", "t", "--json", "j", "--", "sh", "-c", "valgrind true",
                   cwd=tmp_path)
    assert refused.status == 2 and not snapshot(tmp_path)


@pytest.mark.slow
def test_a_page_past_its_limit_is_refused_before_it_is_begun(tmp_path):
    passes(PINGPONG.replace("-c", "-s 8 -n 125000"), f"--checks off --trace {tmp_path}/t")
    refused = call("export", tmp_path / "t", "--format", "html", "-o", "-")
    assert (refused.status, refused.out) == (2, "") and "--events" in refused.err
    assert call("export", tmp_path / "t", "--format", "html", "--events", "..9", "-o", "-").out


def test_check_cannot_tell_from_a_trace_that_is_cut(tmp_path):
    run("false", f"--trace {tmp_path}/t")
    whole, magic = (tmp_path / "t").read_bytes(), b"\x28\xb5\x2f\xfd"
    (tmp_path / "t").write_bytes(whole[:whole.index(magic, 13)])
    call("scrub", tmp_path / "t", "--out", tmp_path / "out")
    for trace in (tmp_path / "t", tmp_path / "out/t"):
        checked = call("check", "--json", "-", trace)
        assert checked.status == 2 and json.loads(checked.out)["verdict"] == "unknown"
        assert "cut short after event 0" in checked.err and "no failure" not in checked.err

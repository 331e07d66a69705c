"""Stacks go on into Java, Python and Go, and a report says each thing once."""

import sys

import pytest

from harness import BUILD, ROOT, call, python, run

BUILT, SOURCES = BUILD / "stacks", ROOT / "pytests/stacks"
JAVA = f"java -cp {BUILT} -Djava.library.path={BUILT}"


def line_of(source, text):
    lines = (SOURCES / source).read_text().splitlines()
    return f"{source}:{1 + next(i for i, line in enumerate(lines) if text in line)}"


def failed_send(command, when, options=""):
    return run(f"{command} ::: {command} host1",
               f"--fault 'timeout host=2 when={when}' --time-limit 5s {options}")


def stack_of(outcome, kind):
    return next(f["stack"] for f in outcome.result["findings"] if f["kind"] == kind)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["-Xint", "-Xcomp -XX:CompileOnly=Swap"])
def test_java_frames(options):
    outcome = failed_send(f"{JAVA} {options} Swap", 3)
    assert stack_of(outcome, "injected-fault")[1:] == [
        "Java_Swap_swap " + line_of("jni.c", "link_swap("),
        "Swap.work " + line_of("Swap.java", "sum.addAndGet"),
        "Swap.lambda$main$0 " + line_of("Swap.java", "new Thread(")]
    threads = outcome.message("timeout")
    assert "at Swap.main " + line_of("Swap.java", "thread.join()") in threads
    assert "inside the runtime" in threads and "libjvm" not in threads


@pytest.mark.slow
def test_go_frames():
    stack = stack_of(failed_send(BUILT / "swap_go", 3), "injected-fault")
    assert stack[0].startswith("link_swap ")
    assert stack[1].startswith("main.") and stack[1].endswith(line_of("swap.go", "C.link_swap("))


@pytest.mark.slow
def test_python_frames_are_in_the_trace(tmp_path):
    trace = tmp_path / "python.trace"
    outcome = failed_send(f"{sys.executable} {SOURCES}/with_pyverbs.py", 3, f"--trace {trace}")
    post = "send " + line_of("with_pyverbs.py", "link.post_send(")
    assert stack_of(outcome, "injected-fault")[:2] == [
        post, "main " + line_of("with_pyverbs.py", 'b"%08d" % number)')]
    assert post in call("show", trace).out
    assert "the replay matches" in call("replay", "--yes", trace).err


def test_python_names_stay_text_and_out_of_the_digest():
    def crash(name):
        return run(python(f"import os\ndef {name}():\n  os.abort()\n{name}()"))

    first, second = crash("größe"), crash("grüße")
    assert stack_of(first, "crash") == ["größe <string>:3", "<module> <string>:4"]
    assert stack_of(second, "crash")[0] == "grüße <string>:3"
    assert first.digest == second.digest


def test_a_deep_python_stack_keeps_whole_lines():
    source = "import os\ndef down(n):\n  down(n - 1) if n else os.abort()\ndown(500)"
    assert set(stack_of(run(python(source)), "crash")) == {"down <string>:3"}


def test_one_mistake_on_two_hosts_is_shown_once():
    command = python("import os; os.abort()")
    outcome = run(f"{command} ::: {command}")
    first, second = (f for f in outcome.result["findings"] if f["kind"] == "crash")
    assert first["count"] == second["count"] == 1 and "same_as" not in first
    assert second["same_as"] == {"host": first["host"], "event": first["event"]}
    assert outcome.err.count("got SIGABRT") == 1
    assert f"The same on host2, at event {second['event']}." in outcome.err


def test_different_signals_are_not_one_mistake():
    outcome = run(" ::: ".join(python(f"import signal; signal.raise_signal(signal.{name})")
                               for name in ("SIGABRT", "SIGFPE")))
    assert "got SIGABRT" in outcome.err and "got SIGFPE" in outcome.err

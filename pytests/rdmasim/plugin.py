"""The pytest plugin: the `rdmasim` fixture, its markers and options, and failures' reports."""

import hashlib
import re
import shutil
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from rdmasim.results import Failure, Result
from rdmasim.runner import Runner

MAX_RUNS_KEPT = 3
# With pytest's own lines, these fill a screen. The rest is in the saved log.
MAX_OUTPUT_LINES = 8
MAX_REPORT_LINES = 20
RUNNER = pytest.StashKey[Runner]()
REPORTED = pytest.StashKey[int]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("rdmasim")
    group.addoption("--rdmasim-backend", choices=("sim", "rxe", "device"), default="sim",
                    help="where the programs run (sim)")
    group.addoption("--rdmasim-seed", type=int, metavar="N",
                    help="the seed of every run that names none; it replaces a marker's seeds")
    group.addoption("--rdmasim-out", metavar="DIR", default="rdmasim-failures",
                    help="where the traces of failed tests are kept (rdmasim-failures)")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "rdmasim(seeds, profiles): run once for each seed (a count, "
                                       "or a list) and each profile")
    config.addinivalue_line("markers", "simulator_only(reason): skip on a real device")


def sweep_cases(marker: pytest.Mark, config: pytest.Config) -> list[dict[str, object]]:
    """The Runner's defaults for each test that an `rdmasim` marker asks for."""
    if marker.args or set(marker.kwargs) - {"seeds", "profiles"}:
        raise pytest.UsageError("the rdmasim marker takes only seeds= and profiles=")
    seeds, profiles = marker.kwargs.get("seeds", [None]), marker.kwargs.get("profiles", [None])
    seeds = list(range(seeds) if isinstance(seeds, int) else seeds)
    # On a real device the seed does not affect timing, so one run is enough.
    if config.getoption("rdmasim_seed") is not None or config.getoption("rdmasim_backend") != "sim":
        seeds = [config.getoption("rdmasim_seed")]
    return [{name: value for name, value in (("profile", profile), ("seed", seed))
             if value is not None}
            for profile in ([profiles] if isinstance(profiles, str) else profiles)
            for seed in seeds]


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("rdmasim")
    if not marker:
        return
    if "rdmasim" not in metafunc.fixturenames:
        raise pytest.UsageError(f"{metafunc.definition.nodeid} has the rdmasim marker, "
                                "and does not use the rdmasim fixture")
    cases = sweep_cases(marker, metafunc.config)
    names = ["-".join(f"{'seed' if name == 'seed' else ''}{value}" for name, value in case.items())
             for case in cases]
    metafunc.parametrize("rdmasim", cases, ids=[name or "once" for name in names], indirect=True)


def pytest_runtest_setup(item: pytest.Item) -> None:
    marker = item.get_closest_marker("simulator_only")
    if marker and item.config.getoption("rdmasim_backend") != "sim":
        pytest.skip(str(marker.kwargs.get("reason") or "".join(marker.args) or "simulator only"))


@pytest.fixture
def rdmasim(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Runner:
    """Runs commands on hosts: rdmasim.run("./server", "./client host1", faults=["timeout"])."""
    config = request.config
    defaults = {"backend": config.getoption("rdmasim_backend"),
                "seed": config.getoption("rdmasim_seed")} | getattr(request, "param", {})
    if defaults["backend"] != "sim" and defaults.get("profile") not in (None, defaults["backend"]):
        pytest.skip(f"the profile {defaults['profile']} needs the simulator")
    runner = request.node.stash[RUNNER] = Runner(tmp_path_factory.mktemp("rdmasim"), **defaults)
    return runner


def save(result: Result, stem: Path) -> list[str]:
    """Copies a run's files to `stem`.*, and returns the lines that name them."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    result.trace = Path(shutil.copy(result.trace, f"{stem}.trace"))
    Path(f"{stem}.log").write_text("\n".join([*output_lines(result), result.report]))
    plan = ([f"plan: {shutil.copy(result.plan, f'{stem}.plan')}"]
            if isinstance(result, Failure) else [])
    return [*plan, f"log: {stem}.log", f"again: {result.replay_command}"]


def output_lines(result: Result, each: int | None = None) -> list[str]:
    """The hosts' output, or the last so many lines of each."""
    return [f"[{host.name}] {line}" for host in result.hosts
            for line in host.output.splitlines()[-each if each else 0:]]


def describe(result: Result) -> list[str]:
    """The end of the output, the start of the findings, which is the cause, and the verdict."""
    talking = sum(bool(host.output) for host in result.hosts)
    output = output_lines(result, max(MAX_OUTPUT_LINES // max(talking, 1), 1))[-MAX_OUTPUT_LINES:]
    report = [*(result.story if isinstance(result, Failure) else ()),
              *result.report.strip().splitlines()]
    if len(report) > MAX_REPORT_LINES:
        left_out = len(report) - MAX_REPORT_LINES + 2
        report[MAX_REPORT_LINES - 2:-1] = [f"... {left_out - 1} more lines in the log"]
    return output + report


def file_name(item: pytest.Item) -> str:
    """Two tests' ids may differ only in what a file's name cannot hold, so it ends in a hash."""
    plain = re.sub(r"[^\w.-]+", "_", item.nodeid, flags=re.ASCII).strip("_")[-200:]
    return f"{plain}-{hashlib.sha256(item.nodeid.encode(errors='replace')).hexdigest()[:8]}"


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """Also for a fixture that fails. Only the last failed run, or else the last, is shown whole."""
    report = (yield).get_result()
    if not report.failed or RUNNER not in item.stash:
        return
    folder = item.config.invocation_params.dir / item.config.getoption("rdmasim_out")
    runs = list(enumerate(item.stash[RUNNER].results, 1))[item.stash.get(REPORTED, 0):]
    item.stash[REPORTED] = len(item.stash[RUNNER].results)
    runs.sort(key=lambda run: not run[1].passed)
    for number, result in runs[-MAX_RUNS_KEPT:]:
        lines = describe(result) if number == runs[-1][0] else [repr(result)]
        lines += save(result, folder / f"{file_name(item)}-{number}")
        report.sections.append((f"rdmasim run {number}", "\n".join(lines)))

"""The pytest plugin: the `rdmasim` fixture, its markers and options, and failures' reports."""

import re
import shutil
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from rdmasim.results import Failure, Result
from rdmasim.runner import Runner

MAX_RUNS_REPORTED = 3
OUTPUT_LINES_REPORTED = 20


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
    return Runner(tmp_path_factory.mktemp("rdmasim"), **defaults)


def save_and_describe(result: Result, stem: Path) -> str:
    """Copies a run's files to `stem`.*, and returns its section of the failure report."""
    stem.parent.mkdir(parents=True, exist_ok=True)
    result.trace = Path(shutil.copy(result.trace, f"{stem}.trace"))
    lines = [f"[{host.name}] {line}" for host in result.hosts
             for line in host.output.splitlines()[-OUTPUT_LINES_REPORTED:]]
    if isinstance(result, Failure):
        lines = [*result.story, f"plan: {shutil.copy(result.plan, f'{stem}.plan')}", *lines]
    return "\n".join([*lines, result.report.rstrip(), f"again: {result.replay_command}"])


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    runner = getattr(item, "funcargs", {}).get("rdmasim")
    if not report.failed or report.when != "call" or not isinstance(runner, Runner):
        return
    folder = item.config.invocation_params.dir / item.config.getoption("rdmasim_out")
    name = re.sub(r"[^\w.-]+", "_", item.nodeid).strip("_")[-200:]
    for number, result in list(enumerate(runner.results, 1))[-MAX_RUNS_REPORTED:]:
        text = save_and_describe(result, folder / f"{name}-{number}")
        report.sections.append((f"rdmasim run {number}", text))

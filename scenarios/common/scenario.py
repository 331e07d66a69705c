"""Running a scenario's program in its two forms."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from rdmasim import Result, Runner

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RDMASIM_BUILD", ROOT / "build"))
SEEDS = int(os.environ.get("SCENARIO_SEEDS", 12))


@dataclass
class Scenario:
    runner: Runner
    stem: Path

    def __getitem__(self, name: str) -> "Scenario":
        return Scenario(self.runner, self.stem.with_name(name))

    @property
    def plan(self) -> Path:
        return self.stem.with_suffix(".plan")

    def plan_has(self, *options: str) -> list[str]:
        return [line for line in self.plan.read_text().splitlines() if line.startswith(options)]

    def commands(self, form: str, *arguments: str) -> list[list[str]]:
        program = str(BUILD / "scenarios" / self.stem.parent.name / self.stem.name)
        return [[program, form, server, *arguments] for server in ("-", "host1")]

    def needs_simulator(self) -> list[str]:
        """The lines of the plan that a real device cannot follow."""
        lines = self.plan_has("set ", "profile ", "choice ", "poison ")
        lines += [line for line in self.plan_has("fault ") if " at=" in line]
        return lines if self.runner.backend != "sim" else []

    def buggy(self, *arguments: str, **options: Any) -> Result:
        if lines := self.needs_simulator():
            pytest.skip(f"the failure needs the simulator's '{lines[0]}'")
        return self.runner.run(*self.commands("buggy", *arguments), plan=self.plan, **options)

    def check_fixed(self, *arguments: str, **options: Any) -> Result:
        """It passes under the plan, and on the simulator under many seeds besides."""
        commands = self.commands("fixed", *arguments)
        plan = None if self.needs_simulator() else self.plan
        result = self.runner.run(*commands, plan=plan, **options)
        assert result.passed
        if self.runner.backend == "sim":
            assert self.runner.explore(*commands, plan=plan, first_seed=1, runs=SEEDS,
                                       **options).passed
        return result

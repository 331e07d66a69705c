"""Running the same commands and rules on each backend."""

import json
import shlex

from guest import ADDRESS, Guest
from harness import LIBRARY, RDMASIM, Outcome, run

ANYWHERE = ("sim", "rxe", "device", "preload")


class Backend:
    """One of ANYWHERE. `preload` is a bare LD_PRELOAD, with no rdmasim command around it."""

    def __init__(self, name: str, guest: Guest | None) -> None:
        self.name = name
        self.guest = guest

    def shell(self, line: str) -> Outcome:
        """Runs a shell command in the guest."""
        assert self.guest
        return Outcome(*self.guest.shell(line), {})

    def run(self, commands: str, *rules: str, options: str = "") -> Outcome:
        """Runs the commands with these fault rules."""
        options += "".join(f" --fault '{rule}'" for rule in rules)
        if self.name == "sim":
            return run(commands, options)
        if self.name != "rxe":
            commands = commands.replace("host1", ADDRESS)
        if self.name == "preload":
            return self.shell(f"{preload(FAULT=';'.join(rules))} {commands}")
        outcome = self.shell(f"{RDMASIM[0]} run --backend {self.name} --json result.json "
                             f"{options} -- {commands}")
        assert outcome.status in (0, 1), outcome.err
        outcome.result = json.loads(self.shell("cat result.json").out)
        return outcome


def preload(**variables: str) -> str:
    """The prefix of a command that runs under a bare preload. TRACE= sets RDMASIM_TRACE."""
    settings = (f"RDMASIM_{name}={shlex.quote(value)}" for name, value in variables.items())
    return f"env LD_PRELOAD={LIBRARY} {' '.join(settings)}"

"""Running a program under a bare preload on this machine, with no RDMA device."""

import os
from pathlib import Path
from typing import Any

import harness
from harness import BUILD, LIBRARY, Outcome, call, with_result

MOCK = BUILD / "mock"
NULL_VERBS = {"LD_LIBRARY_PATH": str(BUILD / "bench")}
# `make test-recorder-forge` sets this, and has rdma-core 65 and glibc 2.17 there.
FORGE = Path(os.environ["RDMASIM_FORGE"]) if "RDMASIM_FORGE" in os.environ else None


def mock_card(folder: Path) -> dict[str, str]:
    """Makes the least sysfs from which libibverbs picks mlx5, and gives the mock's variables."""
    pci = "pci:v000015B3d00001017sv000015B3sd00000007bc02sc07i00"
    files = {"infiniband_verbs/abi_version": "6", "infiniband_verbs/uverbs0/ibdev": "mlx5_0",
             "infiniband_verbs/uverbs0/dev": "231:192", "infiniband_verbs/uverbs0/abi_version": "1",
             "infiniband_verbs/uverbs0/device/modalias": pci,
             "infiniband/mlx5_0/node_type": "1: CA", "infiniband/mlx5_0/device/modalias": pci}
    for name, text in files.items():
        path = folder / "sys/class" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text + "\n")
    return {"SYSFS_PATH": str(folder / "sys"), "LD_PRELOAD": str(MOCK / "kernel.so"),
            **({"LD_LIBRARY_PATH": str(FORGE / "lib")} if FORGE else {})}


def with_preload(environment: dict[str, str], library: Path = LIBRARY,
                 **variables: str | Path) -> dict[str, str]:
    """TRACE= sets RDMASIM_TRACE. With no variable, the preload is left out."""
    if not variables:
        return environment
    return {**environment, "LD_PRELOAD": f"{library} {environment.get('LD_PRELOAD', '')}",
            **{f"RDMASIM_{name}": str(value) for name, value in variables.items()}}


def start(words: list[str | Path], environment: dict[str, str], folder: Path) -> Outcome:
    """The program runs in `folder`, where any core then goes."""
    return call(*words, command=(), env={"PATH": os.environ["PATH"], **environment}, cwd=folder)


def checked(*traces: Path) -> Outcome:
    return with_result("check", " ".join(map(str, traces)))


def events(trace: Path) -> list[dict[str, Any]]:
    """With each event's fields beside its kind and time."""
    return [{**event["fields"], **event} for event in harness.events(trace)]

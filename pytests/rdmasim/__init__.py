"""Run RDMA programs under rdmasim, from pytest or from any Python program."""

from rdmasim.cluster import Cluster, Fault, Process, RunEnded, StepFailed
from rdmasim.results import Event, Failure, Finding, Host, Result, Search
from rdmasim.runner import Error, Runner, StalePlanWarning

__all__ = ["Cluster", "Error", "Event", "Failure", "Fault", "Finding", "Host", "Process", "Result",
           "RunEnded", "Runner", "Search", "StalePlanWarning", "StepFailed"]

# For `pytest -p rdmasim`, where the package is not installed.
pytest_plugins = ["rdmasim.plugin"]

"""Run RDMA programs under rdmasim, from pytest or from any Python program."""

from rdmasim.results import Event, Failure, Finding, Host, Result, Search
from rdmasim.runner import Error, Runner

__all__ = ["Error", "Event", "Failure", "Finding", "Host", "Result", "Runner", "Search"]

# For `pytest -p rdmasim`, where the package is not installed.
pytest_plugins = ["rdmasim.plugin"]

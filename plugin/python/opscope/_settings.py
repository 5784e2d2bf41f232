"""Notes in the recording which of Python's costly debugging aids are on. They leave no trace in spans or samples."""

from __future__ import annotations

import sys

from ._interpreter import set_metadata

_steps = 0
_noted: set[str] | None = None  # None while no profiler runs.


def _owner_of(function: object) -> str:
    module = getattr(function, "__module__", None) or type(function).__module__
    return str(module).partition(".")[0]


def _settings() -> list[str]:
    found = []
    tracemalloc = sys.modules.get("_tracemalloc")
    if tracemalloc is not None and tracemalloc.is_tracing():
        found.append("tracemalloc")
    if sys.flags.dev_mode:
        found.append("Python's development mode (-X dev)")
    for name, function in (("sys.settrace", sys.gettrace()), ("sys.setprofile", sys.getprofile())):
        if function is not None and _owner_of(function) != "opscope":
            found.append(f"{name} (set by {_owner_of(function)})")
    if monitoring := getattr(sys, "monitoring", None):
        tools = (monitoring.DEBUGGER_ID, monitoring.COVERAGE_ID, monitoring.PROFILER_ID)
        found += [f"sys.monitoring (used by {name})" for name in map(monitoring.get_tool, tools) if name]
    return found


def check() -> None:
    noted = _noted
    if noted is not None:
        for setting in set(_settings()) - noted:
            noted.add(setting)
            set_metadata(f"debug.{setting}", "on")


def count_step() -> None:
    """Check after steps 1, 2, 4, 8 and so on."""
    global _steps
    _steps += 1
    if _steps & (_steps - 1) == 0:
        check()


def watch() -> None:
    global _noted, _steps
    if _noted is None:
        _noted, _steps = set(), 0


def unwatch() -> None:
    global _noted
    _noted = None

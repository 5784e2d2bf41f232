"""An operator profiler for PyTorch that you can leave on.

with opscope.profile("run.opscope") as profile:
    with opscope.scope("forward"):
        model(batch)
print(profile.summary())
profile.export("trace.json")
"""

import importlib
from typing import Any

from . import _native
from ._native import Error
from ._profiler import Profile, disable, doctor, enable, is_enabled, profile, snapshot, start, step, stop
from ._scope import scope
from ._trace import Diff, Explanation, Summary, Trace, WhatIf, diff, load

__all__ = [
    "Diff",
    "Error",
    "Explanation",
    "Profile",
    "Summary",
    "Trace",
    "WhatIf",
    "diff",
    "disable",
    "doctor",
    "enable",
    "is_enabled",
    "load",
    "profile",
    "scope",
    "snapshot",
    "start",
    "step",
    "stop",
]


def __getattr__(name: str) -> Any:
    if name == "torch_profiler":  # It imports torch, which reading a trace does not need.
        return importlib.import_module(".torch_profiler", __name__)
    if name == "__version__":
        return str(_native.library().opscope_version().decode())
    raise AttributeError(f"module 'opscope' has no attribute {name!r}")

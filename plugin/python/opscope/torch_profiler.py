"""torch.profiler's interface, recorded by opscope. docs/torch-profiler.md lists the differences.

    from opscope import torch_profiler

    with torch_profiler.profile(record_shapes=True) as prof:
        model(batch)
    print(prof.key_averages().table(sort_by="self_cpu_time_total"))

Every name except `profile` is torch's own, so the two modules can be mixed.
"""

from typing import Any

import torch.profiler
from torch.profiler import (
    DeviceType,
    ExecutionTraceObserver,
    ProfilerAction,
    ProfilerActivity,
    kineto_available,
    record_function,
    schedule,
    supported_activities,
    tensorboard_trace_handler,
)

from ._drop_in import routing

__all__ = [
    "DeviceType",
    "ExecutionTraceObserver",
    "ProfilerAction",
    "ProfilerActivity",
    "kineto_available",
    "profile",
    "record_function",
    "schedule",
    "supported_activities",
    "tensorboard_trace_handler",
]


class profile(torch.profiler.profile):  # noqa: N801 - torch's name
    """Takes the arguments of torch.profiler.profile, and has its methods."""


routing.route(profile, is_wanted=lambda: True)
__all__ += [name for name in torch.profiler.__all__ if name not in __all__]


def __getattr__(name: str) -> Any:
    """Pass on the names that only some versions of torch have."""
    if name.startswith("__"):
        raise AttributeError(f"module 'opscope.torch_profiler' has no attribute {name!r}")
    return getattr(torch.profiler, name)

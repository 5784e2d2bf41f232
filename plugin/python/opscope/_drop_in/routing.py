"""Wraps methods of torch's `profile`, so that each profile goes to opscope or, if it must, to the real profiler."""

from __future__ import annotations

import contextlib
import functools
import inspect
import json
import os
import re
import sys
import warnings
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

from .._native import Error
from .backend import Backend

_SERVED_SWITCHES = {"verbose", "profile_all_threads", "trace_only"}
_KINETO_NAMES = {"kineto_results", "export_memory_timeline", "_memory_profile"}


def _experimental_settings(config: Any) -> set[str]:
    """Name the settings of an _ExperimentalConfig that are not at their default. It shows them only to pickle."""
    if config is None:
        return set()
    kind, state = type(config), config.__getstate__()
    default = kind().__getstate__()
    changed = {index for index, value in enumerate(state) if value != default[index]}
    names = set()
    for name in re.findall(r"(\w+): bool", kind.__init__.__doc__.partition("\n")[0]):
        own = {index for index, value in enumerate(kind(**{name: True}).__getstate__()) if value != default[index]}
        if own & changed:
            names.add(name)
            changed -= own
    return names | ({"a list or a text"} if changed else set())


def _needs_kineto(function: Any, depth: int = 3) -> bool:
    """Whether this function, or one that it names, uses something that needs kineto_results."""
    if isinstance(function, functools.partial):
        return _needs_kineto(function.func, depth)
    function = getattr(function, "__func__", function)
    if not inspect.isfunction(function):
        method = vars(type(function)).get("__call__")
        return inspect.isfunction(method) and _needs_kineto(method, depth)
    if (function.__module__ or "").partition(".")[0] in ("torch", "opscope"):
        return False
    names = function.__code__.co_names
    named = [function.__globals__.get(name) for name in names]
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # The cell is still empty.
            named.append(cell.cell_contents)
    return bool(_KINETO_NAMES & set(names)) or (depth > 0 and any(_needs_kineto(each, depth - 1) for each in named))


def _reads_kineto_results(profile: Any) -> bool:
    """Whether a subclass or the handler plainly needs them, as vLLM's layerwise_profile does."""
    members = [member for each in type(profile).__mro__ for member in vars(each).values()]
    return any(map(_needs_kineto, [*members, getattr(profile, "on_trace_ready", None)]))


def _obstacle(profile: Any) -> str | None:
    """Return what this profile asks for that only the real profiler has."""
    if profile.execution_trace_observer is not None:
        return "it has an execution trace"
    if getattr(profile, "activity_configs", None):
        return "it configures its activities"
    if unserved := _experimental_settings(profile.experimental_config) - _SERVED_SWITCHES:
        return f"its experimental_config sets {' and '.join(sorted(unserved))}"
    if profile.use_device in ("xpu", "mtia", "hpu") or (profile.use_device == "cuda" and torch.version.hip):
        return "opscope does not see the kernels of this device"
    return "it reads kineto_results" if _reads_kineto_results(profile) else None


def _is_called_by_torch() -> bool:
    """Whether the profile is torch's own, as when Inductor times a kernel."""
    frame: FrameType | None = sys._getframe()
    while frame is not None and frame.f_globals.get("__name__", "").startswith(("opscope.", "torch.profiler")):
        frame = frame.f_back
    return frame is not None and frame.f_globals.get("__name__", "").startswith("torch._")


def _hand_over(profile: Any, reason: object) -> None:
    profile._opscope_has_declined = True
    message = f"opscope leaves this profile to the real torch.profiler, because {reason}"
    warnings.warn(message, RuntimeWarning, stacklevel=3)


def _metadata_of(profile: Any) -> dict[str, str]:
    metadata: dict[str, str] = vars(profile).setdefault("_opscope_metadata", {})
    return metadata


def route(cls: type, is_wanted: Callable[[], bool]) -> None:
    """Have opscope serve the profiles of this class, whenever `is_wanted` says so."""

    def wrap(method: Callable[..., Any]) -> None:
        original = getattr(cls, method.__name__)

        @functools.wraps(original)
        def wrapper(self: Any, *args: Any, **kwargs: Any) -> Any:
            if getattr(self, "_opscope_has_declined", False):
                return original(self, *args, **kwargs)
            return method(original, self, *args, **kwargs)

        setattr(cls, method.__name__, wrapper)

    def prepare_trace(original: Any, self: Any) -> Any:
        is_ours = isinstance(self.profiler, Backend)
        if not is_ours and (self.profiler is not None or not is_wanted() or _is_called_by_torch()):
            return original(self)
        if not is_ours and (reason := _obstacle(self)):
            _hand_over(self, reason)
            return original(self)
        if not (is_ours and self.acc_events):
            self.profiler = Backend(self, _experimental_settings(self.experimental_config), _metadata_of(self))
        return self.profiler._prepare_trace()

    def start_trace(original: Any, self: Any) -> Any:
        try:
            return original(self)
        except (Error, OSError) as error:
            if not isinstance(self.profiler, Backend):
                raise
            _hand_over(self, error)
        self.profiler = None
        self.prepare_trace()
        original(self)
        for key, value in _metadata_of(self).items():
            self.add_metadata_json(key, value)

    def add_metadata_json(original: Any, self: Any, key: str, value: str) -> Any:
        if isinstance(self.profiler, Backend) or (self.profiler is None and is_wanted()):
            _metadata_of(self)[key] = value
        else:
            original(self, key, value)

    def add_metadata(original: Any, self: Any, key: str, value: str) -> Any:
        add_metadata_json(lambda *_: original(self, key, value), self, key, json.dumps(value))

    def export_chrome_trace(original: Any, self: Any, path: str, *args: Any, **kwargs: Any) -> Any:
        # opscope writes gzip directly. torch would write the whole file first, and then compress it slowly.
        if isinstance(self.profiler, Backend) and not os.fspath(path).endswith(".zst"):
            return self.profiler.export_chrome_trace(path, None, *args, **kwargs)
        return original(self, path, *args, **kwargs)

    for method in (prepare_trace, start_trace, add_metadata_json, add_metadata, export_chrome_trace):
        wrap(method)

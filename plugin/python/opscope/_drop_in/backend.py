"""The object behind `profile.profiler`. torch's `profile` runs the schedule, and leaves the recording to this."""

from __future__ import annotations

import contextlib
import functools
import json
import logging
import os
import socket
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.autograd import profiler as autograd_profiler
from torch.autograd.profiler_util import EventList

from . import events
from .windows import Cycle, ProfileError, Window

_Base: Any = autograd_profiler.profile
USE_THE_REAL_ONE = "use torch.profiler for this profile, and run without --replace-torch-profiler"
_OWN_KEYS = {"schemaVersion", "traceEvents", "displayTimeUnit", "baseTimeNanoseconds", "deviceProperties", "opscope"}


def _finder(cycle: Cycle, switches: dict[str, bool], use_device: str | None) -> Callable[[int], Any]:
    @functools.cache
    def by_id() -> dict[int, Any]:
        return {event.id: event for event in events.events_of(cycle.read(switches, each_event=True), use_device)}

    return lambda number: by_id()[number]


class Backend(_Base):  # type: ignore[misc]
    """`owner` is the torch.profiler.profile, and `experimental` names the switches that its config has on."""

    def __init__(self, owner: Any, experimental: set[str], metadata: dict[str, str]) -> None:
        super().__init__(
            use_cpu=torch.autograd.ProfilerActivity.CPU in owner.activities,  # type: ignore[attr-defined]
            use_device=owner.use_device,
            record_shapes=owner.record_shapes,
            with_flops=owner.with_flops,
            profile_memory=owner.profile_memory,
            with_stack=owner.with_stack,
            use_kineto=True,
            acc_events=owner.acc_events,
            custom_trace_id_callback=owner.custom_trace_id_callback,
        )
        self.with_modules = bool(owner.with_modules)
        self.post_processing_timeout_s = getattr(owner, "post_processing_timeout_s", None)
        if (self.post_processing_timeout_s or 0) < 0:
            raise ValueError("post_processing_timeout_s must be non-negative")
        self._experimental = experimental
        self._metadata = metadata
        self._window: Window | None = None
        self._cycles: list[Cycle] = []  # Newest first, as torch lists their events.
        self._function_events: Any = None

    @property
    def kineto_results(self) -> Any:
        raise ProfileError(
            f"opscope recorded this profile, so it has no memory timeline and no kineto_results; {USE_THE_REAL_ONE}"
        )

    @kineto_results.setter
    def kineto_results(self, _: None) -> None:
        """torch's constructor sets it."""

    @contextlib.contextmanager
    def _timed(self, statistic: str) -> Iterator[None]:
        began = time.perf_counter_ns()
        yield
        setattr(self._stats, f"{statistic}_call_duration_us", (time.perf_counter_ns() - began + 999) // 1000)

    def _prepare_trace(self) -> None:
        with self._timed("profiler_prepare"):
            self.entered = True
            self.trace_id = self.create_trace_id()

    def _start_trace(self) -> None:
        if self._window is not None:
            raise RuntimeError("this profile is already running; stop it before you start it again")
        options = {
            "shapes": self.record_shapes,
            "memory": self.profile_memory,
            "stacks": self.with_stack,
            "modules": self.with_modules,
            "stack_rate": None if self.with_stack else 0,
            "device": None if self.use_device else "off",
            "system": False,
        }
        tid = 0 if "profile_all_threads" in self._experimental else threading.get_native_id()
        with self._timed("profiler_enable"):
            self._window = Window(options, tid)
        autograd_profiler._run_on_profiler_start()  # type: ignore[no-untyped-call]
        self.profiling_start_time_ns = time.perf_counter_ns()

    def __exit__(self, *exception: object) -> None:
        window, self._window = self._window, None
        if window is None:
            return
        try:
            device: Any = getattr(torch, self.use_device or "", None)
            if hasattr(device, "synchronize"):
                device.synchronize()
        finally:
            self.profiling_end_time_ns = time.perf_counter_ns()
            with self._timed("profiler_disable"):
                cycle = window.finish()
            autograd_profiler._run_on_profiler_stop()  # type: ignore[no-untyped-call]
        self._stats.profiling_window_duration_sec = (self.profiling_end_time_ns - self.profiling_start_time_ns) / 1e9
        self._cycles = [*([cycle] if cycle else []), *(self._cycles if self.acc_events else [])]
        self._function_events, self._needs_processing = None, True

    def _stop_collection(self) -> None:
        self.__exit__()

    def toggle_collection_dynamic(self, enabled: bool, activities: Iterable[Any]) -> None:
        if self._window is None:
            return
        for activity in activities:
            self._window.toggle("host" if activity.name == "CPU" else "device", enabled)

    def _switches(self, **changes: bool) -> dict[str, bool]:
        return {
            "host": self.use_cpu,
            "device": self.use_device is not None,
            "shapes": self.record_shapes,
            "values": self.record_shapes,
            "flops": self.with_flops,
            "memory": self.profile_memory,
            "stacks": self.with_stack and "verbose" in self._experimental,  # As in torch.
            "modules": self.with_modules,
            **changes,
        }

    def _list_of(self, items: Iterable[Any]) -> Any:
        options = {"use_device": self.use_device, "profile_memory": self.profile_memory, "with_flops": self.with_flops}
        made: Any = EventList(items, **options)  # type: ignore[no-untyped-call]
        made._tree_built = True
        return made

    def _ensure_function_events(self) -> None:
        if self._function_events is not None:
            return
        with self._timed("parse_kineto"):
            tables = [cycle.read(self._switches(), each_event=True) for cycle in self._cycles]
        with self._timed("function_events_build_tree"):
            made = self._list_of(self._in_time(e for table in tables for e in events.events_of(table, self.use_device)))
        self._function_events, self._needs_processing = made, False
        self._stats.number_of_events = len(made)

    def _in_time(self, all_events: Iterable[Any]) -> Iterator[Any]:
        limit, began = self.post_processing_timeout_s, time.monotonic()
        for count, event in enumerate(all_events):
            if limit is not None and time.monotonic() - began >= limit:
                message = "opscope: events() timed out after %.3f s, and returns partial results with %d events"
                logging.getLogger(autograd_profiler.__name__).warning(message, limit, count)
                return
            yield event

    def _averages(self, **changes: bool) -> Any:
        rows: list[Any] = []
        for cycle in self._cycles:
            table = cycle.read(self._switches(values=False, **changes), each_event=False)
            rows += events.averages_of(table, self.use_device, _finder(cycle, self._switches(), self.use_device))
        return self._list_of(rows)

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        group_by_overload_name: bool = False,
        include_python_functions: bool = False,
    ) -> Any:
        if include_python_functions and self.with_stack:
            raise ProfileError(
                f"opscope samples Python's functions, so it cannot count their calls; {USE_THE_REAL_ONE}"
            )
        shapes, stacks = self.record_shapes and group_by_input_shape, self._switches()["stacks"] and group_by_stack_n
        rows = self._averages(shapes=bool(shapes), stacks=bool(stacks))
        return rows.key_averages(group_by_input_shape, group_by_stack_n, group_by_overload_name)

    def total_average(self) -> Any:
        return self.key_averages().total_average()

    @property
    def self_cpu_time_total(self) -> Any:
        return self.key_averages().self_cpu_time_total

    def export_stacks(self, path: str, metric: str = "self_cpu_time_total") -> None:
        if not self.with_stack:
            raise AssertionError("export_stacks() requires with_stack=True")
        rows = self._averages(shapes=False, stacks=True)
        for row in rows:
            row.stack = [row.key, *row.stack] if row.stack else []
        rows.export_stacks(path, metric)

    def export_chrome_trace(
        self,
        path: str,
        metadata: dict[str, str] | None = None,
        use_python_export: bool = False,
        cuda_graph_annotations: object = None,
        graph_lanes: str = "none",
        default_stream: int = 7,
    ) -> None:
        """`use_python_export` only chooses between torch's two writers, and `default_stream` goes with the lanes."""
        if cuda_graph_annotations or graph_lanes != "none":
            raise ProfileError(f"opscope cannot annotate CUDA graphs; {USE_THE_REAL_ONE}")
        if not self._cycles:
            raise ProfileError(
                "this profile has no finished cycle to export; stop it first, or export in on_trace_ready"
            )
        path = os.fspath(path)
        facts = {"distributedInfo": {"rank": 0}, "trace_id": self.trace_id, "host_name": socket.gethostname()}
        members = {key: json.dumps(value) for key, value in {**facts, "traceName": path}.items()}
        members.update({**(metadata or {}), **self._metadata})
        lines = []
        for key, value in members.items():
            if key in _OWN_KEYS:
                warnings.warn(f"opscope: left out the metadata {key!r}: the trace needs that key", stacklevel=2)
            else:
                lines.append(f"{json.dumps(key)}: {_as_json(key, value)},\n")
        self._cycles[0].export(self._switches(), "".join(lines).encode(), self.with_stack, path)


def _as_json(key: str, value: str) -> str:
    try:
        return json.dumps(json.loads(value), allow_nan=False)
    except ValueError:
        warnings.warn(f"opscope: the metadata {key!r} is not valid JSON, so it is stored as text", stacklevel=2)
        return json.dumps(value)

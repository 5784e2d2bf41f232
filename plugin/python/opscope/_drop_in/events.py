"""Builds torch's own FunctionEvent and FunctionEventAvg objects from what exporters/text/profile_json.cpp writes."""

from __future__ import annotations

import ast
import functools
from collections.abc import Callable, Iterator
from typing import Any

from torch.autograd.profiler_util import FunctionEvent, FunctionEventAvg
from torch.profiler import DeviceType

_FUNCTION, _BACKWARD_FUNCTION, _USER_SCOPE = 0, 1, 7  # Of at::RecordScope.
_STEP = "ProfilerStep#"
_NODE = "autograd::engine::evaluate_function: "


def _scalar(text: str) -> Any:
    try:
        return float(text) if text in ("inf", "-inf", "nan") else ast.literal_eval(text)
    except (SyntaxError, ValueError):  # It is no scalar, or it is symbolic.
        return None


def _attributes(kind: dict[str, Any], use_device: str | None) -> dict[str, Any]:
    """Return the attributes that an event and an average of this kind share."""
    name, inputs = kind["name"], kind["inputs"]
    on_device = DeviceType.CUDA if use_device == "cuda" else DeviceType.PrivateUse1
    types = inputs.get("Input type", [])
    sizes = zip(inputs.get("Input Dims", []), types, strict=True)
    return {
        "overload_name": "",
        "input_shapes": [[] if type_name == "TensorList" else size for size, type_name in sizes],
        "stack": kind["stack"],
        "scope": _USER_SCOPE if kind["category"] == "user_annotation" else _FUNCTION,
        "use_device": use_device,
        "is_async": kind["is_async"],
        "node_id": -1,
        "device_type": on_device if kind["is_on_device"] else DeviceType.CPU,
        "is_user_annotation": kind["category"] in ("user_annotation", "gpu_user_annotation"),
        "is_python_function": False,
        "name": "ProfilerStep*" if name.startswith(_STEP) else name,
    }


def _event_attributes(kind: dict[str, Any], use_device: str | None) -> dict[str, Any]:
    inputs = kind["inputs"]
    sizes = inputs.get("Input Dims", [])
    return {
        **_attributes(kind, use_device),
        "trace_name": None if kind["category"] == "other" else kind["name"],
        "activity_type": kind["category"],
        "concrete_inputs": [_scalar(text) if text else None for text in inputs.get("Concrete Inputs", [])],
        "input_dtypes": inputs.get("Input type", []),
        "structured_input_shapes": sizes,
        "structured_input_strides": inputs.get("Input Strides", [[] for _ in sizes]),
        "kwinputs": {},
        "fwd_thread": 0,
    }


def events_of(table: dict[str, Any], use_device: str | None) -> Iterator[Any]:
    """Yield a cycle's events, by their begin. An event's `id` is one more than its index in the table."""
    kinds = [_event_attributes(kind, use_device) for kind in table["kinds"]]
    events: dict[int, Any] = {}
    threads: dict[int, int] = {}
    for index, kind, parent_index, begin_ns, end_ns, device, place, sequence, flops, host, on_device in table["rows"]:
        event: Any = FunctionEvent(index + 1, "", 0, begin_ns / 1000, end_ns / 1000)  # type: ignore[no-untyped-call]
        vars(event).update(kinds[kind])
        event.external_id, event.sequence_nr, event.flops = index + 1, sequence, flops
        event.cpu_memory_usage, event.device_memory_usage = host, on_device
        event.device_index, event.device_resource_id = device, place
        parent = events.get(parent_index)
        if event.device_type == DeviceType.CPU:
            events[index] = event
            event.thread = threads.setdefault(place, len(threads) + 1)
            if parent is not None:
                event.cpu_parent = parent
                parent.cpu_children.append(event)
                if parent.name == _NODE + event.name:
                    event.scope = _BACKWARD_FUNCTION
        elif parent is not None:
            event.linked_correlation_id = parent.id
            parent.append_kernel(event.name, device, (end_ns - begin_ns) / 1000)
        yield event


def _same(value: Any) -> Any:
    return value


class _Later:
    """Stands for an event, or a list of events, which is built when it is first used."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._get = functools.cache(make)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._get(), name)

    def __getitem__(self, index: Any) -> Any:
        return self._get()[index]

    def __len__(self) -> int:
        return len(self._get())

    def __bool__(self) -> bool:
        return bool(self._get())

    def __repr__(self) -> str:
        return repr(self._get())

    def __reduce_ex__(self, protocol: object) -> Any:
        return _same, (self._get(),)


def averages_of(table: dict[str, Any], use_device: str | None, event_with_id: Callable[[int], Any]) -> Iterator[Any]:
    """Yield an average for each kind of call. As in torch, it has the parent and the children of its first event."""

    def relative(index: int, name: str) -> _Later:
        return _Later(lambda: getattr(event_with_id(index + 1), name))

    for kind, first, parent, count, flops, total, own in table["rows"]:
        row: Any = FunctionEventAvg()
        vars(row).update(_attributes(table["kinds"][kind], use_device))
        row.key, row.count, row.flops = row.name, count, flops
        row.cpu_time_total, row.device_time_total = total[0] / 1000, total[1] / 1000
        row.self_cpu_time_total, row.self_device_time_total = own[0] / 1000, own[1] / 1000
        row.cpu_memory_usage, row.device_memory_usage = total[2:]
        row.self_cpu_memory_usage, row.self_device_memory_usage = own[2:]
        row.cpu_children = relative(first, "cpu_children")
        if parent >= 0 and row.device_type == DeviceType.CPU:
            row.cpu_parent = relative(first, "cpu_parent")
        yield row

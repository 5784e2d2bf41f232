"""Notes which blocks of memory are parameters, gradients and optimizer state. docs/format.md describes the notes.

It looks once in each run that records memory: just before the first step ends, or else at the stop.
"""

from __future__ import annotations

import contextlib
import gc
import itertools
import sys
import time
from collections.abc import Iterator
from typing import Any

from ._interpreter import records, set_metadata
from ._scope import scope

_PART_BYTES = 4000
_MAX_PARTS = 24
_WRAPPER_NAMES = ("_orig_mod", "_fsdp_wrapped_module", "_checkpoint_wrapped_module")
_is_due = _is_watching = False


def _subclasses(base: type) -> Iterator[type]:
    yield base
    derived: list[type] = type.__subclasses__(base)
    for each in derived:
        yield from _subclasses(each)


def _instances(*bases: type) -> list[Any]:
    """Return the live objects of these classes.

    The list of all objects is filled, searched and emptied in one call of C code. Otherwise another thread could run
    while the list holds a tuple that it is still building, and would fail.
    """
    wanted = {id(each) for base in bases for each in _subclasses(base)}
    objects: list[Any] = []
    fill = map(objects.extend, itertools.starmap(gc.get_objects, [()]))
    search = itertools.compress(objects, map(wanted.__contains__, map(id, map(type, objects))))
    found = list(itertools.chain(fill, search, itertools.starmap(objects.clear, [()])))
    return found[1:-1]


def _walk(module: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    seen.add(id(module))
    yield path, module
    is_parallel = type(module).__name__.endswith("DataParallel")
    for name, child in list(vars(module).get("_modules", {}).items()):
        if child is not None and id(child) not in seen:
            is_wrapped = name in _WRAPPER_NAMES or (is_parallel and name == "module")
            yield from _walk(child, path if is_wrapped else f"{path}.{name}".lstrip("."), seen)


def _parameters(modules: list[Any]) -> dict[int, tuple[str, Any]]:
    """Return each parameter with its module's path, which is the one that the option `modules` gives it."""
    children = {id(child) for module in modules for _, child in list(vars(module).get("_modules", {}).items())}
    models = [list(_walk(module, "", set())) for module in modules if id(module) not in children]
    found: dict[int, tuple[str, Any]] = {}
    for model in sorted(models, key=len, reverse=True):
        name = [type(module).__name__ for path, module in model if not path][-1]
        prefix = f"{name}." if found else ""
        for path, module in model:
            for _, parameter in list(vars(module).get("_parameters", {}).items()):
                found.setdefault(id(parameter), (prefix + path if path else name, parameter))
    return found


def _block(kind: str, tensor: Any) -> tuple[int, str] | None:
    torch = sys.modules["torch"]
    if isinstance(tensor, torch.Tensor):
        tensor = vars(tensor).get("_local_tensor", tensor)  # A DTensor's shard.
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or tensor.layout != torch.strided or tensor.is_meta:
        return None
    storage = tensor.untyped_storage()
    return storage.nbytes(), f"{kind},{tensor.device},{storage.data_ptr():x},{storage.nbytes()}"


def _lines() -> list[str]:
    """Return a line for each parameter, the largest first."""
    torch = sys.modules["torch"]
    live = _instances(torch.nn.Module, torch.optim.Optimizer)
    parameters = _parameters([each for each in live if isinstance(each, torch.nn.Module)])
    states: dict[int, list[Any]] = {}
    for optimizer in (each for each in live if isinstance(each, torch.optim.Optimizer)):
        for group in vars(optimizer).get("param_groups", ()):
            for parameter in group["params"]:
                parameters.setdefault(id(parameter), ("", parameter))
                states.setdefault(id(parameter), []).extend(
                    vars(optimizer).get("state", {}).get(parameter, {}).values()
                )
    lines = []
    for key, (path, parameter) in parameters.items():
        gradient = parameter.grad if parameter is not None and parameter.is_leaf else None
        tensors = [("p", parameter), ("g", gradient), *(("s", state) for state in states.get(key, ()))]
        if blocks := [block for block in itertools.starmap(_block, tensors) if block is not None]:
            text = ";".join(text for _, text in blocks) + " " + path.replace("\n", " ")[:200]
            lines.append((sum(size for size, _ in blocks), text))
    return [text for _, text in sorted(lines, reverse=True)]


def note() -> None:
    global _is_due
    if not _is_due:
        return
    _is_due = False
    # The job's objects may be of any kind, and another thread may be changing them.
    with contextlib.suppress(Exception):
        lines = _lines()
        parts = [str(time.time_ns())]
        for line in lines:
            if len(parts[-1].encode()) + len(line.encode()) >= _PART_BYTES:
                parts.append(parts[0].partition("\n")[0])
            parts[-1] += "\n" + line
        for number, part in enumerate(parts[:_MAX_PARTS] if lines else ()):
            set_metadata(f"tensors.{number}", part)


def note_in_step() -> None:
    """The scope keeps this work out of the self time of the job's span around it, such as the optimizer's step."""
    if _is_due:
        with scope("opscope: listing the job's tensors"):
            note()


def watch() -> None:
    global _is_due, _is_watching
    if not _is_watching:
        _is_due, _is_watching = records("memory"), True


def unwatch() -> None:
    global _is_due, _is_watching
    _is_due = _is_watching = False

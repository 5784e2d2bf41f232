"""Notes which scope each thread is working for, once the job opens scopes in asyncio tasks.

Tasks take turns on one thread, and hand work to others. Without these notes, a reader could not tell whose work an
operator was. Nothing is patched until a task opens a scope while the profiler records.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ._native import library
from ._patches import Patches

# The key of the innermost scope that a task has open. The tasks that it creates inherit it.
current_key = contextvars.ContextVar("opscope_scope", default=0)
_followed_loops: set[type] = set()


def _resume(callback: Callable[..., Any], *args: Any) -> Any:
    """Run one of an event loop's callbacks, such as the next piece of a task."""
    key = current_key.get()
    if key:
        library().opscope_work_for(key)
    try:
        return callback(*args)
    finally:
        if key or current_key.get():  # The callback may have opened a scope, or closed one.
            library().opscope_work_for(0)


def _run_for(key: int, function: Callable[..., Any], /, *args: Any) -> Any:
    library().opscope_work_for(key)
    try:
        return function(*args)
    finally:
        library().opscope_work_for(0)


def _for_current_scope(function: Callable[..., Any]) -> Callable[..., Any]:
    key = current_key.get()
    return functools.partial(_run_for, key, function) if key else function


def _wrap_call_soon(call_soon: Any) -> Any:
    @functools.wraps(call_soon)
    def call_soon_in_scope(self: Any, callback: Any, *args: Any, context: Any = None) -> Any:
        # Tasks and futures always pass a context. In debug mode the loop checks and names the callback itself.
        if context is None or self.get_debug():
            return call_soon(self, callback, *args, context=context)
        return call_soon(self, _resume, callback, *args, context=context)

    return call_soon_in_scope


def _wrap_run_in_executor(run_in_executor: Any) -> Any:
    @functools.wraps(run_in_executor)
    def run_in_executor_in_scope(self: Any, executor: Any, func: Any, *args: Any) -> Any:
        pools = sys.modules.get("concurrent.futures.thread")
        on_thread = executor is None or (pools is not None and isinstance(executor, pools.ThreadPoolExecutor))
        return run_in_executor(self, executor, _for_current_scope(func) if on_thread else func, *args)

    return run_in_executor_in_scope


def _patch_anyio(to_thread: ModuleType) -> None:
    """Starlette and FastAPI run their plain `def` handlers through this function."""

    def wrap(run_sync: Any) -> Any:
        @functools.wraps(run_sync)
        async def run_sync_in_scope(func: Any, *args: Any, **options: Any) -> Any:
            return await run_sync(_for_current_scope(func), *args, **options)

        return run_sync_in_scope

    _patches.replace(to_thread, "run_sync", wrap)


_patches = Patches({"anyio.to_thread": _patch_anyio})


def follow(loop: Any) -> bool:
    """Follow the tasks of loops of this type. Return whether that is possible."""
    kind = type(loop)
    if kind not in _followed_loops and library().opscope_is_enabled():
        with contextlib.suppress(AttributeError, TypeError):  # A class that is written in C cannot be patched.
            _patches.replace(kind, "call_soon", _wrap_call_soon)
            _patches.replace(kind, "run_in_executor", _wrap_run_in_executor)
            _patches.apply()
            _followed_loops.add(kind)
    return kind in _followed_loops and not loop.get_debug()


def watch() -> None:
    """The patches wait for follow()."""


def unwatch() -> None:
    _followed_loops.clear()
    _patches.undo()

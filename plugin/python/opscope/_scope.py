"""Named spans around the user's own code. Any thread may use them, with or without a running profiler."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar, cast

from ._native import encode_name, is_being_compiled, library

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _current_task() -> int:
    """A 32-bit number for the running asyncio task, or 0."""
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio is not None else None
    task = asyncio.current_task(loop) if asyncio is not None and loop is not None else None
    return 0 if task is None else (id(task) >> 3) & 0xFFFFFFFF | 1


def _dynamo_has_empty_context() -> bool:
    """Whether Dynamo can trace patch_dynamo_config() in a constructor. Before torch 2.16, that breaks the graph."""
    major, minor = sys.modules["torch.version"].__version__.split(".")[:2]
    return (int(major), int(minor)) >= (2, 16)


@functools.lru_cache(maxsize=4096)
def _own_code(shared: CodeType, name: str, _wrapped: CodeType | None) -> CodeType:
    """Return a separate copy of a wrapper's code object for each decorated function.

    torch.compile caches graphs by code object, so it would treat a second function with the same code object as a
    recompilation of the first.
    """
    return shared.replace(co_name=name)


class scope:  # noqa: N801 - used like a function
    """A span with this name, around a `with` block or around each call of a decorated function."""

    __slots__ = ("_name", "_open")

    def __new__(cls, *arguments: object, **options: object) -> scope:
        # After a graph break, Dynamo can resume only inside its own context managers. So return one that does nothing.
        if cls is scope and is_being_compiled() and _dynamo_has_empty_context():
            return cast(scope, sys.modules["torch._dynamo"].patch_dynamo_config({}))
        return object.__new__(cls)

    def __init__(self, name: str | bytes) -> None:
        if not isinstance(name, (str, bytes)):
            raise TypeError(f'a scope needs a name, as in opscope.scope("forward"), not {type(name).__name__}')
        self._name = name
        # Threads and tasks may share one object, so each key is kept with the frame that entered.
        self._open: list[tuple[int, int]] = []

    def __enter__(self) -> scope:
        if not is_being_compiled():
            name = encode_name(self._name)
            key = library().opscope_task_scope_begin(name, len(name), _current_task())
            self._open.append((id(sys._getframe(1)), key))
        return self

    def __exit__(self, *exception: object) -> None:
        if is_being_compiled() or not self._open:
            return
        frame = id(sys._getframe(1))
        entries = self._open[::-1]
        for entry in entries:
            if entry[0] == frame:
                break
        else:  # Entered on the caller's behalf, as by an ExitStack.
            entry = entries[0]
        self._open.remove(entry)
        library().opscope_scope_end(entry[1])

    def __call__(self, function: _Function) -> _Function:
        """Decorate a function. For a coroutine or a generator, the span lasts until it has finished."""
        import inspect  # Slow to import, and only decorators need it.

        name = self._name

        def call(*args: Any, **kwargs: Any) -> Any:
            with scope(name):
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with scope(name):
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            with scope(name):
                return (yield from function(*args, **kwargs))

        async def stream(*args: Any, **kwargs: Any) -> Any:
            with scope(name):
                source = function(*args, **kwargs)
                resume, value = source.asend, None
                while True:
                    try:
                        item = await resume(value)
                    except StopAsyncIteration:
                        return
                    try:
                        resume, value = source.asend, (yield item)
                    except BaseException as thrown:  # Includes GeneratorExit, so that the source is closed too.
                        resume, value = source.athrow, thrown

        wrapper: Callable[..., Any] = call
        if inspect.iscoroutinefunction(function):
            wrapper = wait
        elif inspect.isgeneratorfunction(function):
            wrapper = generate
        elif inspect.isasyncgenfunction(function):
            wrapper = stream
        if not is_being_compiled():
            label = getattr(function, "__qualname__", type(function).__qualname__)
            wrapper.__code__ = _own_code(wrapper.__code__, label, getattr(function, "__code__", None))
        return cast(_Function, functools.wraps(function)(wrapper))

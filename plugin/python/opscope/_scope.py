"""Named spans around the user's own code. Any thread may use them, with or without a running profiler."""

from __future__ import annotations

import ctypes
import functools
import numbers
import sys
from collections.abc import Callable
from types import CodeType
from typing import Any, TypeVar, cast

from . import _tasks
from ._native import ScopeArgument, encode_name, is_being_compiled, library

_Function = TypeVar("_Function", bound=Callable[..., Any])


_MAX_TEXT_BYTES = 1000


def _argument_of(name: str, value: object) -> ScopeArgument:
    key = encode_name(name)
    if isinstance(value, bool):
        return ScopeArgument(key, ScopeArgument.BOOLEAN, value)
    if isinstance(value, (int, numbers.Integral)):
        if -(2**63) <= int(value) < 2**63:
            return ScopeArgument(key, ScopeArgument.INTEGER, int(value))
    elif isinstance(value, float):
        return ScopeArgument(key, ScopeArgument.REAL, 0, value)
    try:
        text = encode_name(value if isinstance(value, bytes) else str(value))
    except Exception:  # A label must never fail the job.
        text = encode_name(f"<{type(value).__name__}>")
    if len(text) > _MAX_TEXT_BYTES:
        text = text[:_MAX_TEXT_BYTES].decode(errors="ignore").encode() + b"..."
    return ScopeArgument(key, ScopeArgument.TEXT, 0, 0, text, len(text))


def _begin(name: bytes, arguments: dict[str, object]) -> tuple[int, int | None]:
    """Return the new scope's key. In a task that is followed, also return the key of the scope around it."""
    asyncio = sys.modules.get("asyncio")
    loop = asyncio._get_running_loop() if asyncio is not None else None
    task = asyncio.current_task(loop) if asyncio is not None and loop is not None else None
    if task is None and not arguments:
        return library().opscope_task_scope_begin(name, len(name), 0), None
    number = 0 if task is None else (id(task) >> 3) & 0xFFFFFFFF | 1
    outer = _tasks.current_key.get() if task is not None and _tasks.follow(loop) else None
    values = (ScopeArgument * len(arguments))(*map(_argument_of, arguments, arguments.values()))
    key = library().opscope_task_scope_begin_with(
        name, len(name), values, len(values), number, None if outer is None else ctypes.c_uint64(outer)
    )
    if key == 0 or outer is None:
        return key, None
    _tasks.current_key.set(key)
    return key, outer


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
    """A span with this name, around a `with` block or around each call of a decorated function.

    Keyword arguments describe this call, as in `scope("request", id=41)`. A value that is not a number, a boolean or a
    string is stored as its str().
    """

    __slots__ = ("_arguments", "_name", "_open")

    def __new__(cls, /, *arguments: object, **options: object) -> scope:
        # After a graph break, Dynamo can resume only inside its own context managers. So return one that does nothing.
        if cls is scope and is_being_compiled() and _dynamo_has_empty_context():
            return cast(scope, sys.modules["torch._dynamo"].patch_dynamo_config({}))
        return object.__new__(cls)

    def __init__(self, /, name: str | bytes, **arguments: object) -> None:
        if not isinstance(name, (str, bytes)):
            raise TypeError(f'a scope needs a name, as in opscope.scope("forward"), not {type(name).__name__}')
        self._name = name
        self._arguments = arguments
        # Threads and tasks may share one object, so each key is kept with the frame that entered.
        self._open: list[tuple[int, int, int | None]] = []

    def __enter__(self) -> scope:
        if not is_being_compiled():
            self._open.append((id(sys._getframe(1)), *_begin(encode_name(self._name), self._arguments)))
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
        _, key, outer = entry
        library().opscope_scope_end(key)
        if outer is not None and _tasks.current_key.get() == key:
            _tasks.current_key.set(outer)
            library().opscope_work_for(outer)

    def __call__(self, function: _Function) -> _Function:
        """Decorate a function. For a coroutine or a generator, the span lasts until it has finished."""
        import inspect  # Slow to import, and only decorators need it.

        name, arguments = self._name, self._arguments

        def call(*args: Any, **kwargs: Any) -> Any:
            with scope(name, **arguments):
                return function(*args, **kwargs)

        async def wait(*args: Any, **kwargs: Any) -> Any:
            with scope(name, **arguments):
                return await function(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Any:
            with scope(name, **arguments):
                return (yield from function(*args, **kwargs))

        async def stream(*args: Any, **kwargs: Any) -> Any:
            with scope(name, **arguments):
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

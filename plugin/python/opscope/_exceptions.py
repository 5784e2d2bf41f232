"""Reports uncaught exceptions on any thread to the profiler, after the previous excepthook has printed them."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from ._interpreter import set_metadata
from ._native import encode_name, library

_MAX_STACK_SIZE = 4000


def _fit(lines: list[str]) -> str:
    """Join the lines, leaving out those in the middle if a recording's metadata cannot hold them all."""
    if len(lines) > 40:
        lines[20:-20] = []
    while len(encode_name("\n".join(lines))) > _MAX_STACK_SIZE:
        del lines[len(lines) // 2]
    return "\n".join(lines)


def describe(error: BaseException) -> None:
    """Store the exception in the recording as the reason why the run ended."""
    text = "".join(traceback.format_exception_only(error)).strip()
    library().opscope_describe_exception(encode_name(text).replace(b"\0", b"\\0"))
    # The samples cannot show where it was raised, because the stack has unwound by now.
    frames = reversed(list(traceback.walk_tb(error.__traceback__)))
    lines = (f"{frame.f_code.co_filename}:{line or 0}:{frame.f_code.co_name}" for frame, line in frames)
    set_metadata("exception_stack", _fit(list(lines)))


class _Hook:
    def __init__(self, displaced: Callable[..., object]) -> None:
        self.displaced = displaced

    def __call__(self, *arguments: Any) -> None:
        kind = getattr(arguments[0], "exc_type", arguments[0])  # The two hooks take different arguments.
        try:
            self.displaced(*arguments)
        finally:
            if kind is not SystemExit:
                ends_job = kind is arguments[0] and not hasattr(sys, "ps1")
                if ends_job:
                    describe(arguments[1])
                fatal = ends_job and issubclass(kind, Exception)
                library().opscope_note_exception(encode_name(kind.__name__), fatal)


def watch() -> None:
    for module in (sys, threading):
        if not isinstance(module.excepthook, _Hook):
            module.excepthook = _Hook(module.excepthook)  # type: ignore[attr-defined]


def unwatch() -> None:
    for module in (sys, threading):
        if isinstance(module.excepthook, _Hook):
            module.excepthook = module.excepthook.displaced  # type: ignore[attr-defined]

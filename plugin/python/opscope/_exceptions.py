"""Reports uncaught exceptions on any thread to the profiler, after the previous excepthook has printed them."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Callable
from typing import Any

from ._native import encode_name, library


def describe(error: BaseException) -> None:
    """Store the exception in the recording as the reason why the run ended."""
    text = "".join(traceback.format_exception_only(error)).strip()
    library().opscope_describe_exception(encode_name(text).replace(b"\0", b"\\0"))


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

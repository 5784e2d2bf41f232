"""Passes Python's thread names on to the recording. Before Python 3.14 the kernel does not know them."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

from ._native import encode_name, library


def _name(thread: threading.Thread) -> None:
    # A dummy stands for a thread that Python did not start, whose own name is the better one.
    if thread.native_id is not None and type(thread).__name__ != "_DummyThread":
        library().opscope_name_thread(thread.native_id, encode_name(thread.name))


class _NameAtStart:
    """A profile function for new threads that runs once, and then gives way to the one that it displaced."""

    def __init__(self) -> None:
        self.displaced = threading.getprofile()

    def __call__(self, frame: FrameType, event: Any, argument: Any) -> None:
        sys.setprofile(self.displaced)
        _name(threading.current_thread())
        if self.displaced is not None:
            self.displaced(frame, event, argument)


def name_living() -> None:
    for thread in threading.enumerate():
        _name(thread)


def watch() -> None:
    if not isinstance(threading.getprofile(), _NameAtStart):
        threading.setprofile(_NameAtStart())
    name_living()


def unwatch() -> None:
    hook = threading.getprofile()
    if isinstance(hook, _NameAtStart):
        threading.setprofile(hook.displaced)

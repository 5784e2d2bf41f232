"""Passes Python's thread names on to the recording. Before Python 3.14 the kernel does not know them."""

from __future__ import annotations

import sys
import threading
from types import FrameType
from typing import Any

from ._native import encode_name, library


def _name(thread: threading.Thread) -> None:
    # A _DummyThread stands for a thread that Python did not start. The kernel has a better name for that thread.
    if thread.native_id is not None and type(thread).__name__ != "_DummyThread":
        library().opscope_name_thread(thread.native_id, encode_name(thread.name))


class _NameAtStart:
    """A profile function that names each new thread, and then restores the previous profile function."""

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

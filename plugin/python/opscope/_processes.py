"""Carries the profiler into child processes, and finishes a recording however its Python process ends."""

from __future__ import annotations

import atexit
import functools
import importlib
import os

from . import _threads
from ._native import library

_VARIABLE = "OPSCOPE_PARENT"


def _finish() -> None:
    _threads.name_living()
    library().opscope_stop_at_exit()


def _finish_with_worker(_: object = None) -> None:
    """A forked worker of multiprocessing ends with os._exit, which runs its finalizers and no exit handler."""
    importlib.import_module("multiprocessing.util").Finalize(None, _finish, exitpriority=-1000)


@functools.cache
def _register() -> None:
    # The library stops itself at exit too, but Python skips that after an uncaught KeyboardInterrupt.
    atexit.register(_finish)
    os.register_at_fork(after_in_child=library().opscope_after_fork)
    importlib.import_module("multiprocessing.util").register_after_fork(_finish, _finish_with_worker)
    if importlib.import_module("multiprocessing").parent_process() is not None:
        _finish_with_worker()


def watch() -> None:
    _register()
    if value := library().opscope_child_variable():
        os.environb[_VARIABLE.encode()] = value


def unwatch() -> None:
    # With OPSCOPE_OUTPUT, later children record too, and this keeps them off our file.
    if not os.environ.get("OPSCOPE_OUTPUT"):
        os.environ.pop(_VARIABLE, None)

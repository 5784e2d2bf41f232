"""Extends profiling to child processes, reports process groups, and finishes the recording when Python exits."""

from __future__ import annotations

import atexit
import contextlib
import functools
import importlib
import os
import sys
from typing import Any

from . import _settings, _tensors, _threads
from ._native import library

_VARIABLE = "OPSCOPE_PARENT"


def _finish() -> None:
    _settings.check()
    _tensors.note()
    _threads.name_living()
    library().opscope_stop_at_exit()


def _finish_with_worker(_: object = None) -> None:
    """Stop in a finalizer: a forked multiprocessing worker ends with os._exit, so it runs no exit handler."""
    importlib.import_module("multiprocessing.util").Finalize(None, _finish, exitpriority=-1000)


@functools.cache
def _register() -> None:
    # The library stops itself at exit too, but Python skips that after an uncaught KeyboardInterrupt.
    atexit.register(_finish)
    os.register_at_fork(after_in_child=library().opscope_after_fork)
    importlib.import_module("multiprocessing.util").register_after_fork(_finish, _finish_with_worker)
    if importlib.import_module("multiprocessing").parent_process() is not None:
        _finish_with_worker()


def _tell_children() -> None:
    if value := library().opscope_child_variable():
        os.environb[_VARIABLE.encode()] = value


def _join(group: Any) -> None:
    with contextlib.suppress(Exception):  # There is no group, or it is of an unusual kind. The job must go on.
        library().opscope_set_rank(group.rank(), group.size())
        _tell_children()  # The job may have set its rank variables by now, and its workers must not count as ranks.


def _watch_process_group() -> None:
    """Wrap _update_default_pg. torch has no hook for a new default group, but always calls this function for one."""
    c10d: Any = sys.modules.get("torch.distributed.distributed_c10d")
    update = getattr(c10d, "_update_default_pg", None)
    if update is None:
        return

    @functools.wraps(update)
    def update_and_join(pg: Any) -> None:
        update(pg)
        _join(pg)

    if not hasattr(update, "opscope"):
        vars(update_and_join)["opscope"] = True
        c10d._update_default_pg = update_and_join
    _join(c10d.group.WORLD)


def watch() -> None:
    _register()
    _tell_children()
    _watch_process_group()


def unwatch() -> None:
    # With OPSCOPE_OUTPUT set, later children record too. They need the variable, or they would replace our recording.
    if not os.environ.get("OPSCOPE_OUTPUT"):
        os.environ.pop(_VARIABLE, None)

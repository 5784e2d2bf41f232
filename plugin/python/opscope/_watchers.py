"""Installs the hooks into Python that the running profiler needs, and removes them afterwards."""

from __future__ import annotations

import os
import threading

from . import (
    _compilation,
    _compiler_notes,
    _context,
    _cupti_loan,
    _endings,
    _exceptions,
    _garbage,
    _optimizers,
    _processes,
    _sampler,
    _settings,
    _tasks,
    _tensors,
    _threads,
)
from ._interpreter import records
from ._native import library

# Each module has a watch() and an unwatch().
_ALL = (
    _threads,
    _tasks,
    _optimizers,
    _exceptions,
    _endings,
    _processes,
    _context,
    _sampler,
    _settings,
    _garbage,
    _compilation,
    _compiler_notes,
    _tensors,
    _cupti_loan,
)
# A run that exists only for a torch.profiler profile needs no more than these.
_FOR_A_PROFILE = (_threads, _context, _sampler, _compilation, _cupti_loan)
_watching = threading.RLock()


def update(run_has_changed: bool = False) -> None:
    """A new run may have other options, so its hooks are installed afresh."""
    with _watching:
        wanted = () if not library().opscope_is_running() else _FOR_A_PROFILE if records("privately") else _ALL
        for watcher in _ALL:
            if run_has_changed or watcher not in wanted:
                watcher.unwatch()
            if watcher in wanted:
                watcher.watch()


def _renew_lock() -> None:
    global _watching
    _watching = threading.RLock()  # In a forked child, the thread that held it is gone.


os.register_at_fork(after_in_child=_renew_lock)

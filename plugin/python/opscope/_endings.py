"""Tells the profiler how this process and its workers end, in the cases where no exit handler runs.

opscope installs no handler for SIGTERM or similar signals. It wraps the functions that reveal an ending instead: a
server raises the signal again after a graceful shutdown, a forked child calls os._exit, and a pool polls its workers'
exit codes.
"""

from __future__ import annotations

import functools
import importlib
import os
import pkgutil
from collections.abc import Callable
from types import ModuleType
from typing import Any

from ._native import library
from ._patches import Patches


def _wait_status(exit_code: int) -> int:
    """Convert a multiprocessing exit code, which is negative for a signal, to a wait() status."""
    return -exit_code if exit_code < 0 else (exit_code & 0xFF) << 8


class _TellFirst:
    """Wraps a built-in function, and calls `tell` before it.

    This is a class because a `def` would become a method when a class stores it, and a built-in function does not.
    """

    def __init__(self, tell: Callable[..., object], original: Any) -> None:
        functools.update_wrapper(self, original)
        self._tell = tell
        self._original = original

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        if all(isinstance(argument, int) for argument in arguments):  # Otherwise the original raises the error.
            self._tell(*arguments)
        return self._original(*arguments, **keywords)

    def __reduce__(self) -> tuple[Any, ...]:
        return pkgutil.resolve_name, (f"{self._original.__module__}:{self._original.__name__}",)


def _before_raise(number: int = 0, *_: int) -> None:
    library().opscope_note_own_signal(number)


def _before_kill(pid: int = 0, number: int = 0, *_: int) -> None:
    if pid == os.getpid():
        _before_raise(number)


def _before_exit(*status: int) -> None:
    if len(status) == 1:
        library().opscope_note_exit(status[0])


def _patch_os(module: ModuleType) -> None:
    _patches.replace(module, "kill", functools.partial(_TellFirst, _before_kill))
    _patches.replace(module, "_exit", functools.partial(_TellFirst, _before_exit))


def _patch_signal(module: ModuleType) -> None:
    _patches.replace(module, "raise_signal", functools.partial(_TellFirst, _before_raise))


def _reporting_poll(poll: Any) -> Any:
    @functools.wraps(poll)
    def poll_and_report(self: Any, *arguments: Any, **keywords: Any) -> Any:
        was_running = self.returncode is None
        exit_code = poll(self, *arguments, **keywords)
        if was_running and exit_code is not None:
            library().opscope_note_child_ending(self.pid, _wait_status(exit_code))
        return exit_code

    return poll_and_report


def _patch_fork_server(module: ModuleType) -> None:
    _patches.replace(module.Popen, "poll", _reporting_poll)


@functools.cache
def _watch_workers() -> None:
    """Report each worker's exit code. The patch is never undone, because workers may outlive the profile.

    Spawned workers are reaped by popen_fork's code too.
    """
    popen = importlib.import_module("multiprocessing.popen_fork").Popen
    popen.poll = _reporting_poll(popen.poll)


_patches = Patches({"os": _patch_os, "signal": _patch_signal, "multiprocessing.popen_forkserver": _patch_fork_server})


def watch() -> None:
    _patches.apply()
    _watch_workers()


def unwatch() -> None:
    _patches.undo()

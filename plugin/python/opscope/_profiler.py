"""Starts, stops and controls the process's one profiler. Any thread may call these functions, at any time."""

from __future__ import annotations

import ctypes
import importlib
import os
from typing import Any

from . import _exceptions, _replacement, _settings, _tensors, _threads, _watchers
from ._native import Error, Path, c_settings, c_string, call, check, is_being_compiled, library
from ._trace import Explanation, Summary, Trace


def _import_torch() -> None:
    try:
        importlib.import_module("torch")
    except ImportError as error:
        raise Error(f"recording needs torch 2.8 or later ({error}); run `pip install torch`") from error


def _stop(index: int | None) -> str | None:
    _settings.check()
    _tensors.note()
    _threads.name_living()
    check(library().opscope_stop() if index is None else library().opscope_stop_run(index))
    path = os.fsdecode(library().opscope_run_path())
    _watchers.update(run_has_changed=bool(path))
    return path or None


def start(output: Path | None = None, **options: object) -> str:
    """Start recording, and return the recording's path. docs/reference.md lists the options."""
    settings = c_settings(options)
    _import_torch()
    check(library().opscope_start(None if output is None else c_string(output), settings))
    _watchers.update(run_has_changed=True)
    _replacement.install_if_asked_for()
    return os.fsdecode(library().opscope_run_path())


def start_from_environment() -> None:
    library().opscope_start_from_environment()
    _watchers.update()
    _replacement.install_if_asked_for()


def enable() -> None:
    """Resume recording."""
    check(library().opscope_enable())


def disable() -> None:
    """Pause recording. Spans that are still open end here, and are marked as cut."""
    check(library().opscope_disable())


def is_enabled() -> bool:
    return bool(library().opscope_is_enabled())


def step() -> None:
    """End a step and start the next. Once this is called, optimizer steps no longer count."""
    if not is_being_compiled():
        _tensors.note_in_step()
        check(library().opscope_step())
        _settings.count_step()


def snapshot(path: Path | None = None) -> str:
    """Write a snapshot of the run so far, and return its path. The other threads keep running."""
    _threads.name_living()
    written = ctypes.c_char_p()
    check(library().opscope_snapshot(None if path is None else c_string(path), ctypes.byref(written)))
    return os.fsdecode(written.value or b"")


def stop() -> str | None:
    """Finish the recording and return its path, or None if no profiler was running."""
    return _stop(None)


def doctor(*, all_hooks: bool = False) -> str:
    """Check that this process could record, and return a description of its set-up.

    With `all_hooks`, also build the hooks that other options, devices and distributed jobs need.
    """
    _import_torch()
    return call(library().opscope_build_hooks if all_hooks else library().opscope_doctor).text


class Profile:
    """Records a `with` block. After the block, its methods read the recording."""

    def __init__(self, output: Path | None = None, **options: object) -> None:
        self._output = output
        self._options = options
        self._index = 0
        self.path: str | None = None

    def __enter__(self) -> Profile:
        self.path = start(self._output, **self._options)
        self._index = library().opscope_run_index()
        return self

    def __exit__(self, kind: object = None, error: object = None, traceback: object = None) -> None:
        if isinstance(error, Exception | KeyboardInterrupt) and library().opscope_run_index() == self._index:
            _exceptions.describe(error)
        _stop(self._index)

    def _trace(self) -> Trace:
        if self.path is None:
            raise Error("this profile has recorded nothing yet; enter it with a `with` statement first")
        return Trace(self.path)

    def summary(self, **options: Any) -> Summary:
        """See `Trace.summary`."""
        return self._trace().summary(**options)

    def explain(self, **part: str | int | None) -> Explanation:
        """See `Trace.explain`."""
        return self._trace().explain(**part)

    def export(self, output: Path, format: str | None = None, **part: str | int | None) -> None:
        """See `Trace.export`."""
        self._trace().export(output, format, **part)

    def info(self) -> dict[str, Any]:
        return self._trace().info()


def profile(output: Path | None = None, **options: object) -> Profile:
    """A context manager that records its block. It takes the arguments of `start`."""
    return Profile(output, **options)

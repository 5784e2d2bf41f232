"""The switch of the process's one profiler. Any thread may call these, at any time."""

from __future__ import annotations

import atexit
import importlib
import os
from typing import Any

from . import _threads
from ._native import Error, Path, c_list, c_string, call, check, library
from ._trace import Summary, Trace


def _import_torch() -> None:
    try:
        importlib.import_module("torch")
    except ImportError as error:
        raise Error(f"recording needs torch 2.8 or later ({error}); run `pip install torch`") from error


def _after_start() -> None:
    _threads.watch()
    # The library stops itself at exit too, but Python skips that after an uncaught KeyboardInterrupt.
    atexit.unregister(stop)
    atexit.register(stop)


def _stop(index: int | None) -> str | None:
    _threads.name_living()
    check(library().opscope_stop() if index is None else library().opscope_stop_run(index))
    path = os.fsdecode(library().opscope_run_path())
    if not library().opscope_is_running():
        _threads.unwatch()
    return path or None


def start(output: Path | None = None, **options: object) -> str:
    """Start recording, and return the recording's path. docs/reference.md lists the options."""
    settings = c_list([f"{name}={value}" for name, value in options.items() if value is not None])
    _import_torch()
    check(library().opscope_start(None if output is None else c_string(output), settings))
    _after_start()
    return os.fsdecode(library().opscope_run_path())


def start_from_environment() -> None:
    library().opscope_start_from_environment()
    if library().opscope_is_running():
        _after_start()


def enable() -> None:
    """Resume recording."""
    check(library().opscope_enable())


def disable() -> None:
    """Pause recording. Open spans are closed, and marked as cut."""
    check(library().opscope_disable())


def is_enabled() -> bool:
    return bool(library().opscope_is_enabled())


def stop() -> str | None:
    """Finish the recording and return its path, or None if no profiler was running."""
    return _stop(None)


def doctor() -> str:
    """Check that this process could record, and describe its set-up."""
    _import_torch()
    return call(library().opscope_doctor).text


class Profile:
    """Records for the length of a `with` block, and then reads the result."""

    def __init__(self, output: Path | None = None, **options: object) -> None:
        self._output = output
        self._options = options
        self._index = 0
        self.path: str | None = None

    def __enter__(self) -> Profile:
        self.path = start(self._output, **self._options)
        self._index = library().opscope_run_index()
        return self

    def __exit__(self, *exception: object) -> None:
        _stop(self._index)

    def _trace(self) -> Trace:
        if self.path is None:
            raise Error("this profile has recorded nothing yet; enter it with a `with` statement first")
        return Trace(self.path)

    def summary(self, *, by: str = "op", sort: str = "self", top: int | None = None) -> Summary:
        return self._trace().summary(by=by, sort=sort, top=top)

    def export(self, output: Path, format: str | None = None) -> None:
        self._trace().export(output, format)

    def info(self) -> dict[str, Any]:
        return self._trace().info()


def profile(output: Path | None = None, **options: object) -> Profile:
    """A context manager that records its block. It takes the arguments of `start`."""
    return Profile(output, **options)

"""Records one cycle of a profile: as a window of the running recording, or else as a recording of its own."""

from __future__ import annotations

import contextlib
import ctypes
import json
import os
import pathlib
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from .. import _threads, _watchers
from .._native import Error, Result, c_list, c_settings, c_string, call, check, library

_Numbers = ctypes.c_uint64 * 4  # As in plugin/session/profile_window.hpp.


class ProfileError(Error, RuntimeError):
    """torch.profiler raises RuntimeError, which a job may catch."""


@dataclass
class Cycle:
    """A finished cycle. Its recording takes a few bytes for each operator, so it is kept in memory."""

    recording: bytes
    settings: list[str]

    @contextlib.contextmanager
    def _opened(self, switches: Mapping[str, bool]) -> Iterator[tuple[bytes, Any]]:
        with tempfile.NamedTemporaryFile(suffix=".opscope") as file:
            file.write(self.recording)
            file.flush()
            settings = [*self.settings, *(f"{name}={on:d}" for name, on in switches.items())]
            try:
                yield c_string(file.name), c_list(settings)
            except Error as error:
                raise ProfileError(error) from None

    def read(self, switches: Mapping[str, bool], each_event: bool) -> Any:
        with self._opened(switches) as opened:
            return json.loads(_with_warnings(call(library().opscope_profile_read, *opened, each_event)).json)

    def export(self, switches: Mapping[str, bool], members: bytes, with_samples: bool, path: str) -> None:
        with self._opened(switches) as opened:
            _with_warnings(call(library().opscope_profile_export, *opened, members, with_samples, c_string(path)))


def _with_warnings(result: Result) -> Result:
    for line in result.warnings.splitlines():
        warnings.warn(f"opscope: {line}", RuntimeWarning, stacklevel=2)
    return result


def _close(numbers: Any, folder: str, path: str, pid: int) -> bytes | Exception:
    """Return the recording that holds the window, or what went wrong."""
    if os.getpid() != pid:
        return Error("it was started before this process was forked")
    try:
        copy, is_written = os.path.join(folder, "window.opscope"), ctypes.c_int()
        _threads.name_living()
        check(library().opscope_profile_close(numbers, c_string(copy), ctypes.byref(is_written)))
        return pathlib.Path(copy if is_written else path).read_bytes()
    except (Error, OSError) as error:
        return error
    finally:
        _watchers.update()
        shutil.rmtree(folder, ignore_errors=True)


class Window:
    """A cycle that is being recorded. Creating one raises Error or OSError if opscope cannot record it."""

    def __init__(self, options: Mapping[str, object], tid: int) -> None:
        folder = tempfile.mkdtemp(prefix="opscope-")
        numbers = _Numbers()
        try:
            settings = c_settings({**options, "output": os.path.join(folder, "profile.opscope")})
            path = call(library().opscope_profile_open, settings, numbers).text
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        # This also ends a window whose profile is dropped, or is still running at exit.
        self._close = weakref.finalize(self, _close, numbers, folder, path, os.getpid())
        _watchers.update()
        self._settings = [f"recording={numbers[0]}", f"dropped={numbers[2]}", f"tid={tid}"]
        self._paused_since: dict[str, int] = {}
        self._begin = library().opscope_profile_ticks()

    def toggle(self, activity: str, enable: bool) -> None:
        """Leave out, or take in again, what happens from now on. `activity` is "host" or "device"."""
        now = library().opscope_profile_ticks()
        if not enable:
            self._paused_since.setdefault(activity, now)
        elif activity in self._paused_since:
            self._settings.append(f"{activity}_pause={self._paused_since.pop(activity)}-{now}")

    def finish(self) -> Cycle | None:
        """Return None, with a warning, if the cycle could not be kept."""
        self._settings.append(f"window={self._begin}-{library().opscope_profile_ticks()}")
        for activity in list(self._paused_since):
            self.toggle(activity, True)
        recording = self._close()
        if isinstance(recording, bytes):
            return Cycle(recording, self._settings)
        warnings.warn(f"opscope: this cycle of the profile is lost: {recording}", RuntimeWarning, stacklevel=2)
        return None

"""The C functions that work on Python's own objects, and the check that they understand this interpreter."""

from __future__ import annotations

import ctypes
import functools
import sys
import sysconfig
import types
from ctypes import c_char_p, c_int, c_size_t, c_uint64, py_object
from typing import Any

from ._native import Error, check, encode_name, library

_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "has_api": (c_int,),
    "adopt_layout": (c_int, c_int, c_char_p, c_size_t),
    "adopt_interpreter": (c_int, c_uint64),
    "set_metadata": (None, c_char_p, c_char_p),
    "warn": (None, c_char_p),
    "note_refusal": (None, c_char_p),
    "watch_stacks": (c_int, py_object),
    "hold_stack": (None,),
    "release_stack": (None,),
    "watch_modules": (c_int, py_object, py_object),
    "unwatch_modules": (None,),
    "follow_greenlets": (None,),
    "keep_in_module": (py_object, py_object),
    "collection_callback": (py_object,),
    "operator": (py_object, py_object, py_object),
}


@functools.cache
def native() -> types.SimpleNamespace:
    """Return the library's opscope_python_* functions. They hold the GIL while they run."""
    functions = {
        name: ctypes.PYFUNCTYPE(*signature)((f"opscope_python_{name}", library()))
        for name, signature in _SIGNATURES.items()
    }
    return types.SimpleNamespace(**functions)


def records(option: str) -> bool:
    """Whether the running profiler has "stacks", "modules", "memory", "system" or "stack_rate" on.

    "privately" asks whether it runs only for a torch.profiler profile.
    """
    return bool(library().opscope_python_records(option.encode()))


def set_metadata(key: str, value: str) -> None:
    native().set_metadata(encode_name(key), encode_name(value).replace(b"\0", b"\\0"))


def _describe_caller(first_argument: object) -> tuple[bytes, int]:
    parts = []
    frame: types.FrameType | None = sys._getframe(1)
    while frame is not None:
        code = frame.f_code
        parts += [code.co_filename, f":{frame.f_lineno or 0}:", code.co_name, "\n"]
        frame = frame.f_back
    text = b"".join(map(encode_name, [*parts, type(first_argument).__name__]))
    return text, len(text)


def _compare_frames(minor_version: int) -> int:
    # Keep both calls on one line, so that Python and the library see the same line number for this frame.
    return int(native().adopt_layout(minor_version, *_describe_caller(minor_version)))


def adopt_layout(minor_version: int = sys.version_info.minor) -> None:
    """Have the library read the current Python stack, and raise Error unless it finds the same frames as Python."""
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise Error("it is a free-threaded build")
    # Go through a generator and a call from C, because each adds its own kind of frame to the stack under test.
    check(next(status for status in map(_compare_frames, [minor_version])))

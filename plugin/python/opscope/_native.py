"""The C interface of libopscope.so, loaded on first use. Any thread may call it."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
import warnings
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint32, c_uint64
from typing import Any, NamedTuple

PACKAGE = os.path.dirname(os.path.abspath(__file__))
_BAD_USAGE = 2

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]


class Error(Exception):
    """An opscope call failed. The message says what happened, and what to do about it."""

    __module__ = "opscope"


class _Result(ctypes.Structure):
    _fields_ = (("text", c_char_p), ("json", c_char_p), ("warnings", c_char_p))


class ScopeArgument(ctypes.Structure):
    INTEGER, REAL, BOOLEAN, TEXT = range(4)
    _fields_ = (
        ("key", c_char_p),
        ("type", c_int),
        ("integer", c_int64),
        ("real", c_double),
        ("text", c_char_p),
        ("text_size", c_size_t),
    )


class Result(NamedTuple):
    text: str
    json: str
    warnings: str


_LIST = POINTER(c_char_p)
_OUT = POINTER(POINTER(_Result))
_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "opscope_last_error": (c_char_p,),
    "opscope_version": (c_char_p,),
    "opscope_start": (c_int, c_char_p, _LIST),
    "opscope_run_path": (c_char_p,),
    "opscope_run_index": (c_uint64,),
    "opscope_stop_run": (c_int, c_uint64),
    "opscope_name_thread": (c_int, c_uint32, c_char_p),
    "opscope_start_from_environment": (None,),
    "opscope_snapshot": (c_int, c_char_p, POINTER(c_char_p)),
    "opscope_child_variable": (c_char_p,),
    "opscope_after_fork": (None,),
    "opscope_note_exception": (None, c_char_p, c_int),
    "opscope_describe_exception": (None, c_char_p),
    "opscope_note_child_ending": (None, c_int, c_int),
    "opscope_stop_at_exit": (None,),
    "opscope_check": (c_int, _LIST),
    "opscope_info": (c_int, _LIST, _OUT),
    "opscope_summary": (c_int, _LIST, _LIST, c_char_p, c_char_p, c_size_t, _OUT),
    "opscope_explain": (c_int, _LIST, _LIST, _OUT),
    "opscope_whatif": (c_int, _LIST, _LIST, _LIST, _LIST, _OUT),
    "opscope_diff": (c_int, _LIST, _LIST, _LIST, c_char_p, _OUT),
    "opscope_diff_runs": (c_int, _LIST, _LIST, _LIST, c_char_p, c_size_t, _OUT),
    "opscope_export": (c_int, _LIST, _LIST, c_char_p, c_char_p, _OUT),
    "opscope_doctor": (c_int, _OUT),
    "opscope_build_hooks": (c_int, _OUT),
    "opscope_python_running_path": (c_char_p,),
    "opscope_python_check_options": (c_int, _LIST),
    "opscope_stream_spans": (c_int, _LIST, _LIST, c_int, POINTER(ctypes.c_void_p), _OUT),
    "opscope_format_for": (c_int, c_char_p, c_char_p, _OUT),
    "opscope_profile_open": (c_int, _LIST, POINTER(c_uint64), _OUT),
    "opscope_profile_close": (c_int, POINTER(c_uint64), c_char_p, POINTER(c_int)),
    "opscope_profile_read": (c_int, c_char_p, _LIST, c_int, _OUT),
    "opscope_profile_export": (c_int, c_char_p, _LIST, c_char_p, c_int, c_char_p, _OUT),
    "opscope_profile_is_replaced": (c_int, POINTER(c_int)),
    "opscope_free": (None, POINTER(_Result)),
}
# These return at once, so they keep the GIL: giving it up could cost the caller a whole switch interval.
_QUICK_SIGNATURES: dict[str, tuple[Any, ...]] = {
    "opscope_task_scope_begin": (c_uint64, c_char_p, c_size_t, c_uint32),
    "opscope_task_scope_begin_with": (
        c_uint64,
        c_char_p,
        c_size_t,
        POINTER(ScopeArgument),
        c_size_t,
        c_uint32,
        POINTER(c_uint64),
    ),
    "opscope_work_for": (None, c_uint64),
    "opscope_scope_end": (None, c_uint64),
    "opscope_profile_ticks": (c_uint64,),
    "opscope_is_enabled": (c_int,),
    "opscope_step": (c_int,),
    "opscope_optimizer_step": (None,),
    # The process is about to end, and a thread that took the GIL now might never give it back.
    "opscope_note_own_signal": (None, c_int),
    "opscope_note_exit": (None, c_int),
}


@functools.cache
def library() -> ctypes.CDLL:
    try:
        # Prefer a copy that is already loaded, as by LD_PRELOAD. Otherwise the process would have two profilers.
        loaded = ctypes.CDLL("libopscope.so", mode=os.RTLD_NOLOAD)
    except OSError:
        try:
            loaded = ctypes.CDLL(os.path.join(PACKAGE, "lib", "libopscope.so"))
        except OSError as error:
            raise Error(f"{error}; reinstall opscope on this machine") from None
    for prototype, signatures in ((ctypes.CFUNCTYPE, _SIGNATURES), (ctypes.PYFUNCTYPE, _QUICK_SIGNATURES)):
        for name, signature in signatures.items():
            setattr(loaded, name, prototype(*signature)((name, loaded)))
    return loaded


def check(status: int) -> None:
    if status != 0:
        message = library().opscope_last_error().decode(errors="backslashreplace")
        raise ValueError(message) if status == _BAD_USAGE else Error(message)


def encode_name(name: str | bytes) -> bytes:
    """Encode a name as UTF-8. A string that was decoded with surrogateescape gets its original bytes back."""
    if isinstance(name, bytes):
        return name
    try:
        return str(name).encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return name.encode(errors="surrogatepass")


def c_string(text: Path) -> bytes:
    encoded = os.fsencode(text)
    if b"\0" in encoded:
        raise ValueError(f"{text!r} contains a zero byte; remove it")
    return encoded


def c_list(texts: Sequence[Path]) -> ctypes.Array[c_char_p]:
    return (c_char_p * (len(texts) + 1))(*map(c_string, texts), None)


def _text_of(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, list | tuple | range) else str(value)


def c_settings(values: Mapping[str, object]) -> ctypes.Array[c_char_p]:
    """Return "name=value" strings for the C interface. A value of None is left out, and so keeps its default."""
    return c_list([f"{name}={_text_of(value)}" for name, value in values.items() if value is not None])


def c_part(part: Mapping[str, object]) -> ctypes.Array[c_char_p]:
    """Like c_settings, for the selection of a part. `from` is a Python keyword, so callers write `from_`."""
    return c_settings({name.rstrip("_"): value for name, value in part.items()})


def warn_of(lines: str) -> None:
    """Warn once per line. Call this from a public method's helper, so that the warning names the user's line."""
    for line in lines.splitlines():
        warnings.warn(line, RuntimeWarning, stacklevel=4)


def is_being_compiled() -> bool:
    """Whether torch.compile is tracing the caller, where a call into the library would break its graph."""
    compiler = sys.modules.get("torch.compiler")
    return compiler is not None and compiler.is_dynamo_compiling()


def call(function: Any, *arguments: object) -> Result:
    """Call a function whose last parameter receives a result."""
    result = POINTER(_Result)()
    check(function(*arguments, ctypes.byref(result)))
    try:
        return Result(*(getattr(result.contents, field).decode() for field in Result._fields))
    finally:
        library().opscope_free(result)

"""Converts the Arrow stream of spans to a pandas DataFrame. It reads the stream itself, so that it needs no pyarrow."""

from __future__ import annotations

import ctypes
import importlib
import itertools
from ctypes import POINTER, byref, c_char_p, c_int, c_int64, c_void_p
from typing import Any

from ._arrow import Spans
from ._native import Error, warn_of


# These three are laid out as in exporters/formats/arrow.hpp.
class _Schema(ctypes.Structure):
    pass


class _Array(ctypes.Structure):
    pass


def _relatives(kind: Any) -> list[tuple[str, Any]]:
    release = ctypes.CFUNCTYPE(None, c_void_p)
    return [
        ("children", POINTER(POINTER(kind))),
        ("dictionary", POINTER(kind)),
        ("release", release),
        ("own", c_void_p),
    ]


_Schema._fields_ = [
    *((name, c_char_p) for name in ("format", "name", "metadata")),
    *((name, c_int64) for name in ("flags", "n_children")),
    *_relatives(_Schema),
]
_Array._fields_ = [
    *((name, c_int64) for name in ("length", "null_count", "offset", "n_buffers", "n_children")),
    ("buffers", POINTER(c_void_p)),
    *_relatives(_Array),
]


class _Stream(ctypes.Structure):
    _fields_ = (
        ("get_schema", ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_next", ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)),
        ("get_last_error", ctypes.CFUNCTYPE(c_char_p, c_void_p)),
    )


class _Column:
    def __init__(self, field: _Schema) -> None:
        self.name: str = field.name.decode()
        self._format: bytes = field.format
        self._may_miss = bool(field.flags)
        self._numpy = importlib.import_module("numpy")
        self._parts = [self._numpy.empty(0, {b"i": "int32", b"b": bool}.get(self._format, "int64"))]
        self._missing = [self._numpy.empty(0, bool)]
        self._codes: dict[str, int] = {}

    def _cells(self, address: int, count: int, kind: str) -> Any:
        cells = self._numpy.empty(count, kind)
        ctypes.memmove(cells.ctypes.data, address, cells.nbytes)
        return cells

    def _bits(self, address: int, count: int) -> Any:
        packed = self._cells(address, (count + 7) // 8, "uint8")
        return self._numpy.unpackbits(packed, count=count, bitorder="little").view(bool)

    def _codes_of(self, array: _Array) -> Any:
        """Each batch has a dictionary of its own. Return the codes in one dictionary for all, with -1 for no text."""
        texts = array.dictionary.contents
        offsets = self._cells(texts.buffers[1], texts.length + 1, "int32").tolist()
        joined = ctypes.string_at(texts.buffers[2], offsets[-1])
        codes = [self._codes.setdefault(joined[a:b].decode(), len(self._codes)) for a, b in itertools.pairwise(offsets)]
        own = self._cells(array.buffers[1], array.length, "int32")
        own[~self._bits(array.buffers[0], array.length)] = -1
        return self._numpy.array([*codes, -1], "int32")[own]

    def add(self, array: _Array) -> None:
        if self._format == b"i":
            self._parts.append(self._codes_of(array))
        elif self._format == b"b":
            self._parts.append(self._bits(array.buffers[1], array.length))
        else:
            self._parts.append(self._cells(array.buffers[1], array.length, "int64"))
            if self._may_miss:
                self._missing.append(~self._bits(array.buffers[0], array.length))

    def take(self, pandas: Any) -> Any:
        cells, self._parts = self._numpy.concatenate(self._parts), []
        if self._format == b"i":
            return pandas.Categorical.from_codes(cells, list(self._codes))
        if self._format.startswith(b"ts"):
            return pandas.Series(cells.view("datetime64[us]")).dt.tz_localize("UTC")
        return pandas.arrays.IntegerArray(cells, self._numpy.concatenate(self._missing)) if self._may_miss else cells


def _read_columns(stream: _Stream) -> list[_Column]:
    def fill(method: Any, result: Any) -> Any:
        if method(byref(stream), byref(result)) != 0:
            raise Error(stream.get_last_error(byref(stream)).decode())
        return result

    schema = fill(stream.get_schema, _Schema())
    columns = [_Column(schema.children[at].contents) for at in range(schema.n_children)]
    schema.release(byref(schema))
    while (batch := fill(stream.get_next, _Array())).release:
        try:
            for at, column in enumerate(columns):
                column.add(batch.children[at].contents)
        finally:
            batch.release(byref(batch))
    return columns


def to_frame(inputs: list[bytes], part: dict[str, str | int | None]) -> object:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError as error:
        raise Error(f"to_pandas() needs pandas ({error}); run `pip install pandas`") from None
    _capsule, address, warnings = Spans(inputs, part, dictionaries=True).open()
    warn_of(warnings)
    columns = _read_columns(_Stream.from_address(address))
    return pandas.DataFrame({column.name: column.take(pandas) for column in columns}, copy=False)

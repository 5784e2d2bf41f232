"""Converts a trace to a pandas DataFrame."""

from __future__ import annotations

import ctypes
import importlib
import json
from typing import Any

from ._native import Error, c_list, c_part, check, library, warn_of

_MISSING = -(2**63)


class _Table(ctypes.Structure):
    _fields_ = (("warnings", ctypes.c_char_p), ("columns_json", ctypes.c_char_p), ("rows", ctypes.c_size_t))


def _copy_column(pandas: Any, column: dict[str, Any], rows: int) -> Any:
    numpy = importlib.import_module("numpy")
    kind = column["kind"]
    cells = numpy.empty(rows, "int32" if kind in ("flag", "text") else "int64")
    ctypes.memmove(cells.ctypes.data, column["address"], cells.nbytes)
    if kind == "text":
        return pandas.Categorical.from_codes(cells, column["texts"])
    if kind == "optional integer":
        return pandas.arrays.IntegerArray(cells, cells == _MISSING)
    return cells.astype(bool) if kind == "flag" else cells


def to_frame(inputs: list[bytes], part: dict[str, str | int | None]) -> object:
    try:
        pandas = importlib.import_module("pandas")
    except ImportError as error:
        raise Error(f"to_pandas() needs pandas ({error}); run `pip install pandas`") from None
    table = ctypes.POINTER(_Table)()
    check(library().opscope_read_span_table(c_list(inputs), c_part(part), ctypes.byref(table)))
    try:
        warn_of(table.contents.warnings.decode())
        columns = json.loads(table.contents.columns_json)["columns"]
        copies = {column["name"]: _copy_column(pandas, column, table.contents.rows) for column in columns}
    finally:
        library().opscope_free_span_table(table)
    return pandas.DataFrame(copies, copy=False)

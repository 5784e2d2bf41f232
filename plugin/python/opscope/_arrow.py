"""The span table as an Arrow stream. docs/tables.md describes its columns."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping

from ._native import c_list, c_part, call, library, warn_of

CAPSULE_NAME = b"arrow_array_stream"  # A capsule keeps a pointer to its name.
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class Spans:
    """Each call of `__arrow_c_stream__` reads the trace again."""

    def __init__(self, inputs: list[bytes], part: Mapping[str, object], dictionaries: bool = False) -> None:
        self._arguments = (c_list(inputs), c_part(part), dictionaries)

    def open(self) -> tuple[object, int, str]:
        """Return a capsule that owns a new stream, the stream's address, and the warnings."""
        stream = ctypes.c_void_p()
        result = call(library().opscope_stream_spans, *self._arguments, ctypes.byref(stream))
        capsule = _new_capsule(stream, CAPSULE_NAME, ctypes.cast(library().opscope_free_stream, ctypes.c_void_p))
        return capsule, stream.value or 0, result.warnings

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """As the protocol allows, the stream has its own schema whatever is requested."""
        capsule, _, warnings = self.open()
        warn_of(warnings)
        return capsule

"""Writes the span table as Parquet, one batch at a time. The `opscope` command calls main() for such an export."""

from __future__ import annotations

import contextlib
import importlib
import os
import signal
import sys
import types
import uuid
from collections.abc import Iterator, Mapping
from typing import IO, Any

from ._arrow import Spans
from ._native import Error

# These grow from row to row, so their differences are small. Every other column repeats a few values.
_GROWING = ("id", "parent", "launcher", "begin_ns", "end_ns", "time", "wall_ns", "sequence_number", "correlation")


def _import_pyarrow() -> Any:
    try:
        importlib.import_module("pyarrow.parquet")
    except ImportError as error:
        raise Error(f"a Parquet export needs pyarrow ({error}); run `pip install pyarrow`") from None
    return importlib.import_module("pyarrow")


@contextlib.contextmanager
def _whole_or_not_at_all(path: str) -> Iterator[IO[bytes]]:
    if path == "-":
        yield sys.stdout.buffer
        return
    if os.path.exists(path) and not os.path.isfile(path):
        with open(path, "wb") as device:
            yield device
        return
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".opscope-{uuid.uuid4().hex}.tmp")
    try:
        with open(partial, "xb") as file:
            yield file
        os.replace(partial, target)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(partial)


def write(inputs: list[bytes], part: Mapping[str, object], path: str) -> str:
    """Return the warnings."""
    pyarrow = _import_pyarrow()
    if os.path.exists(path) and any(os.path.samefile(path, each) for each in inputs):
        raise Error(f"{path}: is an input, which an export will not replace; choose another output")
    capsule, _, warnings = Spans(inputs, part, dictionaries=True).open()
    try:
        batches = pyarrow.RecordBatchReader.from_stream(
            types.SimpleNamespace(__arrow_c_stream__=lambda _=None: capsule)
        )
        options = {
            "compression": "zstd",
            "use_dictionary": [name for name in batches.schema.names if name not in _GROWING],
            "column_encoding": dict.fromkeys(_GROWING, "DELTA_BINARY_PACKED"),
            "store_schema": False,  # Readers then get plain strings, and not a dictionary for each batch.
        }
        with _whole_or_not_at_all(path) as file, pyarrow.parquet.ParquetWriter(file, batches.schema, **options) as out:
            for batch in batches:
                out.write_batch(batch)
            if warnings:
                out.add_key_value_metadata({"opscope.warnings": warnings})
    except OSError as error:
        raise Error(f"{path}: cannot write it: {error.strerror or error}") from None
    return warnings


def main(output: str, *arguments: str) -> None:
    """The arguments are the part's settings, as in steps=10-12, then "--", then the inputs."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # So that the partial file is removed.
    middle = arguments.index("--")
    part = dict(setting.split("=", 1) for setting in arguments[:middle])
    try:
        warnings = write([os.fsencode(path) for path in arguments[middle + 1 :]], part, output)
    except (Error, ValueError) as error:
        print(f"opscope: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, ValueError) else 1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    for line in warnings.splitlines():
        print(f"opscope: {line}", file=sys.stderr)

"""Reading recordings, which needs no torch. Any thread may call these."""

from __future__ import annotations

import json
import os
import warnings
from typing import Any

from ._native import Path, Result, c_list, c_string, call, check, library


class Summary(str):
    """The table as text. `rows` holds the same as `opscope summary --json`."""

    rows: list[dict[str, Any]]

    def __repr__(self) -> str:
        return str(self)


class Trace:
    """Files and folders on one timeline. Each call reads them afresh, in bounded memory."""

    def __init__(self, *inputs: Path) -> None:
        self._inputs = [os.path.abspath(c_string(path)) for path in inputs]
        check(library().opscope_check(c_list(self._inputs)))

    def _read(self, function: Any, *arguments: object) -> Result:
        result = call(function, c_list(self._inputs), *arguments)
        for line in result.warnings.splitlines():
            warnings.warn(line, RuntimeWarning, stacklevel=3)
        return result

    def summary(self, *, by: str = "op", sort: str = "self", top: int | None = None) -> Summary:
        """Time per operator and scope, largest `sort` first."""
        if top is not None and top < 1:
            raise ValueError(f"top cannot be {top}; give 1 or more, or None for every row")
        result = self._read(library().opscope_summary, c_string(by), c_string(sort), top or 0)
        summary = Summary(result.text.rstrip("\n"))
        summary.rows = json.loads(result.json)["rows"]
        return summary

    def export(self, output: Path, format: str | None = None) -> None:
        """Write the trace. Without `format`, the path's ending chooses one."""
        self._read(library().opscope_export, c_string(output), c_string(format or ""))

    def info(self) -> dict[str, Any]:
        """The same as `opscope info --json`."""
        info: dict[str, Any] = json.loads(call(library().opscope_info, c_list(self._inputs)).json)
        return info


def load(*inputs: Path) -> Trace:
    """Open recordings, or folders of them."""
    return Trace(*inputs)

"""Reading recordings, which needs no torch. Any thread may call these."""

from __future__ import annotations

import functools
import json
import os
from typing import Any

from . import _notebook, _pandas
from ._native import Path, Result, c_list, c_part, c_string, call, check, library, warn_of


class Summary(str):
    """A table as text. `rows` holds the same as the command prints with `--json`."""

    rows: list[dict[str, Any]]

    def __repr__(self) -> str:
        return str(self)


def _table_of(result: Result) -> Summary:
    table = Summary(result.text.rstrip("\n"))
    table.rows = json.loads(result.json)["rows"]
    return table


class Explanation(str):
    """The findings as text. `findings` holds the same as `opscope explain --json`."""

    findings: list[dict[str, Any]]

    def __repr__(self) -> str:
        return str(self)


class Trace:
    """Files and folders on one timeline. Each call reads them afresh, in bounded memory."""

    def __init__(self, *inputs: Path) -> None:
        self._inputs = [os.path.abspath(c_string(path)) for path in inputs]
        check(library().opscope_check(c_list(self._inputs)))

    def _read(self, function: Any, *arguments: object) -> Result:
        result = call(function, c_list(self._inputs), *arguments)
        warn_of(result.warnings)
        return result

    def summary(
        self, *, by: str = "op", sort: str = "self", top: int | None = None, **part: str | int | None
    ) -> Summary:
        """Time by op, shape, module, line or kernel, largest `sort` first. `steps`, `from_` and `to` choose a part."""
        if top is not None and top < 1:
            raise ValueError(f"top cannot be {top}; give 1 or more, or None for every row")
        return _table_of(self._read(library().opscope_summary, c_part(part), c_string(by), c_string(sort), top or 0))

    def diff(self, after: Trace, *, by: str = "op", **part: str | int | None) -> Summary:
        """What changed from this run to `after`, largest first. `steps`, `from_` and `to` choose a part of each."""
        compare = functools.partial(library().opscope_diff, c_list(self._inputs))
        return _table_of(after._read(compare, c_part(part), c_string(by)))

    def explain(self, **part: str | int | None) -> Explanation:
        """What slows the job, largest first. `steps`, `from_` and `to` choose a part."""
        result = self._read(library().opscope_explain, c_part(part))
        explanation = Explanation(result.text.rstrip("\n"))
        explanation.findings = json.loads(result.json)["findings"]
        return explanation

    def to_pandas(self, **part: str | int | None) -> Any:
        """A DataFrame with one row per span. `steps`, `from_` and `to` choose a part."""
        return _pandas.to_frame(self._inputs, part)

    def _repr_html_(self) -> str:
        return _notebook.inline_report(self.export)

    def export(self, output: Path, format: str | None = None, **part: str | int | None) -> None:
        """Write the trace. Without `format`, the path's ending chooses one. `steps`, `from_` and `to` choose a part."""
        self._read(library().opscope_export, c_part(part), c_string(output), c_string(format or ""))

    def info(self) -> dict[str, Any]:
        """The same as `opscope info --json`."""
        info: dict[str, Any] = json.loads(self._read(library().opscope_info).json)
        return info


def load(*inputs: Path) -> Trace:
    """Open recordings or other profilers' traces, or folders of them."""
    return Trace(*inputs)

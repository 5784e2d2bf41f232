"""Reads recordings and other profilers' traces. This needs no torch. Any thread may call these functions."""

from __future__ import annotations

import functools
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

from . import _arrow, _notebook, _pandas
from ._native import Path, Result, c_list, c_part, c_string, call, check, library, warn_of


class Summary(str):
    """A table as text. `rows` holds the rows that the command prints with `--json`."""

    rows: list[dict[str, Any]]

    def __repr__(self) -> str:
        return str(self)


def _table_of(result: Result) -> Summary:
    table = Summary(result.text.rstrip("\n"))
    table.rows = json.loads(result.json)["rows"]
    return table


class Diff(Summary):
    """A comparison as text. `verdict`, `step_time` and `rows` are as in what `opscope diff --json` prints."""

    verdict: str
    step_time: dict[str, int]


def _diff_of(result: Result) -> Diff:
    table, facts = Diff(result.text.rstrip("\n")), json.loads(result.json)
    table.verdict, table.step_time, table.rows = facts["verdict"], facts["step_time"], facts["rows"]
    return table


def _row_limit(top: int | None) -> int:
    if top is not None and top < 1:
        raise ValueError(f"top cannot be {top}; give 1 or more, or None for every row")
    return top or 0


class Explanation(str):
    """The findings as text. `findings` and `critical_path` are as in what `opscope explain --json` prints."""

    findings: list[dict[str, Any]]
    critical_path: dict[str, Any] | None

    def __repr__(self) -> str:
        return str(self)


class WhatIf(str):
    """A prediction as text. Its attributes are as in what `opscope whatif --json` prints, and `["key"]` works too."""

    measured_step_ns: int
    replayed_step_ns: int
    predicted_step_ns: int
    critical_path: dict[str, Any]
    assumptions: list[str]

    def __getitem__(self, key: Any) -> Any:
        return vars(self)[key] if isinstance(key, str) else super().__getitem__(key)

    def __repr__(self) -> str:
        return str(self)


class Trace:
    """One or more files and folders, read as one timeline. Each call reads them again, in bounded memory.

    Every method but `info` can select a part of the trace with the keywords `steps`, `from_` and `to`, as in
    `steps="10-12"` or `from_="1.5s"`. `unit="request"` takes each call of that scope as a step.
    """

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
        """Return the time by op, shape, module, class, line, kernel, function or step, with the largest `sort` first.

        `top` keeps only that many rows. `steps`, `from_` and `to` select a part of the trace.
        """
        limit = _row_limit(top)
        return _table_of(self._read(library().opscope_summary, c_part(part), c_string(by), c_string(sort), limit))

    def diff(self, after: Trace, *, by: str = "op", **part: str | int | None) -> Diff:
        """Return what changed from this run to `after`, largest change first.

        `steps`, `from_` and `to` select a part of each run.
        """
        compare = functools.partial(library().opscope_diff, c_list(self._inputs))
        return _diff_of(after._read(compare, c_part(part), c_string(by)))

    def explain(self, **part: str | int | None) -> Explanation:
        """Return what slows the job, largest saving first. `steps`, `from_` and `to` select a part of the trace."""
        result = self._read(library().opscope_explain, c_part(part))
        explanation = Explanation(result.text.rstrip("\n"))
        facts = json.loads(result.json)
        explanation.findings, explanation.critical_path = facts["findings"], facts["critical_path"]
        return explanation

    def whatif(
        self, *, speed_up: Mapping[str, float] | None = None, remove: str | Iterable[str] = (), **part: str | int | None
    ) -> WhatIf:
        """Predict the mean step after a change.

        `speed_up` says how many times as fast each pattern runs, as in `{"aten::mm": 2}`. `remove` names causes of idle
        time or kinds of findings. `steps`, `from_` and `to` select a part of the trace.
        """
        speed_ups = c_list([f"{pattern}={factor}" for pattern, factor in (speed_up or {}).items()])
        causes = c_list([remove] if isinstance(remove, str) else list(remove))
        result = self._read(library().opscope_whatif, c_part(part), speed_ups, causes)
        prediction = WhatIf(result.text.rstrip("\n"))
        vars(prediction).update(json.loads(result.json))
        return prediction

    def to_pandas(self, **part: str | int | None) -> Any:
        """Return a DataFrame with one row per span. `steps`, `from_` and `to` select a part of the trace."""
        return _pandas.to_frame(self._inputs, part)

    def spans(self, **part: str | int | None) -> Any:
        """Return a part of the trace as an object that `pyarrow.table` and other readers of Arrow streams take."""
        return _arrow.Spans(self._inputs, part)

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.spans().__arrow_c_stream__(requested_schema)

    def _repr_html_(self) -> str:
        return _notebook.inline_report(self.export)

    def export(self, output: Path, format: str | None = None, **part: str | int | None) -> None:
        """Write the trace to `output`. Without `format`, the path's extension chooses the format.

        `steps`, `from_` and `to` select a part of the trace.
        """
        target = c_string(output), c_string(format or "")
        if call(library().opscope_format_for, *target).text == "parquet":
            self._write_parquet(os.fsdecode(output), part)
        else:
            self._read(library().opscope_export, c_part(part), *target)

    def _write_parquet(self, path: str, part: Mapping[str, object]) -> None:
        from . import _parquet  # Its imports would slow `import opscope`.

        warn_of(_parquet.write(self._inputs, part, path))

    def info(self) -> dict[str, Any]:
        """Return what `opscope info --json` prints."""
        info: dict[str, Any] = json.loads(self._read(library().opscope_info).json)
        return info


def _compare(*arguments: object) -> Result:
    result = call(library().opscope_diff_runs, *arguments)
    warn_of(result.warnings)
    return result


def diff(
    before: Path | Iterable[Path],
    after: Path | Iterable[Path],
    *,
    by: str = "op",
    top: int | None = None,
    **part: str | int | None,
) -> Diff:
    """Compare one or more runs a side. Each path is one run. Several show the noise between runs."""
    sides = [c_list([side] if isinstance(side, (str, bytes, os.PathLike)) else list(side)) for side in (before, after)]
    return _diff_of(_compare(*sides, c_part(part), c_string(by), _row_limit(top)))


def load(*inputs: Path) -> Trace:
    """Open recordings or other profilers' traces, or folders of them."""
    return Trace(*inputs)

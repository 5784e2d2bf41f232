"""The Parquet export of twenty million spans of a real model."""

from __future__ import annotations

import os
import subprocess
import sys
from pathlib import Path

import opscope
from harness import heading, in_child, row
from scale import MILLION, seconds
from workloads import Work

# A process that is forked from this large one would start with this one's peak.
PEAK_OF = "import os, subprocess, sys; print(os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0)[2].ru_maxrss)"


def record(path: Path, work: Work) -> int:
    with opscope.profile(path) as once:
        work()
    repeats = 20 * MILLION // once.info()["spans"] + 100
    with opscope.profile(path) as profile:
        for number in range(repeats):
            with opscope.scope("request", id=number):
                work()
    return profile.info()["spans"]


def measure(folder: Path, work: Work) -> None:
    work()
    spans = in_child(record, folder / "table.opscope", work)
    command = [Path(sys.executable).with_name("opscope"), "export", "table.opscope", "-o", "spans.parquet"]
    output: list[bytes] = []
    took = seconds(
        lambda: output.append(subprocess.check_output([sys.executable, "-c", PEAK_OF, *command], cwd=folder))
    )
    peak, size = int(output[0]) / 1024, os.path.getsize(folder / "spans.parquet") / spans
    heading(f"Parquet export of {spans:,} spans of GPT-2 decoding")
    row("time", f"{took:.1f} s, {1e9 * took / spans:.0f} ns a span")
    row("peak memory", f"{peak:.0f} MiB", "under 500 MiB", peak < 500)
    row("size", f"{size:.1f} bytes a span", "under 15", size < 15)

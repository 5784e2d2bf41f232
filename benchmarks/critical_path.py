"""What it costs to find the critical path, against Holistic Trace Analysis, and how that grows with the trace."""

from __future__ import annotations

import json
import statistics
import subprocess
import sys
from pathlib import Path

import opscope
from harness import heading, in_child, row, spread
from reading_json import HTA_LOAD, PROGRAM, RUN_COMMAND, peer_seconds, write_trace
from workloads import small_operators

OPERATORS_PER_STEP = 5000
# Like opscope, it reads the file and follows all steps. It leaves out the last step itself.
HTA_PATH = HTA_LOAD + "; assert d.critical_path_analysis(rank=0, annotation='ProfilerStep', instance_id=(0, {last}))[1]"


def run(command: str, path: Path, rounds: int = 5) -> tuple[list[float], float, int]:
    """Returns the command's times in seconds, its peak memory in MiB, and the number of steps on its path."""
    line = [sys.executable, "-c", RUN_COMMAND, str(PROGRAM), command, str(path), "--json"]
    runs = [subprocess.check_output(line, text=True).split(maxsplit=2) for _ in range(rounds)]
    steps = json.loads(runs[0][2]).get("critical_path", {}).get("steps", 0)
    return [float(seconds) for seconds, _, _ in runs], max(int(kib) for _, kib, _ in runs) / 1024, steps


def record(path: Path, steps: int) -> None:
    step = small_operators(OPERATORS_PER_STEP)
    with opscope.profile(path):
        for _ in range(steps):
            step()
            opscope.step()


def measure(folder: Path, hta_python: str | None) -> None:
    path, spans = write_trace(folder / "path", 50)
    ours, _, steps = run("whatif", path)
    heading(f"The critical path of {steps} steps with {spans:,} spans, from Kineto JSON, in s")
    row("opscope whatif", spread(ours, 3))
    if hta_python is None:
        row("Holistic Trace Analysis", "not measured: not installed")
    else:
        theirs = peer_seconds(hta_python, HTA_PATH.format(last=steps - 2), path)
        factor = theirs / statistics.median(ours)
        row("Holistic Trace Analysis", f"{theirs:.1f}, {factor:.0f} x", "at least 50 x", factor >= 50)

    short, long = folder / "short.opscope", folder / "long.opscope"
    in_child(record, short, 400)
    in_child(record, long, 4000)
    (short_times, short_mib, _), (long_times, long_mib, _) = run("whatif", short), run("whatif", long)
    heading(f"The critical path of a recording of {400 * OPERATORS_PER_STEP:,} operators, in s")
    row("opscope whatif", spread(short_times, 3))
    growth = statistics.median(long_times) / statistics.median(short_times)
    row("ten times as many steps", f"{spread(long_times, 2)}, {growth:.1f} x", "at most 12 x", growth <= 12)
    row("peak memory of the two, in MiB", f"{short_mib:.0f} and {long_mib:.0f}", "under 2 x", long_mib < 2 * short_mib)
    for command in ("explain", "summary"):
        row(f"opscope {command}, on the longer one", spread(run(command, long, rounds=3)[0], 2))

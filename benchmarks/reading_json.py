"""What it costs to summarise a Kineto JSON file, against json.load and Holistic Trace Analysis.

Usage: python benchmarks/reading_json.py FOLDER [MEGABYTES [ROUNDS [PYTHON_WITH_HTA]]]
"""

from __future__ import annotations

import json
import random
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import opscope
from harness import heading, row, spread

PROGRAM = Path(opscope.__file__).parent / "bin" / "opscope"
PID = 4242
OPERATORS = ("linear", "conv2d", "layer_norm", "softmax", "matmul", "gelu", "add", "mul", "dropout", "embedding")
OPERATORS_PER_STEP = 1000
# The other tools are timed only while they load the file, without Python's start-up or their imports.
JSON_LOAD = "import json, sys, time; t = time.perf_counter(); d = json.load(open(sys.argv[1]))"
HTA_LOAD = (
    "import os, sys, time; from hta.trace_analysis import TraceAnalysis; t = time.perf_counter();"
    "d = TraceAnalysis(trace_dir=os.path.dirname(sys.argv[1]))"
)
PRINT_TIME = "; print(time.perf_counter() - t, flush=True); import os; os._exit(0)"
# A child's peak memory starts at its parent's size, so the command is started from a small Python process.
RUN_COMMAND = (
    "import resource, subprocess, sys, time; t = time.perf_counter();"
    "out = subprocess.check_output(sys.argv[1:], text=True);"
    "print(time.perf_counter() - t, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, out)"
)


def times(ns: int) -> str:
    return f"{ns // 1000}.{ns % 1000:03}"


def span(category: str, name: str, place: tuple[int, int], ns: int, duration_ns: int, arguments: str) -> str:
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {place[0]}, "tid": {place[1]},\n'
        f'    "ts": {times(ns)}, "dur": {times(duration_ns)},\n    "args": {{\n      {arguments}\n    }}\n  }},\n'
    )


def arrow(phase: str, correlation: int, place: tuple[int, int], ns: int) -> str:
    return (
        f'  {{\n    "ph": "{phase}", "id": {correlation}, "pid": {place[0]}, "tid": {place[1]}, "ts": {times(ns)},\n'
        '    "cat": "ac2g", "name": "ac2g"' + (', "bp": "e"' if phase == "f" else "") + "\n  },\n"
    )


def step_events(step: int, on_device: bool) -> Iterator[str]:
    """Yields one step's operators, or with `on_device` its runtime calls and kernels.

    The two are separate because torch.profiler writes the operators of all steps before any runtime call or kernel.
    """
    chance = random.Random(step)
    start_ns = 7_000_000_000_000_000 + step * OPERATORS_PER_STEP * 50_000
    if not on_device:
        yield span("user_annotation", f"ProfilerStep#{step}", (PID, PID), start_ns, 49_999_000, '"Ev Idx": 0')
    for index in range(OPERATORS_PER_STEP):
        number, ns = 1 + 3 * (step * OPERATORS_PER_STEP + index), start_ns + index * 49_000 + chance.randrange(1, 999)
        name, thread = chance.choice(OPERATORS), (PID, PID + 2 * index // OPERATORS_PER_STEP)
        rows, columns = 8 * chance.randrange(1, 65), 256 * chance.randrange(1, 5)
        if on_device:
            ids = f'"External id": {number + 2}, "correlation": {number + 7}'
            kernel = f"void at::native::vectorized_elementwise_kernel<4, at::native::{name}_functor<float> >(int)"
            facts = (
                f'{ids}, "queued": 0, "device": 0, "context": 1, "stream": 7, "registers per thread": 32, '
                f'"shared memory": 0, "blocks per SM": {rows / 108:.6f}, "warps per SM": {rows / 27:.6f}, '
                f'"grid": [{rows}, 1, 1], "block": [128, 1, 1], "est. achieved occupancy %": {rows // 6}'
            )
            yield span("kernel", kernel, (0, 7), ns + 25_000, chance.randrange(2000, 40_000), facts)
            yield arrow("f", number + 7, (0, 7), ns + 25_000)
            yield span("cuda_runtime", "cudaLaunchKernel", thread, ns + 12_000, 6000, ids + ', "cbid": 211')
            yield arrow("s", number + 7, thread, ns + 12_000)
            continue
        shapes = (
            f'"Concrete Inputs": ["", "1"], "Input type": ["float", "Scalar"], '
            f'"Input Strides": [[{columns}, 1], []], "Input Dims": [[{rows}, {columns}], []], '
        )
        for depth, prefix in enumerate(("aten::", "aten::_", "aten::native_")):
            facts = f'"External id": {number + depth},"Record function id": 0, {shapes}"Ev Idx": {number + depth}'
            duration_ns = 40_000 - 8000 * depth + chance.randrange(3000)
            yield span("cpu_op", prefix + name, thread, ns + 3000 * depth, duration_ns, facts)


def write_trace(folder: Path, megabytes: float) -> tuple[Path, int]:
    """Writes a Kineto trace of about this size. Returns its path and its number of spans."""
    step_bytes = sum(len(event) for on_device in (False, True) for event in step_events(100, on_device))
    steps = max(2, round(megabytes * 1e6 / step_bytes))
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "rank-0.json"
    with path.open("w") as out:
        out.write('{\n  "schemaVersion": 1,\n  "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 1},\n')
        out.write('  "baseTimeNanoseconds": 1790857026000000000,\n  "traceEvents": [\n')
        for on_device in (False, True):
            for step in range(steps):
                out.writelines(step_events(step, on_device))
        out.write(f'  {{"ph": "M", "name": "process_name", "pid": {PID}, "tid": 0, "args": {{"name": "python"}}}}\n]}}')
    return path, steps * (1 + 5 * OPERATORS_PER_STEP)


def summarise(path: Path, spans: int) -> tuple[float, float]:
    """Runs `opscope summary`, and returns its time in seconds and its peak memory in bytes."""
    command = [sys.executable, "-c", RUN_COMMAND, str(PROGRAM), "summary", str(path), "--json"]
    seconds, peak_kib, result = subprocess.check_output(command, text=True).split(maxsplit=2)
    # Kernels have no rows in the summary, so they are counted through the runtime calls that launched them.
    rows = json.loads(result)["rows"]
    kernels = sum(entry["count"] for entry in rows if entry["category"] == "cuda_runtime" and entry["device_ns"] > 0)
    assert sum(entry["count"] for entry in rows) + kernels == spans
    return float(seconds), int(peak_kib) * 1024


def peer_seconds(python: str, script: str, path: Path) -> float:
    output = subprocess.check_output([python, "-c", script + PRINT_TIME, path], text=True, stderr=subprocess.DEVNULL)
    return float(output.split()[-1])


def measure(folder: Path, megabytes: float = 1000, rounds: int = 3, hta_python: str | None = None) -> None:
    """Runs the comparison. The other tools need about ten times the file's size in memory. HTA runs only once."""
    large, spans = write_trace(folder / "large", megabytes)
    small, small_spans = write_trace(folder / "small", megabytes / 10)
    ours, tenth, loads = [], [], []
    for _ in range(max(rounds, 2)):
        ours.append(summarise(large, spans))
        tenth.append(summarise(small, small_spans)[0])
        loads.append(peer_seconds(sys.executable, JSON_LOAD, large))
    size, seconds = large.stat().st_size, statistics.median(run[0] for run in ours)

    heading(f"Summary of {size / 1e6:,.0f} MB of Kineto JSON, {spans:,} spans, in s")
    row("opscope summary", spread([run[0] for run in ours], 2))
    factor = statistics.median(loads) / seconds
    row("json.load", f"{spread(loads, 2)}, {factor:.1f} x", "at least 3 x", factor >= 3)
    if hta_python is None:
        row("Holistic Trace Analysis", "not measured: not installed")
    else:
        theirs = peer_seconds(hta_python, HTA_LOAD, large)
        factor = theirs / seconds
        row("Holistic Trace Analysis", f"{theirs:.2f}, {factor:.0f} x", "at least 10 x", factor >= 10)
    peak = max(run[1] for run in ours)
    row("peak memory, in MB", f"{peak / 1e6:,.0f}, {peak / size:.0%} of the file", "under half", peak < size / 2)
    growth = seconds / statistics.median(tenth) * 10 * small_spans / spans
    row("ten times the input", f"{growth:.1f} x the time", "at most 12 x", growth <= 12)
    large.unlink()
    small.unlink()


if __name__ == "__main__":
    defaults = ["1000", "3", ""]
    size_text, rounds_text, python = sys.argv[2:] + defaults[len(sys.argv) - 2 :]
    measure(Path(sys.argv[1]), float(size_text), int(rounds_text), python or None)

"""What a job waits for at the end of a profile of a million operators, under torch.profiler and under its drop-in."""

from __future__ import annotations

import importlib
import statistics
from pathlib import Path

import opscope
from harness import heading, in_child, row, spread
from scale import MILLION, seconds
from workloads import small_operators


def finish(module: str, folder: Path, in_recording: bool) -> tuple[float, float]:
    """Returns the ms that the stop and the table take, and the stop and the export."""
    profiler = importlib.import_module(module)
    work = small_operators(MILLION)
    if in_recording:
        opscope.start(folder / "around.opscope")
        work()
    profile = profiler.profile(activities=[profiler.ProfilerActivity.CPU])
    profile.start()
    work()
    stop = seconds(profile.stop)
    export = seconds(lambda: profile.export_chrome_trace(str(folder / "profile.json")))
    (folder / "profile.json").unlink()
    table = seconds(lambda: profile.key_averages().table())
    assert sum(average.count for average in profile.key_averages()) == MILLION
    return 1000 * (stop + table), 1000 * (stop + export)


def measure(folder: Path, rounds: int) -> None:
    theirs = in_child(finish, "torch.profiler", folder, False)  # Once, because it takes minutes.
    cases = {"opscope.torch_profiler": False, "as a window of a recording": True}
    ours = {
        label: [in_child(finish, "opscope.torch_profiler", folder, in_recording) for _ in range(rounds)]
        for label, in_recording in cases.items()
    }
    for index, (title, target) in enumerate([("key_averages().table()", 200), ("export_chrome_trace()", 30)]):
        heading(f"Stop and {title} after a million operators, in ms ({rounds} rounds)")
        row("torch.profiler", f"{theirs[index]:,.0f}")
        for label, samples in ours.items():
            times = [sample[index] for sample in samples]
            factor = theirs[index] / statistics.median(times)
            row(label, f"{spread(times)}, {factor:,.0f} x", f"at least {target} x", factor >= target)

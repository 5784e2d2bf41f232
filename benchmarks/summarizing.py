"""Time to summarise a recording, compared with torch.profiler's table, and how it grows with the recording's length."""

from __future__ import annotations

import statistics
from pathlib import Path

import torch

import opscope
from harness import heading, in_child, row, spread
from scale import seconds
from workloads import small_operators

OPERATORS = 200_000


def summarize_recording(folder: Path, operators: int) -> float:
    with opscope.profile(folder / "summarized.opscope") as profile:
        small_operators(operators)()
    return 1000 * seconds(profile.summary)


def summarize_torch_profile(operators: int) -> float:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        small_operators(operators)()
    return 1000 * seconds(lambda: profile.key_averages().table())


def measure(folder: Path, rounds: int) -> None:
    ours, theirs, long = [], [], []
    for _ in range(rounds):
        ours.append(in_child(summarize_recording, folder, OPERATORS))
        theirs.append(in_child(summarize_torch_profile, OPERATORS))
        long.append(in_child(summarize_recording, folder, 10 * OPERATORS))
    heading(f"Summary of {OPERATORS:,} operators, in ms ({rounds} rounds)")
    row("key_averages().table()", spread(theirs))
    factor = statistics.median(theirs) / statistics.median(ours)
    row("opscope", f"{spread(ours, 1)}, {factor:,.0f} x", "at least 100 x", factor >= 100)
    growth = statistics.median(long) / statistics.median(ours)
    row("opscope, ten times as many", f"{spread(long, 1)}, {growth:.1f} x", "at most 12 x", growth <= 12)

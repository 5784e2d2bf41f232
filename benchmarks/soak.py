"""Memory over a very long run, in each mode."""

from __future__ import annotations

from pathlib import Path

import torch

import opscope
from harness import heading, in_child, memory_mib, row

BATCH = 1_000_000


def run(folder: Path, mode: str, operators: int) -> tuple[list[float], int, int]:
    """Returns the added resident MiB after each million operators, the spans dropped, and the spans unaccounted for."""
    tensors = [torch.ones(1)] * 1000
    before = memory_mib("VmRSS")
    added = []
    with opscope.profile(folder / "soak.opscope", mode=mode) as profile:
        for _ in range(operators // BATCH):
            for _ in range(BATCH // 1000):
                torch._foreach_zero_(tensors[1:])  # 1,000 operators, faster than a Python loop could call them.
                opscope.step()
            added.append(memory_mib("VmRSS") - before)
    info = profile.info()
    return added, info["dropped"], operators - info["spans"] - info["overwritten"] - info["dropped"]


def measure(folder: Path, operators: int) -> None:
    heading(f"Soak of {operators:,} operators: MiB added after the first fifth, and how far that moves")
    for mode in ("trace", "flight", "stats"):
        added, dropped, unaccounted = in_child(run, folder, mode, operators)
        assert unaccounted == 0, unaccounted
        warm = added[len(added) // 5 :]
        moved = max(warm) - min(warm)
        figure = f"{max(warm):.1f}, moves {moved:.2f}, {dropped} dropped"
        row(mode, figure, "flat within 2, at most 64", moved <= 2 and max(warm) <= 64 and dropped == 0)

"""What an installed opscope adds to the time of `import torch` when profiling is not switched on."""

from __future__ import annotations

import statistics
import subprocess
import sys

from harness import heading, row, spread

# The time of the whole import varies by far more than the 5 ms target. So this times only opscope's part: finding,
# loading and calling its entry point.
SCRIPT = """
import time, torch
from importlib.metadata import distribution
start = time.perf_counter()
(entry,) = distribution("opscope").entry_points.select(group="torch.backends")
entry.load()()
print(1000 * (time.perf_counter() - start))
"""


def measure(rounds: int) -> None:
    command = ["env", "TORCH_DEVICE_BACKEND_AUTOLOAD=0", sys.executable, "-c", SCRIPT]
    samples = [float(subprocess.check_output(command)) for _ in range(rounds)]
    heading("Added to `import torch`, in ms")
    row("installed, not asked for", spread(samples, 2), "under 5", statistics.median(samples) < 5)

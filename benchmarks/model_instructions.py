"""Instructions that flight mode adds to real models. The added time is too small for a shared machine to show."""

from __future__ import annotations

import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import torch

import opscope
from harness import heading, row
from instructions import instructions_in
from overhead import NOISE
from real_models import FLIGHT, MAX_PERCENT, MODELS, UNPROFILED, keep_freed_memory

# The sampler is off. It runs on a timer, so Valgrind's slowdown would inflate its share.
CASES = {UNPROFILED: None, FLIGHT: "direct", "the same with hook=callback": "callback", NOISE: None}


def run_under_callgrind() -> None:
    """Runs one step of each model in each case. Callgrind writes its counts at each call of getloadavg()."""
    keep_freed_memory()
    torch.set_num_threads(1)
    steps = [make_work() for make_work in MODELS.values()]
    gc.disable()
    opscope.doctor()
    subprocess.run(["callgrind_control", "--instr=on", str(os.getpid())], check=True, capture_output=True)
    for step in steps:
        step()
        for hook in CASES.values():
            if hook is not None:
                opscope.start("run.opscope", mode="flight", hook=hook, system=False, stack_rate=0)
            step()
            os.getloadavg()
            step()
            os.getloadavg()
            if hook is not None:
                assert opscope.load(opscope.stop()).info()["metadata"]["hook"] == hook


def measure(folder: Path) -> None:
    if shutil.which("valgrind") is None:
        heading("Instructions are not counted: install valgrind")
        return
    tool = ["valgrind", "-q", "--tool=callgrind", "--instr-atstart=no", "--fair-sched=yes", "--dump-after=getloadavg"]
    subprocess.run([*tool, "--callgrind-out-file=models", sys.executable, __file__], cwd=folder, check=True)
    dumps = (folder / f"models.{number}" for number in range(2, 2 * len(MODELS) * len(CASES) + 1, 2))
    for title in MODELS:
        counts = {case: instructions_in(next(dumps)) for case in CASES}
        plain = counts.pop(UNPROFILED)
        heading(f"{title}: % more than {plain:,} instructions, without the sampler")
        for case, count in counts.items():
            more = 100 * (count / plain - 1)
            row(case, f"{more:.3f}", f"under {MAX_PERCENT}%", more < MAX_PERCENT if case == FLIGHT else None)


if __name__ == "__main__":
    run_under_callgrind()

"""What `explain` costs on the recordings of a large job. `python benchmarks/ranks.py` runs it alone."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

import opscope
from harness import heading, in_child, row
from rank_recordings import generate

OPEN_FILES = 256
# A child's peak memory starts at its parent's size, so the command is started from a small Python process.
TIMER = f"""
import json, resource, subprocess, sys, time
resource.setrlimit(resource.RLIMIT_NOFILE, ({OPEN_FILES}, {OPEN_FILES}))
start = time.perf_counter()
findings = json.loads(subprocess.run(sys.argv[1:], check=True, capture_output=True).stdout)["findings"]
seconds, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps(dict(seconds=seconds, cores=(used.ru_utime + used.ru_stime) / seconds, mib=used.ru_maxrss / 1024,
                      named=[finding["rank"] for finding in findings if finding["kind"] == "straggler"])))
"""


def train(rank: int, folder: Path, steps: int) -> None:
    """One of two ranks under DDP, of which rank 1 is slow."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", init_method=f"file://{folder}/store", rank=rank, world_size=2)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Sequential(*(torch.nn.Linear(32, 32) for _ in range(8))))
    with opscope.profile(folder / f"original-{rank}.opscope"):
        for _ in range(steps):
            with opscope.scope("load"):
                time.sleep(0.02 if rank == 1 else 0)
            model(torch.ones(8, 32)).sum().backward()
            opscope.step()


def record_originals(folder: Path, steps: int) -> None:
    torch.multiprocessing.start_processes(train, (folder, steps), nprocs=2, start_method="fork")


def explain(folder: Path) -> dict[str, Any]:
    program = Path(opscope.__file__).parent / "bin" / "opscope"
    return dict(
        json.loads(subprocess.check_output([sys.executable, "-c", TIMER, program, "explain", folder, "--json"]))
    )


def measure(folder: Path, rounds: int, world_size: int = 1024, steps: int = 100) -> None:
    in_child(record_originals, folder, steps)
    usual, slow = folder / "original-0.opscope", folder / "original-1.opscope"
    sizes = (world_size // 4, world_size)
    for size in sizes:
        generate(folder / f"ranks-{size}", [usual], slow, size, slow_rank=size // 3)
    runs = [[explain(folder / f"ranks-{size}") for size in sizes] for _ in range(rounds)]
    few, many = (statistics.median(run[at]["seconds"] for run in runs) for at in (0, 1))
    large = [run[1] for run in runs]

    heading(f"explain on ranks of {opscope.load(usual).info()['spans']:,} spans each, with {OPEN_FILES} open files")
    row(f"{sizes[0]:,} ranks", f"{few:.2f} s")
    row(f"{world_size:,} ranks", f"{many:.2f} s, {many / few:.2f} x", "linear: at most 4.4 x", many / few <= 4.4)
    busy, cores = statistics.median(run["cores"] for run in large), len(os.sched_getaffinity(0))
    row("cores in use", f"{busy:.2f} of {cores}", "at least 80%", busy >= 0.8 * cores)
    peak = max(run["mib"] for run in large)
    row("peak memory", f"{peak:.0f} MiB", "under 1 GiB", peak < 1024)
    row("stragglers named", str(large[0]["named"]), "the planted one", large[0]["named"] == [world_size // 3])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as name:
        measure(Path(name), rounds=int(sys.argv[1]) if sys.argv[1:] else 3)

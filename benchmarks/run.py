"""Measure opscope beside torch.profiler. docs/performance.md explains the method."""

from __future__ import annotations

import argparse
import os
import platform
import tempfile
from pathlib import Path

import torch

import context
import critical_path
import drop_in
import formats
import import_time
import instructions
import metrics
import model_instructions
import opscope
import overhead
import parquet
import ranks
import reading_json
import real_models
import sampling
import scale
import soak
import summarizing
import threads
import viewer
import windows
import workloads
from harness import in_child

IN_THE_JOB = (
    "loop",
    "gpt2",
    "instructions",
    "threads",
    "models",
    "model-instructions",
    "scale",
    "soak",
    "import",
    "context",
    "sampling",
    "drop-in",
)
PARTS = (*IN_THE_JOB, "summary", "windows", "formats", "json", "ranks", "path", "view", "parquet", "metrics")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the CMake folder in which this folder's targets are built")
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--rounds", type=int, default=20, help="of each overhead measurement")
    parser.add_argument("--hta-python", help="a Python that has Holistic Trace Analysis")
    arguments = parser.parse_args()

    torch.set_num_threads(1)
    print(
        f"torch {torch.__version__}, Python {platform.python_version()}, {os.cpu_count()} cores, {platform.machine()}"
    )
    in_child(opscope.doctor)  # Builds the hook. This process never loads opscope's library.
    # Its first start imports much of torch, which would otherwise be done again in every child.
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]):
        pass
    model = workloads.gpt2_decoding(tokens=3)
    loops = {
        "Small operators": workloads.small_operators(4000),
        "One in-place operator": workloads.in_place_operator(4000),
    }
    with tempfile.TemporaryDirectory(prefix="opscope-bench-") as name:
        folder = Path(name)
        setups = overhead.Setups(folder, arguments.build.resolve())
        if "loop" in arguments.only:
            for title, loop in loops.items():
                overhead.measure(title, setups, loop, arguments.rounds, {"opscope": 0.12})
        if "gpt2" in arguments.only:
            overhead.measure("GPT-2 decoding", setups, model, arguments.rounds, {"opscope": 0.20, overhead.TOP: 0.12})
        if "instructions" in arguments.only:
            instructions.measure(folder, setups.build)
        if "threads" in arguments.only:
            threads.measure(setups, arguments.rounds)
        if "models" in arguments.only:
            real_models.measure(setups, seconds=10 * arguments.rounds)
        if "model-instructions" in arguments.only:
            model_instructions.measure(folder)
        if "scale" in arguments.only:
            scale.measure(folder, model, rounds=3)
        if "soak" in arguments.only:
            soak.measure(folder, 100_000_000)
        if "context" in arguments.only:
            for title, work in {**loops, "GPT-2 decoding": model}.items():
                context.measure(title, setups, work, arguments.rounds)
        if "sampling" in arguments.only:
            sampling.measure(folder, rounds=5)
        if "drop-in" in arguments.only:
            drop_in.measure(folder, rounds=3)
        if "summary" in arguments.only:
            summarizing.measure(folder, rounds=3)
        if "windows" in arguments.only:
            windows.measure(folder, rounds=9)
        if "formats" in arguments.only:
            formats.measure(folder, rounds=3)
        if "json" in arguments.only:
            reading_json.measure(folder, hta_python=arguments.hta_python)
        if "ranks" in arguments.only:
            ranks.measure(folder, rounds=3)
        if "path" in arguments.only:
            critical_path.measure(folder, arguments.hta_python)
        if "view" in arguments.only:
            viewer.measure(folder)
        if "parquet" in arguments.only:
            parquet.measure(folder, model)
        if "metrics" in arguments.only:
            metrics.measure(folder, rounds=15)
    if "import" in arguments.only:
        import_time.measure(rounds=5)


if __name__ == "__main__":
    main()

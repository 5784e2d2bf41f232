"""Instructions added per operator, counted by callgrind. Unlike times, these repeat from run to run."""

from __future__ import annotations

import os
import shutil
import subprocess
from pathlib import Path

import opscope
from harness import heading, row

OPERATORS = 97_920  # Three whole batches of the drain, and one whole period of the stats table.
EMPTY = "add_empty_callback"
FLOORS = {
    "an empty callback": EMPTY,
    "one that asks for inputs and outputs": "add_boxing_callback",
    "one that hides nested operators": "add_hiding_callback",
    "opscope, stats mode, sample=1%": "mode=stats sample=1%",
}
MAX_ADDED = 180
MODES = {
    "flight mode: the job's thread alone": "mode=flight",
    "trace mode, with the drain": "mode=trace",
    "stats mode, with the drain": "mode=stats",
}
WITH_CALLBACK = {label: f"{case} hook=callback" for label, case in MODES.items()}


def instructions_in(dump: Path) -> int:
    lines = dump.read_text(errors="replace").splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("summary:"))


def count(folder: Path, build: Path, cases: list[str]) -> dict[str, float]:
    """Runs the cases under callgrind, and returns each one's instructions per operator, summed over all threads."""
    library = Path(opscope.__file__).parent / "lib/libopscope.so"
    # The sampler is switched off. It runs on a timer, so Valgrind's slowdown would inflate its share.
    words = [
        f"{index}.opscope {case} system=off stack_rate=0" if "=" in case else case for index, case in enumerate(cases)
    ]
    tool = ["valgrind", "-q", "--tool=callgrind", "--fair-sched=yes", "--dump-after=mark", "--callgrind-out-file=count"]
    program = [build / "bin/under_callgrind", build / "lib/libbench_native.so", library, OPERATORS, *words]
    subprocess.run([*tool, *map(str, program)], cwd=folder, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    counts = {}
    for index, case in enumerate(cases):
        if case.removesuffix(" hook=callback") in MODES.values():
            # The recording includes the warm-up.
            assert opscope.load(folder / f"{index}.opscope").info()["spans"] > OPERATORS * 9 // 8, case
        counts[case] = instructions_in(folder / f"count.{2 * index + 2}") / OPERATORS
    return counts


def measure(folder: Path, build: Path) -> None:
    if shutil.which("valgrind") is None:
        heading("Instructions are not counted: install valgrind")
        return
    counts = count(folder, build, ["none", *FLOORS.values(), *MODES.values(), *WITH_CALLBACK.values()])
    heading(f"Instructions added per operator, to {counts['none']:,.0f}")
    for label, case in FLOORS.items():
        row(label, f"{counts[case] - counts['none']:,.0f}")
    heading("Instructions added by opscope")
    for label, case in MODES.items():
        added = counts[case] - counts["none"]
        row(label, f"{added:,.0f}", f"at most {MAX_ADDED}", added <= MAX_ADDED)
    heading("Instructions added with hook=callback, beyond an empty callback")
    for label, case in WITH_CALLBACK.items():
        added = counts[case] - counts[EMPTY]
        row(label, f"{added:,.0f}", "at most 100", added <= 100)

"""Count how often `opscope diff --fail-above 5%` passes the same code, and fails 10% more work.

Each trial records five runs of each variant of a training job, taking turns, and compares them with the runs of the
unchanged job. Every run is a process of its own.
"""

import argparse
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch

import opscope
from support.commands import cli, compared
from support.jobs import fork, status_of

RUNS = 5
STEPS = 100
# The share of a step that each variant adds, in operators and in Python.
VARIANTS = {"base": (0, 0), "same": (0, 0), "operators": (0.1, 0), "python": (0, 0.1), "half": (0.5, 0)}


def make_step():
    layers = [layer for _ in range(4) for layer in (torch.nn.Linear(256, 256), torch.nn.GELU())]
    model, batch = torch.nn.Sequential(*layers), torch.randn(256, 256)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)

    def step():
        optimizer.zero_grad()
        model(batch).square().mean().backward()
        optimizer.step()

    return step


def in_operators(amount, square=torch.ones(96, 96)):  # noqa: B008 - made once
    for _ in range(amount):
        square @ square


def in_python(amount):
    for _ in range(amount):
        sum(number * number for number in range(200))


def amounts_of_one_step(folder):
    """Returns how much of each kind of extra work takes as long as a step, by the clock and while being recorded."""
    step, ratios = make_step(), ([], [])
    with opscope.profile(folder / "calibration.opscope"):
        for _ in range(400):
            times = [time.perf_counter()]
            for work in (step, lambda: in_operators(25), lambda: in_python(50)):
                work()
                times.append(time.perf_counter())
            for kind, amount in enumerate((25, 50)):
                ratios[kind].append(amount * (times[1] - times[0]) / (times[kind + 2] - times[kind + 1]))
    return [sorted(values)[len(values) // 2] for values in ratios]


def record(path, operators, python):
    def job():
        step = make_step()
        with opscope.profile(path):
            for _ in range(STEPS):
                step()
                in_operators(operators)
                in_python(python)

    assert status_of(fork(job)) == 0


def trial(folder, amounts, chance):
    folder.mkdir()
    paths = {name: [folder / f"{name}-{run}.opscope" for run in range(RUNS)] for name in VARIANTS}
    for run in range(RUNS):
        for name in chance.sample(list(VARIANTS), len(VARIANTS)):
            if name != "half" or run == 0:
                record(paths[name][run], *(round(a * b) for a, b in zip(VARIANTS[name], amounts, strict=True)))
    outcomes = {}
    for name in ("same", "operators", "python"):
        done = cli("diff", "--before", *paths["base"], "--after", *paths[name], "--fail-above", "5%", status=None)
        assert done.returncode in (0, 3), done.stderr
        outcomes[name] = done.returncode == (0 if name == "same" else 3)
        print(f"  {name}:", " ".join(done.stdout.partition("Verdict: ")[2].split()), flush=True)
    outcomes["half"] = compared(paths["base"][0], paths["half"][0])["verdict"] != "same"
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=20)
    parser.add_argument("--keep", type=Path, help="keep the recordings in this folder")
    given = parser.parse_args()
    torch.set_num_threads(1)
    right, chance = Counter(), random.Random(0)
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        amounts = amounts_of_one_step(folder)
        for number in range(given.trials):
            print(f"trial {number + 1}", flush=True)
            right.update(trial(folder / str(number), amounts, chance))
    labels = {
        "same": ("the same code passed", 1),
        "operators": ("10% more in operators failed", 0.95),
        "python": ("10% more in Python failed", 0.95),
        "half": ("with one run a side, 50% more was not called the same", 1),
    }
    for name, (label, _) in labels.items():
        print(f"{label} {right[name]} times of {given.trials}")
    return any(right[name] < target * given.trials for name, (_, target) in labels.items())


if __name__ == "__main__":
    sys.exit(main())

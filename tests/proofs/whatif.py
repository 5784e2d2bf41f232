"""Predict a job's step with a change, then make the change and measure. Run it on an otherwise idle machine."""

import argparse
import contextlib
import gc
import os
import statistics
import sys
import tempfile
from pathlib import Path

import torch
import torch._dynamo

import opscope
from proofs.fixable_jobs import JOBS
from support.planted import explained, predicted
from support.ranks import fork_ranks, join_group

MEDIAN_ERROR, WORST_ERROR, DEVICE_ERROR = 0.10, 0.20, 0.03


def record(job, fixed, folder):
    def on_rank(rank):
        os.chdir(folder)
        gc.freeze()  # Collecting what torch's import made would be a second cause.
        torch.set_num_threads(1)
        if job.ranks > 1:
            join_group(rank, job.ranks)
        if not job.on_device:
            opscope.start(f"run/{rank}.opscope", **job.options)
        job.run(fixed)
        opscope.stop()

    (folder / "run").mkdir(parents=True)
    assert fork_ranks(job.ranks, on_rank) == [0] * job.ranks
    return folder / "run"


def predict(job, run):
    """Returns the measured and the predicted step. A finding must be there, and its saving is the prediction."""
    if "=" in job.change:
        result = predicted(run, "--speed-up", job.change)
        return result["measured_step_ns"], result["predicted_step_ns"]
    step_ns = predicted(run)["measured_step_ns"]
    savings = [finding["saving_ns"] for finding in explained(run)["findings"] if finding["kind"] == job.change]
    return step_ns, step_ns - max(savings)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="the names of the jobs to run; the default is all")
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the median of this many runs")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the recordings")
    arguments = parser.parse_args()
    errors = {False: [], True: []}
    print(f"{'Job':<34}{'Change':<22}{'Before':>10}{'Predicted':>11}{'After':>10}{'Error':>8}")
    for name in arguments.jobs or JOBS:
        job, rounds = JOBS[name], []
        with contextlib.nullcontext(arguments.keep) if arguments.keep else tempfile.TemporaryDirectory() as folder:
            for number in range(arguments.rounds):
                before, after = (
                    record(job, fixed, Path(folder) / f"{name}-{number}-{fixed}") for fixed in (False, True)
                )
                rounds.append((*predict(job, before), predicted(after)["measured_step_ns"]))
        before_ms, predicted_ms, after_ms = (statistics.median(column) / 1e6 for column in zip(*rounds, strict=True))
        error = predicted_ms / after_ms - 1
        errors[job.on_device].append(abs(error))
        print(f"{name:<34}{job.change:<22}{before_ms:>7.1f} ms{predicted_ms:>8.1f} ms{after_ms:>7.1f} ms{error:>+8.1%}")
    median, worst = statistics.median(errors[False] or [0]), max(errors[False], default=0)
    on_device = max(errors[True], default=0)
    print(f"\nOn {len(errors[False])} CPU and gloo jobs, the median error is {median:.1%}, and the worst {worst:.1%}.")
    print(f"On {len(errors[True])} jobs on the test device, it is {on_device:.1%} at worst.")
    return median > MEDIAN_ERROR or worst > WORST_ERROR or on_device > DEVICE_ERROR


if __name__ == "__main__":
    sys.exit(main())

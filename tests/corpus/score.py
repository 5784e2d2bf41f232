"""Score `opscope explain` on jobs with a planted cause and on healthy jobs. Run it on an otherwise idle machine."""

import argparse
import importlib
import os
import sys
import tempfile
import warnings
from pathlib import Path

import torch

import opscope
from corpus import framework_jobs, healthy_jobs, slow_jobs  # noqa: F401 (they register their jobs)
from corpus.registry import CASES
from support.jobs import fork, status_of

TARGET = 0.95


def explain(case, folder):
    """Runs the job in a child process, and returns the explanation of its recording."""

    def job():
        os.chdir(folder)
        output = os.open("output.txt", os.O_WRONLY | os.O_CREAT)
        os.dup2(output, 1), os.dup2(output, 2)
        torch.set_num_threads(1)
        opscope.start("run.opscope", **case.options)
        case.run()
        opscope.stop()

    assert status_of(fork(job)) <= 0, (Path(folder) / "output.txt").read_text()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The recording of a job that was killed is incomplete.
        return opscope.load(Path(folder) / case.reads).explain()


def judge(case, findings):
    """Returns whether the cause is among the first two findings, and the findings that are not true of the job."""
    return any(map(case.is_cause, findings[:2])), [finding for finding in findings if not case.is_true(finding)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", help="the names of the jobs to run; the default is all")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep each job's recordings and explanation")
    arguments = parser.parse_args()
    cases = {name: CASES[name] for name in arguments.jobs or CASES}
    for package in {"torch._dynamo", *(package for case in cases.values() for package in case.needs)}:
        importlib.import_module(package)  # Once, and not in every job.
    slow = found = invented = 0
    for name, case in cases.items():
        with tempfile.TemporaryDirectory() as temporary:
            folder = arguments.keep / name if arguments.keep else Path(temporary)
            folder.mkdir(parents=True, exist_ok=True)
            explanation = explain(case, folder)
            (folder / "explain.txt").write_text(str(explanation))
        has_cause, untrue = judge(case, explanation.findings)
        slow, found, invented = slow + bool(case.kinds), found + has_cause, invented + len(untrue)
        verdict = "healthy" if not case.kinds else ("found" if has_cause else "MISSED")
        print(f"{name:<36}{verdict:<9}{next(iter(explanation.findings), {}).get('message', '')}", flush=True)
        for finding in untrue:
            print(f"{'':<36}INVENTED {finding['message']}", flush=True)
    print(f"\nThe cause is in the first two findings for {found} of {slow} slow jobs.")
    print(f"Findings that are not true of their job: {invented}, in those and {len(cases) - slow} healthy jobs.")
    return found < TARGET * slow or invented > 0


if __name__ == "__main__":
    sys.exit(main())

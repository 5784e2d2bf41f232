"""Checks both device tracers on a real GPU, against torch.profiler, and measures their cost. It needs no network.

It uses the torch of the Python that runs it, with triton and transformers, and installs the newest wheel of dist/ into
a temporary folder. Without a wheel it uses the installed opscope. Each check_ function of each case_*.py beside it runs
in a process of its own, so that a crash or a hang fails only that one.
"""

import argparse
import ast
import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

if __package__:
    from .archive import Archive
else:
    from archive import Archive

HERE = Path(__file__).resolve().parent
# The most informative parts come first. Each lists its case_*.py files, and the seconds that one case may take.
PARTS = {
    "kernels": (["kernels", "life"], 60),
    "jobs": (["models", "events", "memory", "nccl"], 120),
    "soak": (["soak"], 200),
    "overhead": (["overhead"], 120),
    "teardown": (["teardown"], 90),
}
PART_SECONDS = 345  # For the first part, this includes the setup. The rest of six minutes is for the archive.
PREPARE_SECONDS = 100
MOST_FAILURES_SHOWN = 12
PREPARE = "run `make gpu-wheel` on a machine with a network, and bring its dist/ folder along"
DRIVER_FILES = ["/dev/nvidiactl", "/dev/dxg", "/dev/nvgpu"]

DESCRIBE_GPU = """
import platform, torch
assert torch.cuda.is_available(), f"torch {torch.__version__} sees no GPU"
gpus = f"{torch.cuda.device_count()} x {torch.cuda.get_device_name()}"
print(f"{gpus}, torch {torch.__version__}, Python {platform.python_version()}")
"""
# These build the tracers' hooks and read the large packages, so that no case spends its time on that.
TRY_TRACER = """
import opscope
with opscope.profile("{0}.opscope", device="{0}") as profile:
    pass
facts = profile.info()["metadata"]
keys = ("device", "device_reason", "cupti_version", "cuda_driver_version", "clock")
print(", ".join(f"{{key}} {{facts[key]}}" for key in keys if key in facts))
"""
WARM_UPS = [TRY_TRACER.format("cupti"), TRY_TRACER.format("events"), "import gpt2, triton"]


class Log:
    """Keeps everything for the archive, and prints the part that is worth a first look."""

    def __init__(self):
        self.lines = []

    def add(self, line, shown=True):
        self.lines.append(line)
        if shown:
            print(line, flush=True)


def run_python(arguments, folder, seconds):
    """Returns the exit status, or None if time ran out, and the output. It kills all that the command started."""
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command = [sys.executable, *map(str, arguments)]
        child = subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, start_new_session=True)
        try:
            status = child.wait(max(seconds, 0))
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            with contextlib.suppress(subprocess.TimeoutExpired):
                child.wait(5)  # One that is stuck in the driver does not die.
        log.seek(0)
        return status, log.read().strip()


def prepare(arguments, folder, problem):
    status, output = run_python(arguments, folder, PREPARE_SECONDS)
    if status != 0:
        sys.exit(f"gpu-check: {problem}\n{output[-2000:]}")
    return output


def add_to_python_path(folder):
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


def install(folder):
    wheel = max(HERE.parents[1].glob("dist/opscope-*.whl"), key=lambda path: path.stat().st_mtime, default=None)
    if wheel is not None:
        pip = ["-m", "pip", "install", "--quiet", "--no-index", "--no-deps", "--target", folder / "site", wheel]
        prepare([*pip, "--disable-pip-version-check"], folder, f"cannot install {wheel}")
        add_to_python_path(folder / "site")
    found = prepare(["-c", "import opscope; print(opscope.__file__)"], folder, f"there is no opscope; {PREPARE}")
    return wheel or found


def set_up(folder, log):
    for name in [name for name in os.environ if name.startswith("OPSCOPE_") or name == "TEARDOWN_CUPTI"]:
        if name not in ("OPSCOPE_CACHE", "OPSCOPE_CLOCK", "OPSCOPE_CUPTI", "OPSCOPE_CUDA_DRIVER"):
            del os.environ[name]
    os.environ["HF_HUB_OFFLINE"] = "1"
    add_to_python_path(HERE)
    log.add(f"opscope from {install(folder)}")
    log.add(prepare(["-c", DESCRIBE_GPU], folder, "there is no GPU that torch can use, so nothing was checked"))
    with ThreadPoolExecutor() as pool:
        for status, output in pool.map(lambda script: run_python(["-c", script], folder, PREPARE_SECONDS), WARM_UPS):
            if status != 0:
                log.add(f"a warm-up {describe_ending(status)}, and the cases will tell more:\n{output[-1000:]}")
            elif output:
                log.add(output.splitlines()[-1])


def find_cases(paths, words=()):
    """Returns (file, function name) pairs."""
    functions = [(path, node) for path in paths for node in ast.parse(path.read_text()).body]
    cases = [(path, node.name) for path, node in functions if getattr(node, "name", "").startswith("check_")]
    return [(path, name) for path, name in cases if not words or any(word in f"{path.stem} {name}" for word in words)]


def find_parts(names=(), words=()):
    """Returns, for each part that has any of the requested cases, those cases and the seconds that each may take."""
    parts = {
        part: (find_cases([HERE / f"case_{file}.py" for file in files], words), seconds)
        for part, (files, seconds) in PARTS.items()
        if not names or part in names
    }
    return {part: found for part, found in parts.items() if found[0]}


def describe_ending(status):
    return {None: "ran out of time", 0: "reported nothing"}.get(status, f"ended with exit status {status}")


def run_case(path, name, folder, seconds):
    """Returns its exit status, its rows as report.py writes them, and its output."""
    folder.mkdir()
    # It is imported by its name, so that the processes that it spawns can find its functions.
    script = (
        f"import faulthandler, sys; faulthandler.dump_traceback_later({max(seconds - 2, seconds / 2)}); "
        f"sys.path.insert(0, {str(path.parent)!r}); import {path.stem}; {path.stem}.{name}(); "
        "faulthandler.cancel_dump_traceback_later()"
    )
    status, output = run_python(["-u", "-X", "faulthandler", "-c", script], folder, seconds)
    (folder / "output.txt").write_text(output[-200_000:])
    lines = (folder / "rows.jsonl").read_text().splitlines() if (folder / "rows.jsonl").exists() else []
    return status, [json.loads(line) for line in lines], output


def run_part(cases, case_seconds, deadline, folder, log, archive):
    """Returns the number of claims that held, those that failed, and the number of cases that there was no time for."""
    passed, failed = 0, []
    for number, (path, name) in enumerate(cases):
        title, began = name.removeprefix("check_").replace("_", " "), time.monotonic()
        if began >= deadline:
            return passed, failed, len(cases) - number
        seconds = min(case_seconds, deadline - began)
        status, rows, output = run_case(path, name, folder / name, seconds)
        is_cut_short = status is None and seconds < case_seconds
        if not is_cut_short and (status != 0 or not rows):
            rows.append({"verdict": "FAIL", "claim": "runs to its end", "found": f"it {describe_ending(status)}"})
        failures = [f"{title}: {row['claim']} ({row['found'][:200]})" for row in rows if row["verdict"] == "FAIL"]
        held = sum(row["verdict"] == "ok" for row in rows)
        verdict = "FAIL" if failures else "cut" if is_cut_short else "ok" if held else "skip"
        log.add(f"{verdict:<5}{title} ({path.name}, {time.monotonic() - began:.0f} s)")
        for row in rows:
            log.add(f"     {row['verdict']:<5}{row['claim']}: {row['found']}", shown=row["verdict"] != "ok")
        for line in output.splitlines()[-8:] if failures else []:
            log.add(f"     | {line[:160]}")
        for left_out in archive.add_case(folder / name, "failed" if failures or is_cut_short else "passed"):
            log.add(f"     no room in the archive for {left_out}", shown=False)
        passed += held
        failed += failures
        if is_cut_short:
            return passed, failed, len(cases) - number
    return passed, failed, 0


def run_parts(parts, began, deadline, folder, log, archive):
    """Ends with the verdict, and returns the exit status."""
    lines, failures, unfinished = [], [], []
    for part, (cases, case_seconds) in parts.items():
        log.add(f"\n{part}")
        limit = min(deadline, began + PART_SECONDS)
        passed, failed, not_run = run_part(cases, case_seconds, limit, folder, log, archive)
        rest = f", no time for {not_run} of {len(cases)} cases" if not_run else ""
        lines.append(f"  {part:<9}{passed} passed, {len(failed)} failed{rest} ({time.monotonic() - began:.0f} s)")
        failures += failed
        unfinished += [part] * bool(not_run)
        began = time.monotonic()
    log.add(f"\ngpu-check: {'FAILED' if failures else 'UNFINISHED' if unfinished else 'PASSED'}")
    for line in lines:
        log.add(line)
    for number, failure in enumerate(failures):
        log.add(f"  FAIL {failure}", shown=number < MOST_FAILURES_SHOWN)
    if unfinished:
        log.add(f'  For the rest: make gpu-check PARTS="{" ".join(unfinished)}"')
    log.add(f"  The whole log and the traces are in {archive.path}")
    return 1 if failures or unfinished else 0


def main():
    began = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only the cases whose names hold one of these")
    parser.add_argument("--part", action="append", choices=PARTS, help="run only this part; it can be repeated")
    parser.add_argument("--archive", type=Path, default=Path("build/gpu-check.zip"), help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=9.5, help="the limit of the whole run; default: %(default)s")
    parser.add_argument("--keep", type=Path, help="a new folder in which to leave all the recordings and traces")
    arguments = parser.parse_args()
    parts = find_parts(arguments.part, arguments.words) or parser.error("no case has such a name")
    if not any(map(os.path.exists, DRIVER_FILES)):
        sys.exit("gpu-check: there is no NVIDIA GPU on this machine, so nothing was checked")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("gpu-check: it was stopped"))
    log, archive = Log(), Archive(arguments.archive)
    with tempfile.TemporaryDirectory() as temporary:
        try:
            folder = (arguments.keep or Path(temporary) / "cases").resolve()
            folder.mkdir(parents=True)
            set_up(Path(temporary), log)
            return run_parts(parts, began, began + 60 * arguments.minutes, folder, log, archive)
        except SystemExit as ending:
            log.add(str(ending), shown=False)
            raise
        finally:
            archive.add("log.txt", "\n".join(log.lines) + "\n")


if __name__ == "__main__":
    sys.exit(main())

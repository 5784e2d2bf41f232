"""What the sampler costs and how close its shares are to the truth, beside py-spy."""

from __future__ import annotations

import contextlib
import functools
import os
import shutil
import signal
import statistics
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch

import opscope
from harness import heading, in_child, row, spread

THREADS, FRAMES, IDLE_THREADS, RATE = 8, 100, 500, 100
COST_SECONDS, SHARE_SECONDS = 8, 10


def cpu_seconds(task: Path) -> float:
    return int((task / "schedstat").read_text().split()[0]) / 1e9


def tasks_of(pid: int, name: str = "") -> list[Path]:
    return [task for task in Path(f"/proc/{pid}/task").iterdir() if (task / "comm").read_text().startswith(name)]


@contextlib.contextmanager
def unprofiled(_: Path) -> Iterator[list[Path]]:
    yield []


@contextlib.contextmanager
def with_opscope(folder: Path) -> Iterator[list[Path]]:
    with opscope.profile(folder / "sampling.opscope"):
        time.sleep(0.5)
        yield tasks_of(os.getpid(), "opscope-sampler")


@contextlib.contextmanager
def with_py_spy(folder: Path, *flags: str) -> Iterator[list[Path]]:
    command = ["py-spy", "record", f"--pid={os.getpid()}", f"--rate={RATE}", "--format=raw", "--idle", *flags]
    with subprocess.Popen([*command, f"--output={folder}/py-spy.txt"], stdout=subprocess.DEVNULL) as spy:
        time.sleep(0.5)
        yield tasks_of(spy.pid)
        spy.send_signal(signal.SIGINT)


Profiler = Callable[[Path], contextlib.AbstractContextManager[list[Path]]]


def at_depth(depth: int, work: Callable[[], object]) -> object:
    return at_depth(depth - 1, work) if depth > 0 else work()


class Cost(NamedTuple):
    cpu_percent: float  # Of the sampler.
    stalled_percent: float  # Of the job's thread.
    bytes_per_hour: float
    rate: float


def stalled_share(seconds: float) -> float:
    """Reads the clock in a loop, and returns the share of the time that went to pauses of more than 5 us."""
    clock, stalled_ns = time.perf_counter_ns, 0
    began_ns = last_ns = clock()
    while last_ns - began_ns < seconds * 1e9:
        now_ns = clock()
        if now_ns - last_ns > 5000:
            stalled_ns += now_ns - last_ns
        last_ns = now_ns
    return stalled_ns / (last_ns - began_ns)


def cost_of(profiler: Profiler, folder: Path, busy: bool, idle_threads: int) -> Cost:
    """With `busy`, all the deep threads run Python and take turns at the GIL. Otherwise only the main one runs."""
    go, done = threading.Event(), threading.Event()

    def compute() -> None:
        go.wait()
        while not done.is_set():
            at_depth(3, lambda: sum(range(100)))

    depths = [FRAMES] * (THREADS - 1) + [0] * idle_threads
    for depth in depths:
        threading.Thread(target=at_depth, args=(depth, compute if busy and depth else done.wait), daemon=True).start()
    with profiler(folder) as tasks:
        torch.ones(1)
        before, began = sum(map(cpu_seconds, tasks)), time.monotonic()
        go.set()
        stalled = at_depth(FRAMES, lambda: stalled_share(COST_SECONDS))
        done.set()
        used, seconds = sum(map(cpu_seconds, tasks)) - before, time.monotonic() - began
    size = rate = 0.0
    if profiler is with_opscope:
        trace = opscope.load(folder / "sampling.opscope")
        size = trace.info()["size_bytes"] * 3600e9 / trace.info()["duration_ns"]
        rows = trace.summary(by="function").rows
        rate = next(one["samples"] for one in rows if one["name"] == "stalled_share") / seconds
    assert isinstance(stalled, float)
    return Cost(100 * used / seconds, 100 * stalled, size, rate)


def planted_shares(folder: Path, period: float) -> tuple[dict[str, float], ...]:
    """Runs three functions in a loop of this period. Returns their shares by the clock, by opscope and by py-spy."""

    def half(until: float) -> None:
        while time.monotonic() < until:
            pass

    def third(until: float) -> None:
        while time.monotonic() < until:
            pass

    def sixth(until: float) -> None:
        time.sleep(max(0.0, until - time.monotonic()))

    truth: Counter[str] = Counter()
    with with_py_spy(folder, "--nonblocking") if shutil.which("py-spy") else unprofiled(folder), with_opscope(folder):
        zero = time.monotonic()
        for turn in range(int(SHARE_SECONDS / period)):
            for function, end in ((half, 1 / 2), (third, 5 / 6), (sixth, 1)):
                before_ns = time.monotonic_ns()
                function(zero + (turn + end) * period)
                truth[function.__name__] += time.monotonic_ns() - before_ns
    rows = opscope.load(folder / "sampling.opscope").summary(by="function").rows
    ours = {one["name"]: one["total_ns"] for one in rows if one["name"] in truth}
    theirs: Counter[str] = Counter()
    for line in (folder / "py-spy.txt").read_text().splitlines() if shutil.which("py-spy") else []:
        if (name := line.rpartition(";")[2].partition(" ")[0].rpartition(".")[2]) in truth:
            theirs[name] += int(line.split()[-1])
    return tuple({name: 100 * times[name] / sum(times.values()) for name in times} for times in (truth, ours, theirs))


def measure_costs(folder: Path, rounds: int) -> None:
    profilers: dict[str, Profiler] = {"unprofiled": unprofiled, "opscope": with_opscope}
    if shutil.which("py-spy"):
        profilers |= {"py-spy": with_py_spy, "py-spy, nonblocking": lambda at: with_py_spy(at, "--nonblocking")}
    for busy in (False, True):
        heading(f"Sampling {THREADS} threads of {FRAMES} frames, {'all' if busy else 'one'} running")
        cases = [(name, 0) for name in profilers if not busy or name != "unprofiled"] + [("opscope", IDLE_THREADS)]
        runs = [[in_child(cost_of, profilers[name], folder, busy, idle) for name, idle in cases] for _ in range(rounds)]
        costs = dict(zip(cases, zip(*runs, strict=True), strict=True))
        middle = {case: Cost(*map(statistics.median, zip(*ones, strict=True))) for case, ones in costs.items()}
        for (name, idle), ones in costs.items():
            if name == "unprofiled":
                continue
            limit = 2 * middle["opscope", 0].cpu_percent if idle else 1
            label = f"{name}{f' with {idle} idle threads' if idle else ''}: % of a core"
            met = middle[name, idle].cpu_percent < limit if name == "opscope" else None
            row(label, spread([one.cpu_percent for one in ones], 2), f"under {limit:.2f}", met)
            if not busy and not idle:
                added = [
                    a.stalled_percent - b.stalled_percent for a, b in zip(ones, costs["unprofiled", 0], strict=True)
                ]
                met = statistics.median(added) < 0.3 if name == "opscope" else None
                row(f"{name}: % of the job's time", spread(added, 2), "under 0.3", met)
        row("opscope: samples a second", f"{middle['opscope', 0].rate:.0f}")
        size = middle["opscope", 0].bytes_per_hour / 1e6
        row("opscope: MB an hour, with the counters", f"{size:.1f}", "under 20", size < 20)


def measure(folder: Path, rounds: int) -> None:
    measure_costs(folder, rounds)
    heading(f"Shares of three functions in {SHARE_SECONDS} s: the largest error, in points")
    for label, period in (("73 ms loop", 0.073), ("10 ms loop", 1 / RATE)):
        runs = [in_child(functools.partial(planted_shares, folder, period)) for _ in range(rounds)]
        for name, first, second in (("opscope, clock", 1, 0), ("opscope, py-spy", 1, 2), ("py-spy, clock", 2, 0)):
            if runs[0][first] and runs[0][second]:
                errors = [max(abs(run[first][key] - run[second][key]) for key in run[0]) for run in runs]
                row(f"{label}: {name}", spread(errors, 1), "3", statistics.median(errors) <= 3 if first == 1 else None)

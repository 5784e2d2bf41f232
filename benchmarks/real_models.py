"""How much flight mode slows real models with their trained weights, which the first run downloads."""

from __future__ import annotations

import ctypes
import itertools
import math
import os
import random
import statistics
import time
from collections.abc import Callable

import torch

import opscope
from harness import heading, in_child, row
from overhead import EMPTY, NOISE, Setups, count_operators, cpu_ns, own_thread_clocks
from workloads import Work, distilgpt2_decoding, resnet18_training

UNPROFILED = "unprofiled"
FLIGHT = "opscope, flight mode"
MAX_PERCENT = 0.5
MODELS = {"distilgpt2 decoding": distilgpt2_decoding, "ResNet-18 training": resnet18_training}


def keep_freed_memory() -> None:
    """Stops malloc from returning memory to the system.

    Page faults for fresh activations would double the noise. Avoiding them also makes a step shorter.
    """
    trim_threshold, mmap_threshold = -1, -3
    ctypes.CDLL(None).mallopt(trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(mmap_threshold, 32 << 20)


def share_of_own_threads(work: Work, seconds: float) -> float:
    """Returns the share of one core that opscope's own threads use.

    In flight mode those threads run on timers, which switching the profiler on and off would disturb. So they are
    measured over one long stretch.
    """
    opscope.enable()
    clocks = own_thread_clocks().values()
    before, began = cpu_ns(clocks), time.perf_counter_ns()
    while (took := time.perf_counter_ns() - began) < seconds * 1e9:
        work()
    return (cpu_ns(clocks) - before) / took


def take_turns(
    setups: Setups, make_work: Callable[[], Work], threads: int, seconds: float
) -> tuple[dict[str, list[float]], int, float]:
    """Times the cases in turns, all in this process, because separate processes differ by more than 1%.

    Returns each case's time in each turn, the number of operators in a turn, and the share of a core that opscope's
    threads used. During the other cases opscope is disabled, which removes its hook from LibTorch.
    """
    keep_freed_memory()
    torch.set_num_threads(threads)
    work = make_work()
    work()
    operators = count_operators(setups, work)
    opscope.start(setups.output, mode="flight", paused=True)
    switches: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        UNPROFILED: (lambda: None, lambda: None),
        NOISE: (lambda: None, lambda: None),
        EMPTY: (setups.native.add_empty_callback, setups.native.remove_callback),
        FLIGHT: (opscope.enable, opscope.disable),
    }
    times: dict[str, list[float]] = {name: [] for name in switches}
    order, end = random.Random(0), time.monotonic() + seconds
    while time.monotonic() < end or len(times[FLIGHT]) < 10:
        for name in order.sample(list(switches), len(switches)):
            switch_on, switch_off = switches[name]
            switch_on()
            start = time.perf_counter_ns()
            work()
            times[name].append(time.perf_counter_ns() - start)
            switch_off()
    busy = share_of_own_threads(work, seconds / 8)
    times[FLIGHT] = [took * (1 + busy) for took in times[FLIGHT]]
    opscope.stop()
    return times, operators, busy


def median_and_interval(samples: list[float]) -> tuple[float, float, float]:
    """Returns the median and the two ends of its 95% confidence interval."""
    ordered = sorted(samples)
    reach = math.ceil(0.98 * math.sqrt(len(ordered)))
    middle = len(ordered) // 2
    return statistics.median(ordered), ordered[middle - reach], ordered[middle + reach]


def measure(setups: Setups, seconds: float) -> None:
    for (title, make_work), threads in itertools.product(MODELS.items(), sorted({1, len(os.sched_getaffinity(0))})):
        times, operators, busy = in_child(take_turns, setups, make_work, threads, seconds)
        heading(
            f"{title}: % slower than {statistics.median(times[UNPROFILED]) / 1e6:,.1f} ms for {operators:,} operators"
            f" (threads: {threads}, {len(times[FLIGHT])} turns, 95% interval)"
        )
        for name in (NOISE, EMPTY, FLIGHT):
            slower = [100 * (a / b - 1) for a, b in zip(times[name], times[UNPROFILED], strict=True)]
            median, low, high = median_and_interval(slower)
            target = f"under {MAX_PERCENT}%" + (
                " (the interval is too wide to tell)" if low < MAX_PERCENT <= high else ""
            )
            row(name, f"{median:.2f} ({low:.2f} to {high:.2f})", target, high < MAX_PERCENT if name == FLIGHT else None)
        row("  of which its own threads", f"{100 * busy:.2f}")

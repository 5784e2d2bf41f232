"""CPU time added per operator when two threads are busy at once, and when one is."""

from __future__ import annotations

import functools
import os
import random
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from harness import heading, row, spread
from overhead import BASELINE, EMPTY, NOISE, Setups, Stop, one_round, per_operator
from workloads import Work

OPERATORS = 8000  # For each thread, in each turn.


def on_threads(setups: Setups, count: int) -> Work:
    """Returns work that runs the C++ loop, without the GIL, on `count` pinned threads and returns their CPU time."""
    cores = sorted(os.sched_getaffinity(0))[:count]

    @functools.cache  # Threads do not outlive a fork, so each child starts its own.
    def workers() -> list[ThreadPoolExecutor]:
        return [ThreadPoolExecutor(1, initializer=os.sched_setaffinity, initargs=(0, {core})) for core in cores]

    def run() -> int:
        start = time.thread_time_ns()
        setups.native.run_small_operators(OPERATORS)
        return time.thread_time_ns() - start

    return lambda: sum(future.result() for future in [worker.submit(run) for worker in workers()])


def measure(setups: Setups, rounds: int) -> None:
    if len(os.sched_getaffinity(0)) < 2:
        heading("Two busy threads are not measured: there is one core")
        return
    cases: dict[str, Callable[[], Stop]] = {
        BASELINE: setups.not_loaded,
        NOISE: setups.not_loaded,
        EMPTY: setups.empty_callback,
        "opscope": setups.opscope,
    }
    setups.native.run_small_operators(4)  # Loads the library. One that is loaded after the start takes the callback.
    order = random.Random(0)
    alone, together = on_threads(setups, 1), on_threads(setups, 2)
    pairs = [[one_round(cases, work, order) for work in (alone, together)] for _ in range(rounds)]
    one, two = (per_operator([pair[count - 1] for pair in pairs], count * OPERATORS) for count in (1, 2))
    for label, figures in (("One busy thread", one), ("Two busy threads", two)):
        heading(f"{label}: ns of CPU time added per operator, to {figures.median[BASELINE]:,.0f} ns ({rounds} rounds)")
        for name in (NOISE, EMPTY, "opscope"):
            row(name, spread(figures.added[name]))
    more = two.median["opscope"] - one.median["opscope"]
    row("opscope, two threads less one", f"{more:,.0f}", "within noise", more <= max(one.noise, two.noise))

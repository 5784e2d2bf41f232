"""Time added per operator, by opscope, by torch.profiler and by a callback that does nothing."""

from __future__ import annotations

import ctypes
import functools
import gc
import os
import random
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import torch

import opscope
from harness import Child, heading, in_child, row, spread
from workloads import Work

Stop = Callable[[], object]
SLICES = 64
BASELINE = "not loaded"
NOISE = "unprofiled again (the noise)"
EMPTY = "empty callback"
CALLBACK = "opscope, hook=callback"
TOP = "opscope, level=top"
SAMPLER = "opscope-sampler"


class Setups:
    """The cases to measure. Each method runs in a fresh child, sets up its case, and returns a function to stop it."""

    def __init__(self, folder: Path, build: Path) -> None:
        self.output = folder / "overhead.opscope"
        self.build = build

    @functools.cached_property
    def native(self) -> ctypes.CDLL:
        return ctypes.CDLL(str(self.build / "lib/libbench_native.so"))

    def not_loaded(self) -> Stop:
        return lambda: None

    def empty_callback(self) -> Stop:
        self.native.add_empty_callback()
        return lambda: None

    def boxing_callback(self) -> Stop:
        self.native.add_boxing_callback()
        return lambda: None

    def torch_profiler(self, **options: bool) -> Stop:
        torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], **options).start()
        return lambda: None  # The cost of stopping it is measured separately.

    def opscope(self, **options: object) -> Stop:
        recording = opscope.start(self.output, **options)

        def stop() -> None:
            opscope.stop()
            assert opscope.load(recording).info()["dropped"] == 0, "dropping spans would pass for speed"

        return stop

    def disabled(self, **options: object) -> Stop:
        stop = self.opscope(**options)
        opscope.disable()
        return stop

    def stopped(self, **options: object) -> Stop:
        opscope.start(self.output, **options)
        opscope.stop()
        return lambda: None


def own_thread_clocks() -> dict[str, int]:
    """The clock that gives the CPU time of each thread that opscope has started."""
    names = {int(task.name): (task / "comm").read_text().strip() for task in Path("/proc/self/task").iterdir()}
    # `~tid << 3 | 6` is Linux's clock id for the CPU time of a thread.
    return {name: ~tid << 3 | 6 for tid, name in names.items() if name.startswith("opscope-")}


def cpu_ns(clocks: Iterable[int]) -> int:
    return sum(map(time.clock_gettime_ns, clocks))


def randomize_heap(seed: int) -> list[bytes]:
    """Fragments the heap at random. The caller must keep the result alive.

    Where a tensor's memory happens to lie changes the loop's time by tens of ns. A different heap in each child turns
    that from a bias into noise.
    """
    sizes = random.Random(seed)
    return [bytes(sizes.randrange(16, 2000)) for _ in range(sizes.randrange(200, 2000))][::2]


def slices(setup: Callable[[], Stop], work: Work, seed: int) -> Iterator[float]:
    """Runs one case, a slice of work at a time.

    Yields 0 after the warm-up, then the time of each slice, and finally the CPU time per slice of opscope's own
    threads. All times are in ns.
    """
    gc.disable()
    stop = setup()
    _held = randomize_heap(seed)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})  # This thread only: every case gets the same core.
    for _ in range(3):  # Warms up, and takes the copy-on-write faults that follow the fork.
        work()
    clocks = own_thread_clocks()
    # The sampler runs on a timer, also while other cases take their turns. So it counts only in this case's turns.
    sampler = [clocks.pop(SAMPLER)] if SAMPLER in clocks else []
    others = -cpu_ns(clocks.values())
    yield 0
    for _ in range(SLICES):
        others -= cpu_ns(sampler)
        start = time.perf_counter_ns()
        cost = work()
        took = time.perf_counter_ns() - start
        others += cpu_ns(sampler)
        yield cost or took
    others += cpu_ns(clocks.values())
    stop()
    yield others / SLICES


def one_round(cases: dict[str, Callable[[], Stop]], work: Work, order: random.Random) -> dict[str, tuple[float, float]]:
    """Runs the cases in turns of a few milliseconds, so that changes in the machine's speed affect them all alike."""
    children = {
        name: Child(slices(cases[name], work, order.getrandbits(32))) for name in order.sample(list(cases), len(cases))
    }
    times: dict[str, list[float]] = {name: [] for name in cases}
    for child in children.values():
        child.step()
    for _ in range(SLICES):
        for name in order.sample(list(cases), len(cases)):
            times[name].append(children[name].step())
    result = {}
    for name, child in children.items():
        baseline = [0.0] * SLICES if name == BASELINE else times[BASELINE]
        result[name] = statistics.median(a - b for a, b in zip(times[name], baseline, strict=True)), child.step()
        child.close()
    return result


def count_operators(setups: Setups, work: Work) -> int:
    with opscope.profile(setups.output) as profile:
        work()
    return int(profile.info()["spans"])


class Rounds(NamedTuple):
    results: list[dict[str, tuple[float, float]]]
    added: dict[str, list[float]]  # In ns per operator, for each round.
    median: dict[str, float]
    noise: float  # A median up to this size is within the noise.

    def beyond(self, name: str, floor: str) -> list[float]:
        return [a - b for a, b in zip(self.added[name], self.added[floor], strict=True)]


def run_rounds(cases: dict[str, Callable[[], Stop]], work: Work, rounds: int, operators: int) -> Rounds:
    order = random.Random(0)
    return per_operator([one_round(cases, work, order) for _ in range(rounds)], operators)


def per_operator(results: list[dict[str, tuple[float, float]]], operators: int) -> Rounds:
    added = {name: [sum(result[name]) / operators for result in results] for name in results[0]}
    median = {name: statistics.median(samples) for name, samples in added.items()}
    low, _, high = statistics.quantiles(added[NOISE], n=4)
    return Rounds(results, added, median, max(abs(low), abs(high)))


def measure(title: str, setups: Setups, work: Work, rounds: int, max_ratios: dict[str, float]) -> None:
    """`max_ratios` has the targets: the largest share of torch.profiler's cost that a case may have."""
    work()
    operators = in_child(count_operators, setups, work)
    cases: dict[str, Callable[[], Stop]] = {
        BASELINE: setups.not_loaded,
        NOISE: setups.not_loaded,
        "opscope, disabled": setups.disabled,
        "opscope, after stop": setups.stopped,
        EMPTY: setups.empty_callback,
        "opscope": setups.opscope,
        CALLBACK: lambda: setups.opscope(hook="callback"),
        "opscope, flight mode": lambda: setups.opscope(mode="flight"),
        "opscope, stats mode": lambda: setups.opscope(mode="stats"),
        "opscope, stats mode, sample=1%": lambda: setups.opscope(mode="stats", sample="1%"),
        TOP: lambda: setups.opscope(level="top"),
        "opscope, level=scopes": lambda: setups.opscope(level="scopes"),
        "torch.profiler": setups.torch_profiler,
    }
    results, added, median, noise = figures = run_rounds(cases, work, rounds, operators)
    heading(f"{title}: ns added per operator, to {median[BASELINE]:,.0f} ns ({rounds} rounds)")
    for name in list(cases)[1:]:
        if name in ("opscope, disabled", "opscope, after stop"):
            row(name, spread(added[name]), "within noise", abs(median[name]) <= noise)
        elif name.endswith("mode"):
            row(name, spread(added[name]), "no more than trace mode", median[name] <= median["opscope"])
        else:
            row(name, spread(added[name]))
        if name == "opscope":
            row("  of which opscope's own threads", spread([result[name][1] / operators for result in results]))
    beyond = figures.beyond(CALLBACK, EMPTY)
    row("hook=callback, beyond an empty callback", spread(beyond), "at most 60", statistics.median(beyond) <= 60)
    targets = {CALLBACK: 0.40, **max_ratios}
    for name in (EMPTY, CALLBACK, "opscope", TOP):
        ratio, target = median[name] / median["torch.profiler"], targets.get(name)
        row(f"{name} / torch.profiler", f"{ratio:.2f}", f"at most {target}", ratio <= target if target else None)

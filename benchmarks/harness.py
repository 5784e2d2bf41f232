"""What the benchmarks share: isolated samples, their spread, and the table of results."""

from __future__ import annotations

import contextlib
import multiprocessing
import os
import statistics
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

Result = TypeVar("Result")


class Child:
    """Runs a generator in a forked child, one step at a time.

    Forking gives every child the same memory layout, and lets each one start with no profiler loaded.
    """

    def __init__(self, steps: Iterator[Any]) -> None:
        sys.stdout.flush()
        self._pipe, theirs = multiprocessing.Pipe()
        self._pid = os.fork()
        if self._pid != 0:
            return
        try:
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # torch.profiler logs each start.
            while theirs.recv():
                theirs.send((True, next(steps)))
        except BaseException:
            theirs.send((False, traceback.format_exc()))
        finally:
            os._exit(0)

    def step(self) -> Any:
        self._pipe.send(True)
        succeeded, value = self._pipe.recv()
        if not succeeded:
            raise RuntimeError(value)
        return value

    def close(self) -> None:
        self._pipe.send(False)
        os.waitpid(self._pid, 0)


def in_child(function: Callable[..., Result], *arguments: object) -> Result:
    with contextlib.closing(Child(function(*arguments) for _ in range(1))) as child:
        return cast(Result, child.step())


def spread(samples: Sequence[float], digits: int = 0) -> str:
    """Formats the samples as "median (lower quartile to upper quartile)"."""
    low, middle, high = statistics.quantiles(samples, n=4, method="inclusive")
    return f"{middle:,.{digits}f} ({low:,.{digits}f} to {high:,.{digits}f})"


def memory_mib(field: str) -> float:
    """Returns a field of /proc/self/status, such as VmRSS or VmHWM, in MiB."""
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024


def heading(text: str) -> None:
    print(f"\n{text}", flush=True)


def row(label: str, figure: str, target: str = "", met: bool | None = None) -> None:
    verdict = "" if met is None else f"{'met' if met else 'MISSED'}: {target}"
    print(f"  {label:<44}{figure:<36}{verdict}".rstrip(), flush=True)

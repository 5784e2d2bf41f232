"""What a scrape of `opscope metrics` takes after a short and after a long run, and what it costs the job's thread."""

from __future__ import annotations

import os
import statistics
import subprocess
import time
import urllib.request
from collections.abc import Callable
from pathlib import Path

import torch

import opscope
from harness import heading, in_child, row, spread
from scale import MILLION, seconds
from viewer import COMMAND
from workloads import small_operators

DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))
SCRAPER = "while true; do {} metrics {} > /dev/null; done"


def scrapes(rounds: int) -> tuple[list[float], list[float]]:
    """Returns the ms of single commands, and of scrapes of a listener, with 20,000 operators before each."""
    command, work = [COMMAND, "metrics", str(os.getpid())], small_operators(20_000)

    def timed(scrape: Callable[[], object]) -> list[float]:
        return [work() or 1000 * seconds(scrape) for _ in range(rounds)]

    once = timed(lambda: subprocess.check_output(command))
    with subprocess.Popen([*command, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE, text=True) as listener:
        url = listener.stdout.readline().strip()
        listening = timed(lambda: DIRECT.open(url).read())
        listener.terminate()
    return once, listening


def after_short_and_long(folder: Path, mode: str, rounds: int) -> list[tuple[list[float], list[float]]]:
    tensors, results = [torch.ones(1)] * 999, []
    with opscope.profile(folder / "scraped.opscope", mode=mode):
        for operators in (3 * MILLION, 57 * MILLION):
            for _ in range(operators // 1000):
                torch._foreach_zero_(tensors)
                opscope.step()
            results.append(scrapes(rounds))
    return results


def cost_to_job(folder: Path) -> tuple[float, float]:
    """Returns the CPU seconds that the job's thread takes for its work while its own recording is scraped without a
    pause, and while another process's is. That gives both cases the same neighbour on the machine."""
    work = small_operators(200_000)
    other = os.fork()
    with opscope.profile(folder / "scraped-{pid}.opscope"):
        for _ in range(3):
            work()
        if other == 0:
            time.sleep(3600)
        times: dict[int, list[float]] = {os.getpid(): [], other: []}
        for pid in list(times) * 15:
            with subprocess.Popen(["sh", "-c", SCRAPER.format(COMMAND, pid)], stderr=subprocess.DEVNULL) as scraper:
                began = time.thread_time()
                work()
                times[pid].append(time.thread_time() - began)
                scraper.terminate()
        os.kill(other, 9)
    own, beside = map(statistics.median, times.values())
    return own, beside


def measure(folder: Path, rounds: int) -> None:
    heading(f"A scrape after 3 and after 60 million operators, in ms ({rounds} rounds)")
    for mode in ("trace", "flight", "stats"):
        short, long = in_child(after_short_and_long, folder, mode, rounds)
        for label, before, after in zip(("one command", "with --listen"), short, long, strict=True):
            growth = statistics.median(after) / statistics.median(before)
            row(f"{mode}, {label}", f"{spread(before)}, {spread(after)}", f"no slower ({growth:.2f} x)", growth < 1.25)
    own, beside = in_child(cost_to_job, folder)
    row("the job's thread while it is scraped", f"{own / beside:.3f} x", "no slower", own / beside < 1.03)

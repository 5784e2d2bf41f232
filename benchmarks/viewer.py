"""`opscope view` in Chromium, on recordings of a million and of a hundred million spans."""

from __future__ import annotations

import contextlib
import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from playwright.sync_api import sync_playwright

import opscope
from harness import heading, in_child, row, spread
from scale import MILLION, seconds

COMMAND = Path(opscope.__file__).parent / "bin" / "opscope"
# From the change of the view until the frame after the server's answer has been drawn.
MOVE = """async ([from, length]) => {
    const began = performance.now();
    await timeline.look(from, length);
    await new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)));
    return performance.now() - began;
}"""


def record(path: Path, spans: int) -> None:
    """Steps of 5,000 spans, up to six deep. Most come from one operator that calls many, which is fast to record."""
    layer, batch, tensors = torch.nn.Linear(4, 4), torch.ones(2, 4), [torch.ones(1)] * 490
    with opscope.profile(path) as profile, torch.no_grad():
        for _ in range(spans // 5000):
            for number in range(10):
                with opscope.scope(f"layer {number}"):
                    layer(batch)
                    torch._foreach_zero_(tensors)
            opscope.step()
    info = profile.info()
    assert info["dropped"] == 0 and info["spans"] >= spans, info


@contextlib.contextmanager
def viewing(page: Any, path: Path) -> Iterator[tuple[int, float]]:
    """Yields the server's pid, and the seconds from its start to the first picture."""
    began = time.perf_counter()
    environment = {**os.environ, "OPSCOPE_CACHE": str(path.parent / "cache")}
    with subprocess.Popen([COMMAND, "view", path, "--no-browser"], stdout=subprocess.PIPE, env=environment) as server:
        try:
            page.goto(server.stdout.readline().decode().strip())
            page.wait_for_function("() => document.querySelector('.tracks canvas').dataset.shows", polling=20)
            yield server.pid, time.perf_counter() - began
        finally:
            server.terminate()


def moves(page: Any) -> list[float]:
    """Returns the ms of zooms from the whole run down to 20 us, and of a pan after each, around random moments."""
    choose, whole = random.Random(0), page.evaluate("timeline.excerpt.length_ns")
    times = []
    for _ in range(5):
        middle, length = choose.uniform(0.1, 0.9) * whole, whole
        while length > 20_000:
            times += [page.evaluate(MOVE, [middle - shift * length, length]) for shift in (0.5, 0.2)]
            length /= 3
    return times


def measure(folder: Path) -> None:
    heading("`opscope view`")
    medians = []
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.set_default_timeout(0)
        for millions in (1, 100):
            in_child(record, path := folder / "viewed.opscope", millions * MILLION)
            info = seconds(lambda: subprocess.run([COMMAND, "info", path], stdout=subprocess.DEVNULL, check=True))
            with viewing(page, path) as (pid, first):
                findings = first + seconds(lambda: page.wait_for_selector("#findings li"))
                while page.evaluate("ask('status')")["work"]:
                    time.sleep(0.5)
                times = moves(page)
                status = Path(f"/proc/{pid}/status").read_text()
            with viewing(page, path) as (_, second):
                pass
            medians.append(statistics.median(times))
            row(f"{millions} million spans: a pan or a zoom, in ms", f"{spread(times)}, at most {max(times):.0f}")
        peak = int(status.partition("VmHWM:")[2].split()[0]) / 1024
    growth = medians[1] / medians[0]
    row(
        "100 million against 1 million",
        f"{growth:.2f} x",
        "at most 2 x, about 100 ms",
        growth <= 2 and medians[1] < 150,
    )
    row("`opscope info`", f"{info:.1f} s")
    row("first picture", f"{first:.1f} s, {first / info:.1f} x", "under 3 x", first < 3 * info)
    row("first picture, the second time", f"{second:.2f} s", "under a second", second < 1)
    row("findings", f"{findings:.0f} s")
    row("peak memory", f"{peak:.0f} MiB", "under 500 MiB", peak < 500)
    cached = sum(file.stat().st_size for file in (folder / "cache/views").iterdir())
    row("cache", f"{cached / (101 * MILLION):.1f} bytes a span")

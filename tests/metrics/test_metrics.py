"""`opscope metrics` and `top` on running jobs. Prometheus's own client library parses the text."""

import contextlib
import fcntl
import gc
import json
import os
import pty
import struct
import subprocess
import termios
import time
from pathlib import Path

import pytest
import torch
from prometheus_client.parser import text_string_to_metric_families

import opscope
from support.commands import OPSCOPE, cli, info, rows
from support.jobs import fork, status_of, wait_for
from support.servers import fetch, serving

ODD_NAME = 'request "x"\\\n\udcff'


class Metrics(list):
    def __init__(self, text):
        super().__init__(sample for family in text_string_to_metric_families(text) for sample in family.samples)
        assert len({(sample.name, *sorted(sample.labels.items())) for sample in self}) == len(self)

    def __call__(self, name, **labels):
        (value,) = [s.value for s in self if s.name == f"opscope_{name}" and labels.items() <= s.labels.items()]
        return value


def scraped():
    return Metrics(cli("metrics", os.getpid()).stdout)


@pytest.mark.parametrize("mode", ["trace", "flight", "stats"])
def test_the_figures_are_the_clocks_and_the_summarys(mode):
    matrix = torch.ones(200, 200)
    with opscope.profile("run.opscope", mode=mode, memory=mode != "stats"):
        began = time.monotonic()
        opscope.step()
        for _ in range(5):
            kept = matrix.mm(matrix)
            time.sleep(0.012)
            opscope.step()
        stepped = time.monotonic() - began
        for _ in range(3):
            with opscope.scope(ODD_NAME):
                time.sleep(0.004)
        elapsed = time.monotonic() - began
        metrics = scraped()
        assert metrics("resident_memory_bytes") > 100e6
    assert (metrics("step_duration_seconds_count"), metrics("step_duration_seconds_bucket", le="0.01")) == (5, 0)
    assert 0.06 <= metrics("step_duration_seconds_sum") <= stepped
    assert metrics("request_duration_seconds_bucket", le="+Inf") == 3
    assert 0.012 <= metrics("request_duration_seconds_sum") <= elapsed - stepped
    assert metrics("operator_calls_total", operator="aten::mm") == 5
    self_ns = rows("run.opscope")["aten::mm"]["self_ns"]
    assert metrics("operator_seconds_total", operator="aten::mm") == pytest.approx(self_ns / 1e9, rel=0.01)
    assert metrics("time_seconds_total", part="compute") == pytest.approx(self_ns / 1e9, rel=0.1)
    assert metrics("time_seconds_total", part="idle") >= 0.05
    assert (metrics("dropped_spans_total"), metrics("enabled", mode=mode), metrics("processes")) == (0, 1, 1)
    assert mode == "stats" or metrics("allocated_memory_bytes", device="cpu") == kept.nbytes


@pytest.mark.parametrize("mode", ["trace", "flight", "stats"])
def test_a_listener_counts_every_call_once_and_outlives_a_restart(mode):
    tensors = [torch.ones(1)] * 1000
    with serving("metrics", os.getpid(), "--listen", "127.0.0.1:0") as url:

        def now():
            return Metrics(fetch(url)[1].decode())

        assert now()("processes") == 0
        for _ in range(2):
            with opscope.profile("run.opscope", mode=mode, buffer="2MB"):
                for turn in range(1, 5):
                    for _ in range(20):
                        torch._foreach_zero_(tensors)
                    time.sleep(0.01)
                    calls = now()("operator_calls_total", operator="aten::zero_")
                    assert calls == pytest.approx(20_000 * turn, rel=0.002)
        assert fetch(url.replace("metrics", "other"))[0] == 404


def test_stalls_of_start_up_count_too():
    with opscope.profile("run.opscope"):
        gc.collect()
        for _ in range(6):
            torch.ones(1)
            opscope.step()
        metrics = scraped()
    collecting = sum(row["total_ns"] for name, row in rows("run.opscope").items() if "garbage" in name) / 1e9
    assert collecting / 2 < metrics("stall_seconds_total", cause="garbage_collection") < collecting * 1.01


def test_the_number_of_series_is_bounded_and_losses_are_counted():
    library = torch.library.Library("many", "DEF")
    with opscope.profile("run.opscope"):
        for number in range(150):
            library.define(f"op{number}() -> ()")
            library.impl(f"op{number}", lambda: None, "CompositeExplicitAutograd")
            with opscope.scope(f"request {number}"):
                getattr(torch.ops.many, f"op{number}")()
        metrics = scraped()
    library._destroy()
    calls = [sample.value for sample in metrics if sample.name == "opscope_operator_calls_total"]
    requests = [sample.value for sample in metrics if sample.name == "opscope_request_duration_seconds_count"]
    assert (len(calls) <= 101, sum(calls), len(requests), sum(requests)) == (True, 150, 17, 150)
    with opscope.profile("run.opscope") as profile, contextlib.ExitStack() as deep:
        for _ in range(70_000):
            deep.enter_context(opscope.scope("deep"))
        dropped = scraped()("dropped_spans_total")
    assert dropped == info(profile.path)["dropped"] > 0


def test_errors_and_the_end_of_the_job():
    assert "no profiler is running" in cli("metrics", os.getpid(), status=1).stderr
    assert "host and a port" in cli("metrics", os.getpid(), "--listen", "9464", status=2).stderr
    job = fork(lambda: wait_for(Path("done").exists))
    listener = subprocess.Popen([OPSCOPE, "metrics", str(job), "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE)
    assert listener.stdout.readline().startswith(b"http://127.0.0.1:")
    Path("done").touch()
    assert (listener.wait(timeout=120), status_of(job)) == (0, 0)


def test_top_prints_json_fits_the_terminal_and_quits_on_q():
    name = "a wide \u540d\u524d " * 20
    with opscope.profile("run.opscope"), opscope.scope(name):
        views = cli("top", os.getpid(), "--json", "--interval=50ms", "--count=2").stdout.splitlines()
        assert [[span["name"] for span in json.loads(view)["in_flight"]] for view in views] == [[name]] * 2
        assert json.loads(views[0])["pid"] == os.getpid() and name in [r["name"] for r in json.loads(views[0])["rows"]]

        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 40, 60, 0, 0))
        before = termios.tcgetattr(theirs)
        top = subprocess.Popen([OPSCOPE, "top", str(os.getpid()), "--interval=50ms"], stdin=theirs, stdout=theirs)
        screen = b""
        while screen.count(b"\x1b[H") < 2:
            screen += os.read(ours, 10_000)
        os.write(ours, b"q")
        os.set_blocking(ours, False)

        def has_ended():
            with contextlib.suppress(BlockingIOError):
                os.read(ours, 100_000)
            return top.poll() is not None

        wait_for(has_ended)
    lines = screen.split(b"\x1b[H\x1b[J")[1].decode().splitlines()
    assert max(len(line) + sum(c in "\u540d\u524d" for c in line) for line in lines) <= 60
    assert sum("a wide \u540d\u524d a wide" in line for line in lines) >= 1
    assert top.returncode == 0 and termios.tcgetattr(theirs) == before

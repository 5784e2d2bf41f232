import os
import statistics
import threading
import time
from pathlib import Path

import pytest
import torch

import opscope
from support import models
from support.commands import cli, counts, info, python, rows
from support.jobs import wait_for
from support.traces import exported


def work(operators):
    for _ in range(operators):
        torch.empty(1)


class QuietThread(threading.Thread):
    """Sits inside a scope until the block ends."""

    def __enter__(self):
        self.inside, self.leave = threading.Event(), threading.Event()
        self.start()
        self.inside.wait()

    def run(self):
        with opscope.scope("quiet"):
            self.inside.set()
            self.leave.wait()

    def __exit__(self, *exception):
        self.leave.set()
        self.join()


def test_flight_mode_keeps_the_latest_part_and_every_open_span():
    with opscope.profile("run.opscope", mode="flight", buffer="256KiB"), QuietThread(), opscope.scope("epoch"):
        torch.zeros(1)
        work(50_000)
        halfway_ns = time.time_ns()
        work(50_000)
        torch.ones(1)
        assert Path("run.opscope").stat().st_size < 1000
        assert opscope.snapshot("now.opscope") == os.path.abspath("now.opscope")
        torch.eye(1)
    snapshot = info("now.opscope")
    assert sorted(span["name"] for span in snapshot["in_flight"]) == ["epoch", "quiet"]
    assert snapshot["complete"] and snapshot["dropped"] == 0 and 10_000 < snapshot["spans"] < 17_000
    assert snapshot["spans"] + snapshot["overwritten"] == 100_000 + 3 + 3 + 2  # With zeros, ones and the scopes.
    assert counts("now.opscope").keys() & {"aten::zeros", "aten::ones", "aten::eye"} == {"aten::ones"}

    final = exported("run.opscope")
    assert final.named("aten::eye") and not final.only("quiet").cut
    assert final.only("epoch").cut and final.base_ns + final.only("epoch").begin_ns > halfway_ns
    assert "older spans not kept" in cli("summary", "run.opscope").stdout


@pytest.mark.parametrize("mode", ["trace", "flight", "stats"])
def test_snapshots_under_a_busy_thread_hold_all_that_had_finished(mode):
    finished, done = [0], threading.Event()

    def busy():
        while not done.is_set():
            torch.empty(1)
            finished[0] += 1

    with opscope.profile("run.opscope", mode=mode):
        thread = threading.Thread(target=busy)
        thread.start()
        taken = []
        for _ in range(10):
            time.sleep(0.03)
            taken.append((finished[0], opscope.snapshot(), finished[0]))
        done.set()
        thread.join()
    assert Path(taken[-1][1]).name == "run.snapshot-10.opscope"
    for before, path, after in taken:
        facts = opscope.load(path).info()
        assert before <= facts["spans"] <= after + 1 and facts["dropped"] == facts["damaged_chunks"] == 0
    with pytest.warns(RuntimeWarning, match="same run"):
        assert opscope.load(".").summary().rows[0]["count"] == finished[0]


def test_a_snapshot_never_replaces_the_live_recording_or_another_kind_of_file():
    Path("notes.txt").write_text("precious")
    with pytest.raises(opscope.Error, match="no profiler is running"):
        opscope.snapshot()
    with opscope.profile("run.opscope"):
        for path, message in (
            ("run.opscope", "being written"),
            ("notes.txt", "not a recording"),
            ("no/x", "cannot write"),
        ):
            with pytest.raises(opscope.Error, match=message):
                opscope.snapshot(path)
    assert info("run.opscope")["complete"] and Path("notes.txt").read_text() == "precious"


@pytest.mark.parametrize("limit", ["400ms", "30x"])
def test_a_slow_step_is_caught_in_a_snapshot(limit):
    begins, ends = [], []  # The times around each call of step(), which ends one step and begins the next.
    with opscope.profile("run.opscope", mode="flight", slow_step=limit):
        for number in range(12):
            usual_s = (
                statistics.median_high(b - a for a, b in zip(begins, ends[1:], strict=False)) if number == 9 else 0
            )
            with opscope.scope("culprit" if number == 9 else "usual"):
                time.sleep({0: 0.5, 9: 35 * usual_s}.get(number, 0.015))
            begins.append(time.monotonic())
            opscope.step()
            ends.append(time.monotonic())
    paths = {info(path)["metadata"]["snapshot"]: path for path in Path().glob("run.slow-step-*.opscope")}
    assert counts(paths["step 9 was slow"], "--steps", "9") == {"culprit": 1}
    # On a loaded machine, other steps may really be slow too.
    assert paths.keys() <= {f"step {n} was slow" for n in range(1, 12) if ends[n] - begins[n - 1] > 0.4}
    assert sorted(os.listdir()) == ["run.opscope", *(f"run.slow-step-{n + 1}.opscope" for n in range(len(paths)))]


@pytest.mark.parametrize(("cap", "expected"), [(None, 3), (1, 1), (0, 0)])
def test_automatic_snapshots_are_capped_in_rate_and_number(cap, expected):
    def slow_step():
        time.sleep(0.02)
        opscope.step()

    with opscope.profile("run.opscope", mode="flight", slow_step="1ms", max_snapshots=cap):
        wait_for(lambda: slow_step() or len(list(Path().glob("run.slow-step-*"))) >= expected)
        for _ in range(10):
            slow_step()
    assert len(list(Path().glob("run.slow-step-*"))) == expected


def test_neither_work_nor_a_pause_is_a_hang():
    with opscope.profile("run.opscope", mode="flight", hang="300ms"):
        for _ in range(60):
            time.sleep(0.01)
            work(1)
        opscope.disable()
        time.sleep(0.6)
    assert os.listdir() == ["run.opscope"] or exported("run.opscope").longest_pause_ns() > 299_000_000


def test_a_hang_is_caught_once_even_after_a_pause():
    with opscope.profile("run.opscope", mode="flight", hang="100ms", paused=True):
        time.sleep(0.05)
        opscope.enable()
        with opscope.scope("stuck"):
            wait_for(Path("run.hang-1.opscope").exists)
            time.sleep(0.3)
            assert len(list(Path().glob("*hang*"))) == 1
    (span,) = info("run.hang-1.opscope")["in_flight"]
    assert span["name"] == "stuck" and span["open_ns"] >= 99_000_000


def test_an_uncaught_exception_on_any_thread_takes_a_snapshot_and_is_still_shown():
    script = """
        import threading, torch
        thread = threading.Thread(target=lambda: torch.ones(2) + torch.ones(3))
        thread.start(), thread.join()
        1 / 0
    """
    done = python(script, env={"OPSCOPE_OUTPUT": "run.opscope", "OPSCOPE_MODE": "flight"}, status=1)
    assert "must match the size" in done.stderr and "division by zero" in done.stderr
    reasons = [info(f"run.exception-{number}.opscope")["metadata"]["snapshot"] for number in (1, 2)]
    assert reasons == ["uncaught RuntimeError", "uncaught ZeroDivisionError"]


def test_stats_mode_counts_what_trace_mode_does():
    step = models.resnet_training()
    step()
    for mode in ("trace", "stats"):
        with opscope.profile(f"{mode}.opscope", mode=mode), opscope.scope("all"):
            for _ in range(5):
                step()
    assert counts("stats.opscope") == counts("trace.opscope")
    table = rows("stats.opscope")
    assert sum(row["self_ns"] for row in table.values()) == pytest.approx(table["all"]["total_ns"], abs=len(table))
    assert "keeps no timeline" in cli("export", "stats.opscope", "-o", "trace.json", status=1).stderr


def test_stats_mode_keeps_times_and_percentiles():
    bounds = []
    with opscope.profile("run.opscope", mode="stats"):
        for milliseconds in [1] * 97 + [20] * 2 + [50]:
            outside = time.perf_counter_ns()
            with opscope.scope("sleep"):
                inside = time.perf_counter_ns()
                time.sleep(milliseconds / 1000)
                inside = time.perf_counter_ns() - inside
            bounds.append((inside, time.perf_counter_ns() - outside))
    least, most = map(sorted, zip(*bounds, strict=True))
    row = rows("run.opscope")["sleep"]
    for key, rank in (("min_ns", 0), ("p50_ns", 49), ("p99_ns", 98), ("max_ns", 99)):
        assert least[rank] * 0.99 <= row[key] <= most[rank] * 1.01
    assert sum(least) * 0.999 <= row["total_ns"] <= sum(most) * 1.001


def test_stats_mode_prints_its_table_at_exit_and_bounds_its_rows():
    script = """
        import opscope, torch
        for number in range(60_000):
            with opscope.scope(f"request {number}"):
                pass
        torch.ones(1)
    """
    done = python(script, env={"OPSCOPE_OUTPUT": "run.opscope", "OPSCOPE_MODE": "stats"})
    assert "aten::ones" in done.stderr and done.stdout == ""
    table = counts("run.opscope")
    assert len(table) < 2100 and table["(other names)"] + sum("request" in name for name in table) == 60_000


def test_the_latest_hang_is_kept_when_the_cap_is_reached():
    with opscope.profile("run.opscope", hang="50ms", max_snapshots=1):
        for name in ("harmless", "fatal"):
            with opscope.scope(name):
                wait_for(Path("run.hang-1.opscope").exists)
                wait_for(lambda name=name: info("run.hang-1.opscope")["in_flight"][0]["name"] == name)
    assert sorted(os.listdir()) == ["run.hang-1.opscope", "run.opscope"]

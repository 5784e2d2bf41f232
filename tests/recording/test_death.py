import ctypes
import faulthandler
import mmap
import os
import random
import resource
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import cli, counts, info, python, python_command
from support.hooks import both_hooks
from support.jobs import fork, status_of, wait_for
from support.traces import exported

pytestmark = [both_hooks, pytest.mark.filterwarnings("ignore:.*incomplete", "ignore:.*fork")]

MODES = ["trace", "flight", "stats"]
KILLS = int(os.environ.get("KILLS", 8))  # Per mode. `make test-kills` asks for 200.


@pytest.mark.parametrize("mode", MODES)
def test_a_kill_at_any_moment_loses_no_finished_operator(mode):
    """Each thread counts its finished operators in memory that outlives it."""
    moments = random.Random(mode)
    operators = {"aten::neg": torch.neg, "aten::sign": torch.sign}
    x = torch.ones(4)
    for attempt in range(KILLS):
        finished = memoryview(mmap.mmap(-1, 16)).cast("Q")
        path = f"{attempt}.opscope"

        def work(index, operator, finished=finished):
            while True:
                operator(x)
                finished[index] += 1

        def job(path=path, work=work):
            opscope.start(path, mode=mode, buffer="256KiB" if mode == "flight" else None)
            threading.Thread(target=work, args=(0, torch.neg)).start()
            work(1, torch.sign)

        child = fork(job)
        wait_for(lambda finished=finished: min(finished) > 0)
        time.sleep(moments.choice([0.001, 0.05, 0.3, 1.5]) * moments.random())
        os.kill(child, signal.SIGKILL)
        assert status_of(child) == -signal.SIGKILL

        facts = opscope.load(path).info()
        ended = {row["name"]: row["count"] - row["cut"] for row in opscope.load(path).summary().rows}
        assert (facts["complete"], facts["dropped"], facts["damaged_bytes"]) == (False, 0, 0)
        # A thread may have died inside an operator, or just after it and before counting it.
        assert sum(finished) <= facts["spans"] + facts["overwritten"] <= sum(finished) + 2
        if facts["overwritten"] == 0:
            for name, count in zip(operators, finished, strict=True):
                assert count <= ended[name] <= count + 1
        else:
            assert facts["spans"] > 5 * 2000  # All of the ring's eight chunks but those being filled.
        os.remove(path), os.remove(path + ".live")


def segfault():
    ctypes.string_at(0)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("die", [os.abort, segfault, lambda: os._exit(3)], ids=["abort", "segfault", "_exit"])
def test_info_names_what_each_thread_was_in(mode, die):
    class Fatal(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            die()

    def job():
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        waiting = threading.Event()

        @opscope.scope("waiting")
        def wait():
            waiting.set()
            time.sleep(100)

        opscope.start("run.opscope", mode=mode)
        threading.Thread(target=wait, name="waiter").start()
        waiting.wait()
        with opscope.scope("epoch"):
            for _ in range(5000):
                torch.empty(1)
            Fatal.apply(torch.ones(1))

    child = fork(job)
    assert status_of(child) not in (0, 1)
    in_flight = info("run.opscope")["in_flight"]
    assert [span["name"] for span in in_flight if span["thread"] == child] == ["epoch", "Fatal"]
    assert [span["name"] for span in in_flight if span["thread_name"] == "waiter"] == ["waiting"]
    assert counts("run.opscope")["aten::empty"] == 5001
    if mode != "stats":
        assert exported("run.opscope").only("Fatal").cut


@pytest.mark.parametrize("mode", MODES)
def test_run_reports_a_death_and_leaves_one_file_that_a_rerun_keeps(mode):
    job = python_command("""
        import os, torch
        for _ in range(5000):
            torch.empty(1)
        with torch.profiler.record_function("fatal"):
            os.kill(os.getpid(), 9)
    """)
    done = cli("run", "-o", "run.opscope", "--mode", mode, "--", *job, status=-signal.SIGKILL)
    assert "fatal" in done.stderr.split("In flight")[1]
    assert os.listdir() == ["run.opscope"]

    with opscope.profile("run.opscope"):
        pass
    facts = info("run.crashed-1.opscope")
    assert (facts["complete"], [span["name"] for span in facts["in_flight"]]) == (False, ["fatal"])
    assert counts("run.crashed-1.opscope")["aten::empty"] == 5000


def test_a_recording_without_its_live_file_says_that_its_end_is_missing():
    with opscope.profile("run.opscope"):
        for _ in range(100_000):
            torch.empty(1)
        wait_for(lambda: Path("run.opscope").stat().st_size > 10_000)
        shutil.copy("run.opscope", "copy.opscope")
    done = cli("summary", "copy.opscope")
    assert "aten::empty" in done.stdout and "the end of the run is missing" in done.stderr


@pytest.mark.parametrize("mode", MODES)
def test_a_recording_that_is_read_while_it_is_written_shows_no_loss(mode):
    # The job may write only as much as its buffer holds, so nothing is really lost, however slow the reader or the disk
    # is.
    finished, allowed = (memoryview(mmap.mmap(-1, 8)).cast("Q") for _ in range(2))

    def job():
        opscope.start("run.opscope", mode=mode)
        while wait_for(lambda: finished[0] < allowed[0]):
            while finished[0] < allowed[0]:
                torch.empty(1)
                finished[0] += 1

    child = fork(job)
    try:
        for _ in range(15):
            earlier, allowed[0] = finished[0], finished[0] + 30_000
            wait_for(lambda earlier=earlier: finished[0] > earlier)
            before = finished[0]
            facts = opscope.load("run.opscope").info()
            assert (facts["dropped"], facts["damaged_bytes"], facts["complete"]) == (0, 0, False)
            assert before <= facts["spans"] <= finished[0] + 1
    finally:
        os.kill(child, signal.SIGKILL)
        status_of(child)


def test_exit_with_daemon_threads_inside_operators_is_clean():
    script = """
        import opscope, threading, time, torch
        inside = threading.Semaphore(0)

        class Forever(torch.autograd.Function):
            @staticmethod
            def forward(context, x):
                inside.release()
                while True:
                    with opscope.scope("busy"):
                        pass

        opscope.start("run.opscope")
        for _ in range(3):
            threading.Thread(target=Forever.apply, args=(torch.ones(1),), daemon=True).start()
            inside.acquire()
    """
    assert "opscope" not in python(script).stderr
    assert info("run.opscope")["complete"] and os.listdir() == ["run.opscope"]
    assert [span.cut for span in exported("run.opscope").named("Forever")] == [True] * 3


def test_a_rerun_keeps_the_recording_of_a_job_that_an_exception_killed():
    python("import torch; torch.ones(1); 1 / 0", env={"OPSCOPE_OUTPUT": "run.opscope"}, status=1)
    with opscope.profile("run.opscope"):
        pass
    assert counts("run.crashed-1.opscope")["aten::ones"] == 1

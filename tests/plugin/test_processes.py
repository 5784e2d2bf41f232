import ctypes
import multiprocessing
import os
import select
import sys
import threading
import time
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import counts, info, run
from support.hooks import both_hooks
from support.jobs import fork, status_of, wait_for
from support.traces import exported

pytestmark = [both_hooks, pytest.mark.filterwarnings("ignore:.*fork")]

LOADER = """
import opscope, sys, torch

class Data(torch.utils.data.Dataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        return torch.eye(2)

if __name__ == "__main__":
    with opscope.profile("runs/run.opscope"):
        for batch in torch.utils.data.DataLoader(Data(), num_workers=2, multiprocessing_context=sys.argv[1]):
            batch.neg()
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_data_loader_workers_get_their_own_recordings_on_one_timeline(method):
    os.mkdir("runs")
    Path("job.py").write_text(LOADER)
    run(sys.executable, "job.py", method)
    assert len(os.listdir("runs")) == 3 and info("runs")["complete"]
    assert "aten::eye" not in counts("runs/run.opscope")
    trace = exported("runs")
    made = [span for span in trace.spans if span.path == ("aten::eye",)]
    used = trace.named("aten::neg")
    assert len(made) == len(used) == 8 and len({span.pid for span in made + used}) == 3
    assert all(a < b for a, b in zip(sorted(s.end_ns for s in made), sorted(s.begin_ns for s in used), strict=True))


SPAWNING = """
import multiprocessing, opscope, os, torch

def work():
    torch.eye(2)
    assert {starts} == os.path.exists(f"run.{{os.getpid()}}.opscope")
    with opscope.scope("last"):
        pass

if __name__ == "__main__":
    with opscope.profile("run.opscope", {options}):
        child = multiprocessing.get_context("spawn").Process(target=work)
        child.start()
        child.join()
    assert child.exitcode == 0
"""


@pytest.mark.parametrize("options", ["include='last'", "level='scopes'", "mode='stats', sample='1%'", "shapes=True"])
def test_the_options_hold_for_a_spawned_childs_first_operator(options):
    Path("job.py").write_text(SPAWNING.format(options=options, starts="sample" not in options))
    run(sys.executable, "job.py")
    (child,) = Path().glob("run.*.opscope")
    if "shapes" in options:
        assert "Input Dims" in min(exported(child).named("aten::eye"), key=lambda span: span.begin_ns).args
    else:  # LibTorch samples its first call only after these few calls.
        assert counts(child) == {"last": 1}


def test_a_fork_inside_an_operator_is_safe_while_other_threads_record():
    done, children = threading.Event(), []

    class Fork(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            children.append(os.fork())
            return x.neg()

    def busy():
        while not done.is_set():
            with opscope.scope(f"name {time.monotonic_ns() % 100}"):
                pass

    with opscope.profile("run.opscope"):
        thread = threading.Thread(target=busy)
        thread.start()
        for _ in range(10):
            Fork.apply(torch.ones(1))
            if children[-1] == 0:
                os._exit(opscope.stop() is None)
        done.set()
        thread.join()
        assert [status_of(child) for child in children] == [0] * 10
    assert counts("run.opscope")["Fork"] == counts("run.opscope")["aten::neg"] == 10
    for child in children:
        assert counts(f"run.{child}.opscope")["aten::neg"] == 1


def test_a_child_that_runs_no_operator_leaves_no_file():
    with opscope.profile("run.opscope"):
        assert status_of(fork(lambda: None)) == 0
        run("true", preexec_fn=lambda: None)
    assert os.listdir() == ["run.opscope"] and "OPSCOPE_PARENT" not in os.environ


def test_a_child_may_start_a_profile_of_its_own():
    def job():
        torch.zeros(1)
        with opscope.profile("own.opscope"):
            torch.ones(1)

    with opscope.profile("run.opscope"):
        assert status_of(fork(job)) == 0
    assert counts("own.opscope").keys() & {"aten::zeros", "aten::ones"} == {"aten::ones"}


def test_a_worker_that_outlives_the_profile_stops_recording():
    def job():
        torch.ones(1)
        Path("recording").touch()
        wait_for(lambda: not opscope.is_enabled())
        opscope.stop()

    with opscope.profile("run.opscope"):
        child = fork(job)
        wait_for(Path("recording").exists)
    assert status_of(child) == 0 and info(f"run.{child}.opscope")["complete"]


def test_the_live_files_of_killed_workers_do_not_pile_up():
    with opscope.profile("run.opscope"):
        for _ in range(4):
            with multiprocessing.get_context("fork").Pool(1) as pool:  # Leaving the block kills the worker.
                pool.apply(exec, ("import torch; torch.ones(1)", {}))
            assert len(list(Path().glob("*.live"))) <= 2
    assert not list(Path().glob("*.live"))
    assert counts(".")["aten::ones"] == 4


@pytest.mark.parametrize("options", [{"paused": True}, {"steps": 1}], ids=["switch", "steps"])
def test_a_worker_records_while_its_parent_does(options):
    def job():
        torch.zeros(1)
        Path("waiting").touch()
        wait_for(opscope.is_enabled)
        torch.ones(1)
        Path("recorded").touch()
        wait_for(lambda: not opscope.is_enabled())
        torch.eye(1)
        opscope.stop()

    on, off = (opscope.enable, opscope.disable) if "paused" in options else (opscope.step, opscope.step)
    with opscope.profile("run.opscope", **options):
        child = fork(job)
        wait_for(Path("waiting").exists)
        on()
        wait_for(Path("recorded").exists)
        off()
        assert status_of(child) == 0
    assert counts(f"run.{child}.opscope").keys() & {"aten::zeros", "aten::ones", "aten::eye"} == {"aten::ones"}


def test_a_worker_follows_its_parent_without_opening_its_files_again():
    def job():
        torch.ones(1)
        libc, in_open = ctypes.CDLL(None), 0x20
        opens = libc.inotify_init1(os.O_NONBLOCK)
        assert all(libc.inotify_add_watch(opens, path, in_open) > 0 for path in (b"run.opscope", b"run.opscope.live"))
        Path("watching").touch()
        wait_for(lambda: not opscope.is_enabled())
        assert not select.select([opens], [], [], 0)[0]
        opscope.stop()

    with opscope.profile("run.opscope"):
        child = fork(job)
        wait_for(Path("watching").exists)
        opscope.disable()
        assert status_of(child) == 0


def test_a_worker_that_waits_for_a_busy_parent_is_not_hung():
    with opscope.profile("run.opscope", hang="300ms"):
        torch.empty(1)
        child = fork(lambda: (torch.ones(1), time.sleep(1), opscope.stop()))
        while os.waitpid(child, os.WNOHANG)[0] == 0:
            time.sleep(0.01)
            torch.empty(1)
        torch.empty(1)
        opscope.disable()
    assert info(f"run.{child}.opscope")["complete"]
    assert not list(Path().glob("*hang*")) or exported("run.opscope").longest_pause_ns() > 299_000_000

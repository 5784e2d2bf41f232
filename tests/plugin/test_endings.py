"""A recording says how its process ended, and old recordings do not pile up over restarts."""

import ctypes
import faulthandler
import multiprocessing
import os
import resource
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import OPSCOPE, cli, counts, environment, info, python, python_command, run
from support.jobs import fork, running, status_of, wait_for

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

# For each way to end a job: the code, the ending in JSON, and the ending as printed.
ENDINGS = {
    "pass": ({"kind": "exit", "exit_status": 0}, "exited cleanly"),
    "sys.exit(3)": ({"kind": "exit", "exit_status": 3}, "exited with status 3"),
    "os._exit(4)": ({"kind": "exit", "exit_status": 4}, "exited with status 4"),
    "raise ValueError('bad \\x1b shape')": (
        {"kind": "exception", "exit_status": 1, "exception": "ValueError: bad \x1b shape"},
        "ended with the exception ValueError: bad ",
    ),
    "signal.raise_signal(15)": ({"kind": "signal", "signal": "SIGTERM"}, "was ended by SIGTERM"),
}


@pytest.mark.parametrize("code", ENDINGS)
def test_a_process_names_its_own_ending(code):
    python(f"import os, signal, sys, torch; torch.ones(1); {code}", env={"OPSCOPE_OUTPUT": "run.opscope"}, status=None)
    ending, words = ENDINGS[code]
    printed = cli("info", "run.opscope").stdout
    assert info("run.opscope")["ending"] == ending and words in printed and "\x1b" not in printed


def test_run_names_the_signal_that_ended_each_process_however_deep():
    job = python_command("""
        import ctypes, os, resource, sys, torch
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        kill = ctypes.CDLL(None).kill  # Bypasses the os.kill that opscope wraps.
        for number in (15, 9, 11, 10):
            if (child := os.fork()) == 0:
                torch.ones(1)
                kill(os.getpid(), number)
            print(child, flush=True)
            os.waitid(os.P_PID, child, os.WEXITED) if number == 10 else os.wait()
        torch.ones(1)
        print(os.getpid(), flush=True)
        kill(os.getpid(), 6)
    """)
    done = cli("run", "-o", "runs/", "--", "sh", "-c", f"{shlex.join(job)}; true")
    signals = {file["pid"]: file["ending"].get("signal") for file in info("runs")["files"]}
    assert [signals[int(pid)] for pid in done.stdout.split()] == ["SIGTERM", "SIGKILL", "SIGSEGV", "SIGUSR1", "SIGABRT"]
    assert "was killed by SIGSEGV" in done.stderr and not list(Path("runs").glob("*.live"))


def test_sigterm_under_run_is_no_crash_and_says_what_was_in_flight():
    job = python_command("""
        import time, torch
        with torch.profiler.record_function("serving"):
            print(flush=True)
            time.sleep(1000)
    """)
    with running(OPSCOPE, "run", "-o", "run.opscope", "--", *job) as server:
        server.terminate()
        assert server.wait() == -signal.SIGTERM
    assert info("run.opscope")["ending"] == {"kind": "signal", "signal": "SIGTERM"}
    assert "was ended by SIGTERM inside serving, which had been running" in cli("explain", "run.opscope").stdout
    with opscope.profile("run.opscope"):
        pass
    assert os.listdir() == ["run.opscope"]


def test_an_exception_that_leaves_the_profile_is_named_and_a_stop_is_a_stop():
    with pytest.raises(KeyError), opscope.profile("failed.opscope"):
        raise KeyError("label")
    assert info("failed.opscope")["ending"] == {"kind": "exception", "exception": "KeyError: 'label'"}
    with opscope.profile("run.opscope"):
        assert info("run.opscope")["ending"] == {"kind": "none"}
    assert info("run.opscope")["ending"] == {"kind": "stopped"}


def test_an_uncaught_cpp_exception_is_named_and_still_aborts_with_its_message():
    Path("fail.cpp").write_text('#include <stdexcept>\nextern "C" void fail() { throw std::out_of_range("row 7"); }')
    run("c++", "-shared", "-fPIC", "fail.cpp", "-o", "fail.so")

    def job():
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.dup2(os.open("stderr", os.O_WRONLY | os.O_CREAT), 2)
        opscope.start("run.opscope")
        ctypes.CDLL("./fail.so").fail()

    assert status_of(fork(job)) == -signal.SIGABRT and "row 7" in Path("stderr").read_text()
    assert info("run.opscope")["ending"] == {"kind": "exception", "exception": "std::out_of_range: row 7"}


def test_a_signal_that_the_job_handles_blocks_or_ignores_is_no_ending():
    def job():
        opscope.start("run.opscope")
        signal.signal(signal.SIGTERM, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGWINCH):
            signal.raise_signal(number)
        os.kill(os.getpid(), 0)
        torch.ones(1)
        opscope.stop()

    assert status_of(fork(job)) == 0
    assert info("run.opscope")["ending"] == {"kind": "stopped"} and counts("run.opscope")["aten::ones"] == 1


def one_operator(_):
    return torch.ones(1).item()


def test_the_workers_that_a_pool_ends_are_whole_and_one_that_died_is_not():
    fork_context = multiprocessing.get_context("fork")
    with opscope.profile("runs/"):
        for _ in range(4):
            with fork_context.Pool(2) as pool:
                pool.map(one_operator, range(4))
        assert len(list(Path("runs").glob("*.live"))) == 1
    assert cli("summary", "runs").stderr == "" and info("runs")["complete"] and counts("runs")["aten::ones"] == 16

    with opscope.profile("more/"):
        worker = fork_context.Process(target=lambda: (one_operator(0), Path("ready").touch(), time.sleep(1000)))
        worker.start()
        wait_for(Path("ready").exists)
        worker.kill()
        worker.join()
    assert "was killed by SIGKILL" in cli("summary", "more").stderr and not info("more")["complete"]


APP = """
import os, pathlib, torch

async def app(scope, receive, send):
    await receive()
    torch.ones(1)
    await send({"type": "lifespan.startup.complete"})
    pathlib.Path(f"ready/{os.getpid()}").touch()
    await receive()
    await send({"type": "lifespan.shutdown.complete"})
"""


def test_a_uvicorn_server_that_restarts_leaves_only_its_last_run():
    Path("app.py").write_text(APP)
    os.mkdir("out"), os.mkdir("ready")
    command = [sys.executable, "-m", "uvicorn", "app:app", "--workers", "2", "--uds", "socket"]
    command += ["--timeout-worker-healthcheck", "600"]
    for day in (1, 2):
        with subprocess.Popen(command, env=environment(OPSCOPE_OUTPUT="out/run.opscope")) as server:
            try:
                wait_for(lambda day=day: len(os.listdir("ready")) == 2 * day, seconds=300)
            finally:
                server.terminate()
        files = info("out")["files"]
        assert len(os.listdir("out")) == len(files) == 2 and all(file["complete"] for file in files)
        assert all(file["ending"]["kind"] in ("signal", "exit") for file in files)
    assert cli("summary", "out").stderr == ""


def crash(operators=1, output="run.opscope"):
    def job():
        opscope.start(output)
        for _ in range(operators):
            torch.ones(1)
        os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(fork(job)) == -signal.SIGKILL


def test_a_loop_of_crashes_keeps_the_latest_three_the_longest_and_what_the_user_renamed():
    for attempt in range(8):
        crash(20_000 if attempt == 1 else 1)
        if attempt == 1:
            os.rename("run.crashed-1.opscope", "run.crashed-1.keep.opscope")
    kept = [f"run.crashed-{number}.opscope" for number in ("1.keep", 1, 4, 5, 6)]
    assert sorted(os.listdir()) == sorted([*kept, "run.opscope", "run.opscope.live"])
    assert counts("run.crashed-1.opscope")["aten::ones"] == 20_000


def test_a_rerun_replaces_all_of_a_jobs_recordings_unless_one_holds_a_crash():
    def job(end=lambda: None):
        with opscope.profile("run.opscope"):
            status_of(worker := fork(lambda: (torch.ones(1), end())))
        return worker

    with opscope.profile("run.{pid}.opscope") as unrelated:
        pass
    job()
    died = job(lambda: os.kill(os.getpid(), signal.SIGKILL))
    latest = job()
    expected = ["run.opscope", f"run.{latest}.opscope", "run.crashed-1.opscope", f"run.crashed-1.{died}.opscope"]
    assert sorted(os.listdir()) == sorted([Path(unrelated.path).name, *expected])


def test_live_files_do_not_pile_up_in_a_folder():
    for _ in range(3):
        crash(output="runs/")
    assert len(list(Path("runs").glob("*.live"))) == 1 and counts("runs")["aten::ones"] == 3


def test_automatic_snapshots_do_not_pile_up_over_restarts():
    for _ in range(12):
        with opscope.profile("run.opscope", mode="flight", buffer="1MB"):
            opscope._native.library().opscope_note_exception(b"ValueError", 0)
    assert sorted(os.listdir()) == sorted(["run.opscope", *(f"run.exception-{n}.opscope" for n in range(3, 13))])

import json
import os
import pty
import random
import socket
import subprocess
import time
from pathlib import Path

import pytest

import opscope
from support.commands import OPSCOPE, cli, counts, info, python_command
from support.jobs import fork, running, status_of, wait_for

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

SERVER = """
    import sys, torch
    print(flush=True)
    for request in sys.stdin:
        getattr(torch, request.strip())(1)
        print(flush=True)
"""


def statuses(pid):
    return json.loads(cli("ctl", pid, "status", "--json").stdout)["processes"]


def connect():
    """Connect to this process's own profiler."""
    client = socket.socket(socket.AF_UNIX)
    client.settimeout(30)
    client.connect(f"\0opscope-{os.stat('/proc/self/ns/pid').st_ino}-{os.getpid()}")
    return client


def test_a_paused_server_is_profiled_through_the_pid_of_opscope_run():
    with running(OPSCOPE, "run", "--paused", "-o", "run.opscope", "--", *python_command(SERVER)) as job:

        def request(name):
            print(name, file=job.stdin)
            job.stdout.readline()

        request("zeros")
        assert [status["state"] for status in statuses(job.pid)] == ["disabled"]
        assert "enabled" in cli("ctl", job.pid, "enable").stdout
        request("ones")
        os.mkdir("here")
        assert cli("ctl", job.pid, "snapshot", "now.opscope", cwd="here").stdout.endswith("/here/now.opscope\n")
        cli("ctl", statuses(job.pid)[0]["pid"], "disable")
        request("eye")
        job.stdin.close()
        assert job.wait() == 0
    for path in ("run.opscope", "here/now.opscope"):
        assert counts(path).keys() & {"aten::zeros", "aten::ones", "aten::eye"} == {"aten::ones"}


def test_the_forked_workers_of_a_paused_server_are_reached_too():
    script = """
        import os, time, torch
        if os.fork() == 0:
            print(flush=True)
        time.sleep(100)
    """
    with running(*python_command(script), env={"OPSCOPE_OUTPUT": "run.opscope", "OPSCOPE_PAUSED": 1}) as job:
        cli("ctl", job.pid, "enable")
        assert [status["state"] for status in statuses(job.pid)] == ["enabled", "enabled"]
        assert len(set(cli("ctl", job.pid, "snapshot", "now.opscope").stdout.splitlines())) == 2


def test_it_answers_while_the_job_hangs_and_holds_the_gil():
    script = """
        import ctypes, opscope
        opscope.start("run.opscope", mode="flight")
        with opscope.scope("stuck"):
            print(flush=True)
            ctypes.PyDLL(None).pause()
    """
    with running(*python_command(script)) as job:
        assert statuses(job.pid)[0]["mode"] == "flight"
        path = cli("ctl", job.pid, "snapshot").stdout.strip()
        assert "stuck" in cli("top", job.pid, "--interval", "50ms").stdout.split("In flight")[1]
    assert [span["name"] for span in info(path)["in_flight"]] == ["stuck"]


@pytest.mark.parametrize("mode", ["trace", "flight", "stats"])
def test_top_shows_what_runs_now_and_ends_with_the_job(mode):
    def job():
        with opscope.profile("run.opscope", mode=mode):
            with opscope.scope("long ago"):
                pass
            time.sleep(0.25)
            while not Path("done").exists():
                # This scope is open in every interval, even one in which the job gets no core.
                with opscope.scope("right now"):
                    Path("ready").touch()
                    time.sleep(0.005)

    child = fork(job)
    try:
        wait_for(Path("ready").exists)
        view = cli("top", child, "--interval", "200ms", "--count", "2").stdout
        assert view.count("right now (scope)") == 2 and ("long ago" in view) == (mode == "stats")
        terminal, theirs = pty.openpty()
        top = subprocess.Popen([OPSCOPE, "top", str(child), "--interval", "100ms"], stdout=theirs)
        assert os.read(terminal, 1000).startswith(b"\x1b[H")
    finally:
        Path("done").touch()
        status_of(child)
    assert top.wait(30) == 0


def test_top_ends_well_when_the_stop_falls_amid_its_questions():
    command = [
        Path(opscope.__file__).parent / "bin/opscope",
        "top",
        str(os.getpid()),
        "--interval=1ms",
        "--count=99999",
    ]
    for _ in range(20):
        with opscope.profile("run.opscope", buffer="1MB"):
            top = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
            top.stdout.readline()
            time.sleep(0.002)
        assert "the profiler has stopped" in top.communicate()[1] and top.returncode == 0


def test_stalled_and_garbled_clients_do_not_block_others():
    noise = random.Random(0)
    with opscope.profile("run.opscope"):
        stalled = [connect() for _ in range(40)]
        stalled[-1].send(b"stat")
        for size in (1, 100, 8000):
            with connect() as garbled:
                garbled.send(noise.randbytes(size).replace(b"\0", b"x") + b"\0")
                assert garbled.recv(100).startswith(b"-its opscope does not know this request")
        with connect() as impatient:
            impatient.send(b"status \0")
        assert statuses(os.getpid())[0]["state"] == "enabled"
    for client in stalled:
        client.close()
    assert "no profiler is running in process" in cli("ctl", os.getpid(), "status", status=1).stderr


@pytest.mark.skipif(os.geteuid() != 0, reason="acting as a second user needs root")
def test_another_user_is_refused():
    with opscope.profile("run.opscope"):
        with connect() as ours:
            address = ours.getpeername()

        def as_nobody():
            os.setuid(65534)
            with socket.socket(socket.AF_UNIX) as client:
                client.connect(address)
                assert b"another user" in client.recv(100)

        assert status_of(fork(as_nobody)) == 0


def test_a_pid_that_is_gone_is_an_error():
    child = fork(lambda: None)
    status_of(child)
    assert f"there is no process {child}" in cli("ctl", child, "status", status=1).stderr

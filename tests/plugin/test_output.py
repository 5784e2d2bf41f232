import os
import re
import signal
import socket
import time
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import counts, info, python
from support.jobs import fork, status_of, wait_for


def record(output, operators=1):
    with opscope.profile(output) as profile:
        for _ in range(operators):
            torch.ones(1)
    return Path(profile.path).relative_to(Path.cwd()).as_posix()


@pytest.mark.parametrize("output", ["missing/run.opscope", "/proc/run.opscope", "/dev/null"])
def test_an_unwritable_path_fails_at_start(output):
    with pytest.raises(opscope.Error, match=re.escape(output) + ".*another output"):
        opscope.start(output)
    assert not opscope.is_enabled()


def test_a_file_that_is_no_recording_is_never_replaced():
    Path("train.py").write_text("precious")
    with pytest.raises(opscope.Error, match="not a recording"):
        opscope.start("train.py")
    assert Path("train.py").read_text() == "precious"


def test_an_exact_path_replaces_the_older_recording():
    assert record("run.opscope", 5) == record(Path("run.opscope"), 2) == "run.opscope"
    assert counts("run.opscope")["aten::ones"] == 2


def test_a_pattern_expands_and_never_replaces(monkeypatch):
    monkeypatch.setenv("RANK", "3")
    name = f"{socket.gethostname()}-3-{os.getpid()}"
    assert [record("{host}-{rank}-{pid}.opscope") for _ in range(2)] == [f"{name}.opscope", f"{name}-2.opscope"]
    assert record(None) == f"opscope-{os.getpid()}.opscope"


def test_two_processes_never_share_a_file():
    with opscope.profile("run.opscope"):
        torch.ones(1)
        done = python("import os, torch; torch.zeros(1); print(os.getpid())", env={"OPSCOPE_OUTPUT": "run.opscope"})
    assert "aten::zeros" not in counts("run.opscope")
    assert "aten::zeros" in counts(f"run.{done.stdout.strip()}.opscope")


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_late_rank_keeps_the_recording_of_one_that_has_ended_and_a_rerun_replaces_it():
    def rank(number, operators, may_start=lambda: True):
        os.environ.update(RANK=str(number), WORLD_SIZE="2")
        wait_for(may_start)
        record("run.opscope", operators)

    late = fork(lambda: rank(1, 3, Path("ended").exists))
    time.sleep(0.05)  # The kernel keeps a process's start to a hundredth of a second.
    assert status_of(fork(lambda: rank(0, 2))) == 0
    Path("ended").touch()
    assert status_of(late) == 0
    assert [counts(path)["aten::ones"] for path in ("run.opscope", f"run.{late}.opscope")] == [2, 3]
    assert status_of(fork(lambda: rank(1, 4))) == 0
    assert counts("run.opscope")["aten::ones"] == 4


def test_a_rerun_keeps_what_a_killed_job_left():
    script = """
        import opscope, os, torch
        opscope.start("run.opscope")
        for _ in range(5000):
            torch.ones(1)
        with opscope.scope("fatal"):
            os.kill(os.getpid(), 9)
    """
    python(script, status=-signal.SIGKILL)
    assert record("run.opscope") == "run.opscope"
    crashed = info("run.crashed-1.opscope")
    assert not crashed["complete"] and [span["name"] for span in crashed["in_flight"]] == ["fatal"]
    assert counts("run.crashed-1.opscope")["aten::ones"] == 5000


def test_an_awkward_path_works_and_survives_a_change_of_folder():
    name = os.fsdecode(b"a b'\"\xc3\xa9\xff{x}.opscope")
    with opscope.profile(name) as profile:
        os.mkdir("elsewhere")
        os.chdir("elsewhere")
        torch.ones(1)
    assert sorted(os.listdir("..")) == [name, "elsewhere"]
    assert "aten::ones" in profile.summary()

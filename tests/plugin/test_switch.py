import os
import re
import signal
import threading
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import counts, info, python
from support.hooks import both_hooks
from support.jobs import on_thread
from support.traces import exported

pytestmark = both_hooks


def test_a_second_start_fails_and_leaves_the_first_running():
    opscope.start("first.opscope")
    with pytest.raises(opscope.Error, match=r"already running.*first\.opscope"), opscope.profile("second.opscope"):
        pass
    torch.ones(1)
    assert opscope.stop() == os.path.abspath("first.opscope")
    assert counts("first.opscope")["aten::ones"] == 1
    assert os.listdir() == ["first.opscope"]


def test_only_what_runs_while_enabled_is_recorded():
    opscope.start("run.opscope", paused=True)
    states = []
    for switch in (opscope.disable, opscope.enable, opscope.enable, opscope.disable, opscope.enable, opscope.stop):
        on_thread(switch)
        states.append(opscope.is_enabled())
        torch.ones(1)
    assert states == [False, True, True, False, True, False]
    assert counts("run.opscope")["aten::ones"] == 3


def test_with_no_profiler_only_enable_is_an_error():
    opscope.disable()
    with opscope.scope("unrecorded"):
        assert opscope.stop() is None
    with pytest.raises(opscope.Error, match="start one first"):
        opscope.enable()


def test_a_stop_cuts_the_operator_that_another_thread_is_in():
    inside, leave = threading.Event(), threading.Event()

    class Wait(torch.autograd.Function):
        @staticmethod
        def forward(context, x):
            inside.set()
            leave.wait()
            return x

    worker = threading.Thread(target=Wait.apply, args=(torch.ones(1),))
    with opscope.profile("first.opscope") as first:
        worker.start()
        inside.wait()
    with opscope.profile("second.opscope"):
        leave.set()
        worker.join()
    assert exported("first.opscope").only("Wait").cut
    assert "1 cut short" in first.summary()
    assert not exported("second.opscope").named("Wait")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bufer": "1MB"}, "unknown option 'bufer'; choose from output, mode, buffer"),
        ({"mode": "fast"}, "mode cannot be 'fast'; choose from trace"),
        ({"buffer": "lots"}, "buffer cannot be 'lots'; give a size such as 64MB"),
        ({"max_size": 10}, "give at least 64KB"),
    ],
)
def test_a_bad_option_is_a_value_error_that_lists_the_valid_ones(options, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        opscope.start("run.opscope", **options)
    assert os.listdir() == []


def test_installed_but_not_asked_for_it_loads_nothing():
    script = """
        import sys, torch
        print([name for name in sys.modules if "opscope" in name], "libopscope" in open("/proc/self/maps").read())
    """
    assert python(script).stdout == "['_opscope_autoload'] False\n"
    assert os.listdir() == []


def test_a_bad_variable_is_a_warning_and_the_job_runs():
    variables = {"OPSCOPE_OUTPUT": "run.opscope", "OPSCOPE_BUFFER": "lots"}
    done = python("import torch; print('ran')", env=variables)
    assert done.stdout == "ran\n" and done.stderr.count("OPSCOPE_BUFFER cannot be 'lots'") == 1


@pytest.mark.parametrize(("ending", "status"), [("pass", 0), ("1 / 0", 1), ("raise KeyboardInterrupt", -signal.SIGINT)])
def test_the_recording_is_finished_when_python_exits_without_a_stop(ending, status):
    python(f"import torch; torch.ones(1); {ending}", env={"OPSCOPE_OUTPUT": "run.opscope"}, status=status)
    assert info("run.opscope")["complete"] and not Path("run.opscope.live").exists()
    assert counts("run.opscope")["aten::ones"] == 1


def test_a_forked_child_never_writes_to_its_parents_recording():
    python("""
        import opscope, os, sys, torch
        with opscope.profile("run.opscope"), opscope.scope("around the fork"):
            torch.ones(1)
            if os.fork() == 0:
                for _ in range(10_000):
                    torch.zeros(1)
                sys.exit()
            assert os.wait()[1] == 0
            torch.ones(1)
    """)
    seen = counts("run.opscope")
    assert seen["aten::ones"] == 2 and seen["around the fork"] == 1 and "aten::zeros" not in seen

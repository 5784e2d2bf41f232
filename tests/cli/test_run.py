import os
import pty
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import OPSCOPE, ROOT, cli, counts, python_command


def test_it_ends_with_the_top_operators_and_a_command_that_works():
    done = cli("run", "-o", "my run.opscope", "--", sys.executable, ROOT / "examples" / "train.py")
    assert done.stdout.startswith("loss ") and len(done.stdout.splitlines()) == 1
    assert "aten::addmm" in done.stderr
    assert counts("my run.opscope")["aten::addmm"] == 200
    suggestion = next(line for line in done.stderr.splitlines() if "opscope export" in line)
    cli(*shlex.split(suggestion, comments=True)[1:])
    assert Path("trace.json").exists()


@pytest.mark.parametrize("separator", [["--"], []])
def test_arguments_input_output_and_status_pass_through(separator):
    arguments = ["[a,b]", "--", "-o", "", "a b", "--help"]
    script = 'cat; printf "<%s>" "$@"; exit 7'
    done = cli(
        "run", "--paused", "--buffer", "1MB", *separator, "sh", "-c", script, "sh", *arguments, input="in", status=7
    )
    assert done.stdout == "in" + "".join(f"<{argument}>" for argument in arguments)
    assert "nothing was recorded" in done.stderr and os.listdir() == []


def test_a_signal_reaches_the_command_and_its_death_is_passed_on():
    command = python_command("import time, torch; torch.ones(1); print(flush=True); time.sleep(100)")
    with subprocess.Popen([OPSCOPE, "run", "-o", "run.opscope", "--", *command], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.terminate()
    assert job.returncode == -signal.SIGTERM
    assert counts("run.opscope")["aten::ones"] == 1


def test_ctrl_c_reaches_the_command_once():
    command = python_command("""
        import signal, sys
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        print("ready", flush=True)
        signal.sigwait([signal.SIGINT])
        sys.exit(5 if signal.sigtimedwait([signal.SIGINT], 0.3) is None else 6)
    """)
    terminal, theirs = pty.openpty()
    job = subprocess.Popen(["setsid", "--ctty", OPSCOPE, "run", "--", *command], stdin=theirs, stdout=subprocess.PIPE)
    with job:
        job.stdout.readline()
        os.write(terminal, b"\x03")
    assert job.returncode == 5


def test_a_command_that_does_not_exist_exits_as_in_a_shell():
    assert "cannot run no-such-program" in cli("run", "--", "no-such-program", status=127).stderr


def test_an_unwritable_output_fails_before_the_command_runs():
    done = cli("run", "-o", "missing/run.opscope", "--", "echo", "ran", status=1)
    assert done.stdout == "" and "missing/run.opscope: cannot write" in done.stderr


def test_options_that_cannot_go_together_fail_before_the_command_runs():
    done = cli("run", "--mode", "stats", "--shapes", "--", "echo", "ran", status=2)
    assert done.stdout == "" and "does not support `shapes`" in done.stderr


def test_processes_that_run_in_turn_each_keep_their_recording():
    job = shlex.join(python_command("import torch; torch.ones(1)"))
    done = cli("run", "-o", "run.opscope", "--", "sh", "-c", f"{job}; cd /; {job}")
    assert "in 2 recordings" in done.stderr
    assert counts(".")["aten::ones"] == 2


def test_flags_reach_the_profiler_and_the_job_can_switch_it():
    job = python_command("import opscope, torch; torch.zeros(1); opscope.enable(); torch.ones(1)")
    cli("run", "-o", "run.opscope", "--paused", "--", *job)
    assert counts("run.opscope").keys() & {"aten::zeros", "aten::ones"} == {"aten::ones"}


def test_the_reference_lists_the_options_as_the_code_describes_them():
    reference = (ROOT / "docs" / "reference.md").read_text().split("## Options")[1].split("opscope also reads")[0]
    documented = dict(re.findall(r"^\| `(\w+)` \| (.*) \|$", reference, re.MULTILINE))
    usage = " ".join(cli("run", "--help").stdout.split())
    assert [flag.replace("-", "_") for flag in re.findall(r"--(\w[\w-]*)", usage)] == ["help", *documented]
    assert all(meaning in usage for meaning in documented.values())


def test_killing_opscope_run_kills_the_command():
    with subprocess.Popen([OPSCOPE, "run", "--", "sh", "-c", "echo; exec sleep 1000"], stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        job.kill()
        assert job.communicate(timeout=30)[0] == b""  # The pipe closes only when the command is gone.


def test_a_launcher_that_runs_no_operator_leaves_no_recording():
    job = python_command("""
        import torch
        torch.multiprocessing.start_processes(lambda rank: torch.ones(1), nprocs=2, start_method="fork")
    """)
    assert "  opscope explain runs\n" in cli("run", "-o", "runs/", "--", *job).stderr
    assert [counts(path)["aten::ones"] for path in Path("runs").iterdir()] == [1, 1]

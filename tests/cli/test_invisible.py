"""Compares a command under `opscope run` with the same command run directly."""

import contextlib
import os
import pty
import shutil
import signal
import struct
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from support.commands import OPSCOPE, cli, counts, info, python_command, run
from support.jobs import running, wait_for

RUN = [OPSCOPE, "run", "-o"]
OURS = ("OPSCOPE_", "LD_PRELOAD=", "ASAN_OPTIONS=", "_=")
STATE = "grep -E '^(Sig(Blk|Ign|Cgt)|Umask)' /proc/self/status; cat /proc/self/limits; ls /proc/self/fd; env | sort"

TRAINING = """
    import multiprocessing, os, pickle, signal, subprocess, sys, torch

    if __name__ == "__main__":
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 1)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for batch in torch.utils.data.DataLoader(torch.randn(32, 4), batch_size=8, num_workers=2):
            model(batch).square().mean().backward()
            optimizer.step()
        torch.save(model.state_dict(), "model.pt")
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(torch.numel, torch.eye(2)), model.weight)
        print([callable(action) or action for action in map(signal.getsignal, signal.valid_signals())])
        print(signal.pthread_sigmask(signal.SIG_BLOCK, []), os.environ.get("LC_CTYPE"))
        subprocess.run(sys.argv[1], shell=True)
        sys.stdout.flush()
        pickle.loads(pickle.dumps(os._exit))(4)
"""
# Each is a command, and the shell code that prepares what it inherits.
JOBS = {
    "plain": (["sh", "-c", STATE], ""),
    "ignored signals": (["sh", "-c", STATE], "trap '' PIPE XFSZ HUP INT CHLD"),
    "no locale": (["sh", "-c", STATE], "unset LANG LC_ALL LC_CTYPE"),
    "C locale": (["sh", "-c", STATE], "unset LC_ALL; export LC_CTYPE=C"),
    "limits": (["sh", "-c", STATE], "ulimit -n 50 -f 1 -s 2000; umask 077; exec 7</dev/null <&-"),
    "broken pipe": (["bash", "-c", "yes | head -n1; echo ${PIPESTATUS[*]}; echo data > file; exit 3"], ""),
    "broken pipe, ignored": (["bash", "-c", "yes | head -n1; echo ${PIPESTATUS[*]}"], "trap '' PIPE"),
    "death by a signal": (["sh", "-c", "echo before; kill -USR2 $$"], ""),
    "no children of ours": (["sh", "-c", "sleep 0 & wait; echo $?; kill -0 $PPID"], ""),
    "training": ([sys.executable, "-c", textwrap.dedent(TRAINING), STATE], "trap '' HUP"),
}


def outcome(folder, command, preparation):
    """Return what the job reported about itself. Both runs use one folder, since the environment includes its path."""
    os.mkdir("work")
    done = run("bash", "-c", f'{preparation}\nexec "$@"', "bash", *command, cwd="work", status=None)
    os.rename("work", folder)
    printed = [line for line in done.stdout.splitlines() if not line.startswith(OURS)]
    return done, (done.returncode, printed, {path.name: path.read_bytes() for path in Path(folder).iterdir()})


@pytest.mark.parametrize("job", JOBS)
def test_a_job_has_the_same_output_status_signals_environment_and_files(job):
    command, preparation = JOBS[job]
    alone, expected = outcome("alone", command, preparation)
    watched, seen = outcome("watched", [*RUN, Path("runs").absolute().as_posix() + "/", "--", *command], preparation)
    assert expected[1] and seen == expected
    assert watched.stderr.startswith(alone.stderr)
    assert ("nothing was recorded" in watched.stderr) == (job != "training")


COUNTER = python_command("""
    import os, signal, sys
    numbers = [signal.SIGTERM, signal.SIGUSR1, signal.SIGSEGV, signal.SIGCONT, signal.SIGRTMIN, signal.SIGRTMIN + 1]
    signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    print(os.getpid(), flush=True)
    while True:
        print(int(signal.sigwait(numbers)), flush=True)
""")


def descendants(pid):
    children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    return [pid, *(one for child in children for one in descendants(int(child)))]


@contextlib.contextmanager
def counting():
    with running(*RUN, "run.opscope", "--", *COUNTER) as job:
        wait_for(lambda: "signal-witness\n" in [Path(f"/proc/{pid}/comm").read_text() for pid in descendants(job.pid)])
        yield job


def received(job):
    """Return the signals that the job has received, by sending a last one through `opscope run` as an end marker."""
    os.kill(job.pid, signal.SIGRTMIN + 1)
    return [int(line) for line in iter(job.stdout.readline, f"{signal.SIGRTMIN + 1:d}\n")]


@contextlib.contextmanager
def held(pid):
    """Keep the process stopped, so that it handles its signals only after all have been sent."""
    os.kill(pid, signal.SIGSTOP)
    wait_for(lambda: state_of(pid) == "T")
    yield
    os.kill(pid, signal.SIGCONT)


def state_of(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def each_in_turn(pid, number):
    """Signal the processes one after another, as systemd and Slurm do."""
    with held(pid):
        for one in descendants(pid):
            os.kill(one, number)


@pytest.mark.parametrize("send", [os.kill, os.killpg, each_in_turn])
def test_each_signal_arrives_once_however_it_is_sent(send):
    with counting() as job:
        for number in [signal.SIGTERM, signal.SIGUSR1, signal.SIGSEGV, signal.SIGRTMIN] * 2:
            send(job.pid, number)
            assert [seen for seen in received(job) if seen != signal.SIGCONT] == [number]


def test_a_signal_to_the_group_does_not_swallow_a_later_one_to_opscope_alone():
    with counting() as job:
        for send in [os.killpg, os.kill, os.kill, os.killpg, os.kill]:
            send(job.pid, signal.SIGTERM)
            assert received(job) == [signal.SIGTERM]
        for _ in range(20):
            os.kill(job.pid, signal.SIGRTMIN)
        assert received(job) == [signal.SIGRTMIN] * 20


def test_ctrl_z_stops_both_and_fg_continues_both():
    # The kernel drops stop signals in an orphaned process group, so the job must stay in our session.
    with subprocess.Popen(
        [*RUN, "run.opscope", "--", *COUNTER], stdout=subprocess.PIPE, text=True, preexec_fn=os.setpgrp
    ) as job:
        try:
            both = (job.pid, int(job.stdout.readline()))
            assert received(job) == []
            for send in (os.killpg, os.kill):
                send(job.pid, signal.SIGTSTP)
                wait_for(lambda: all(state_of(pid) == "T" for pid in both))
                send(job.pid, signal.SIGCONT)
                assert received(job) == [signal.SIGCONT]
        finally:
            os.killpg(job.pid, signal.SIGKILL)


def test_a_second_sigterm_cannot_change_the_status_of_a_command_that_has_ended():
    script = "trap 'exit 0' TERM; echo; while :; do sleep 0.01; done"
    with running(*RUN, "run.opscope", "--", "sh", "-c", script) as job:
        while job.poll() is None:
            job.terminate()
            time.sleep(0.001)
    assert job.returncode == 0


def test_a_pipe_that_the_command_closes_is_closed():
    with running(*RUN, "run.opscope", "--", "sh", "-c", "echo; exec >&-; read line") as job:
        assert job.stdout.read() == "" and job.poll() is None


AS_NOBODY = {
    "exec": ["setpriv", "--reuid=65534", "env", "true"],
    "subprocess": python_command("import subprocess; subprocess.run(['env', 'true'], user=65534)"),
    "system": python_command("import os; os.setuid(65534); os.system('env true')"),
    "spawn": python_command("import os; os.setuid(65534); os.posix_spawnp('true', ['true'], os.environ); os.wait()"),
}


@pytest.mark.skipif(os.geteuid() != 0, reason="running a child as another user needs root")
@pytest.mark.parametrize("way", AS_NOBODY)
def test_a_child_that_cannot_read_the_library_prints_no_error(way):
    shutil.copytree(cli("doctor", "--prefix").stdout.strip(), "private")
    os.chmod("private", 0o700)
    (only_line,) = run("private/bin/opscope", "run", "--", *AS_NOBODY[way]).stderr.splitlines()
    assert "nothing was recorded" in only_line


def test_a_child_on_another_c_library_keeps_the_other_preloads_and_loses_opscopes():
    """The program only seems to need musl: its loader is the system's own, under musl's name."""
    program = Path(shutil.which("printenv")).read_bytes()
    (offset,), (count,) = struct.unpack_from("Q", program, 32), struct.unpack_from("H", program, 56)
    parts = [struct.unpack_from("IIQQQQ", program, offset + 56 * index) for index in range(count)]
    ((start, size),) = [(part[2], part[5]) for part in parts if part[0] == 3]
    os.symlink(program[start : start + size - 1], "ld-musl")
    Path("alien").write_bytes(program[:start] + b"./ld-musl".ljust(size, b"\0") + program[start + size :])
    os.chmod("alien", 0o755)
    for command in (["./alien", "LD_PRELOAD"], ["sh", "-c", "./alien LD_PRELOAD; true"]):
        assert cli("run", "--", *command, env={"LD_PRELOAD": "libm.so.6"}).stdout == "libm.so.6\n"


def test_a_program_that_starts_opscope_itself_runs_and_every_operator_is_recorded_once():
    job = python_command("""
        import opscope, torch
        x = torch.ones(1)
        x.sin()
        for _ in range(2):
            with opscope.profile("own.opscope", shapes=True) as profile:
                x.cos()
            assert profile.path.endswith("/own.opscope") and "[1]" in profile.summary(by="shape")
        x.tan()
    """)
    cli("run", "-o", "run.opscope", "--", *job)
    (rest,) = Path().glob("run.*.opscope")
    watched = {"aten::sin", "aten::cos", "aten::tan"}
    assert [counts(path).keys() & watched for path in ("run.opscope", "own.opscope", rest)] == [
        {"aten::sin"},
        {"aten::cos"},
        {"aten::tan"},
    ]
    assert "own.opscope" in cli("summary", "run.opscope").stderr and info(".")["complete"]


def test_a_working_directory_may_look_like_a_pattern():
    os.mkdir(folder := Path("{rank} {pid}{{}").absolute())
    job = python_command("""
        import opscope, os, subprocess, sys, torch
        torch.ones(1)
        subprocess.run([sys.argv[1], "ctl", str(os.getpid()), "snapshot", "now.opscope"], check=True)
        with opscope.profile("own-{rank}.opscope"):
            pass
    """)
    cli("run", "-o", "run.opscope", "--", *job, OPSCOPE, cwd=folder)
    assert sorted(os.listdir(folder)) == ["now.opscope", "own-0.opscope", "run.opscope"]
    assert counts(folder / "run.opscope")["aten::ones"] == 1


def test_a_run_that_was_killed_leaves_nothing_in_the_temporary_folder_for_good():
    os.mkdir("tmp")
    with running(*RUN, "run.opscope", "--", "sh", "-c", "echo; read line", env={"TMPDIR": "tmp"}) as job:
        (folder,) = Path("tmp").iterdir()
        os.utime(folder, (0, 0))
        cli("run", "--", "true", env={"TMPDIR": "tmp"})
        assert os.listdir("tmp") == [folder.name]
        job.kill()
    cli("run", "--", "true", env={"TMPDIR": "tmp"})
    assert os.listdir("tmp") == []


def test_a_script_can_end_its_children_through_its_own_process_group():
    with running(*RUN, "run.opscope", "--", "bash", "-c", "sleep 1000 & echo; kill -- -$$") as job:
        assert job.stdout.read() == "" and job.wait() == -signal.SIGTERM  # The pipe closes when the child is gone.


def test_a_command_that_starts_a_process_group_can_still_read_the_terminal():
    terminal, theirs = pty.openpty()
    command = ["setsid", "--ctty", *RUN, "run.opscope", "--", "timeout", "300", "sh", "-c", "read status; exit $status"]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs) as job:
        os.write(terminal, b"7\n")
    assert job.returncode == 7


def test_a_restored_copy_is_not_given_the_ending_of_the_job():
    job = python_command("""
        import shutil, torch
        shutil.copytree("out", "backup")
        shutil.rmtree("out")
        shutil.copytree("backup", "out")
        torch.ones(1)
    """)
    assert "the recording is lost" in cli("run", "-o", "out/", "--", *job).stderr
    assert info("out")["ending"] == {"kind": "unknown"} and "a copy made while it ran" in cli("info", "out").stdout

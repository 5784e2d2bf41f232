"""Damage to the output folder must never end the job, and a damaged recording must never be reported as complete."""

import faulthandler
import mmap
import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import cli, counts, info, python
from support.jobs import fork, status_of, wait_for

pytestmark = pytest.mark.filterwarnings("ignore:.*fork", "ignore::RuntimeWarning")

MODES = ["trace", "flight", "stats"]
ROUNDS = int(os.environ.get("DAMAGE_ROUNDS", 12))  # `make test-damage` asks for 200.
LIVE = "out/run.opscope.live"


def work(operators):
    for _ in range(operators):
        torch.empty(1)


def shell(command):
    subprocess.run(command, shell=True, capture_output=True)  # The command may fail if its file is gone.


def scribble(path, dice):
    with open(path, "r+b") as file:
        size = os.fstat(file.fileno()).st_size
        file.seek(dice.choice([0, dice.randrange(size + 1)]))
        file.write(dice.choice([dice.randbytes, bytes, lambda size: b"\xff" * size])(dice.choice([200, size])))


DAMAGES = [
    lambda path, dice: shell(f"truncate -s0 {path}"),
    lambda path, dice: os.truncate(path, dice.randrange(os.path.getsize(path) + 1)),
    lambda path, dice: shell(f"echo other > {path}"),
    scribble,
    lambda path, dice: os.remove(path),
    lambda path, dice: shell("cp backup/* out/"),
    lambda path, dice: shell("mkdir -p now && cp out/* now/ && cp now/* out/"),
    lambda path, dice: shell("truncate -s0 out/*"),
    lambda path, dice: shell("rm -rf out"),
    lambda path, dice: shell("rm -rf moved; mv out moved; cp -r backup out"),
]


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_a_job_outlives_whatever_is_done_to_its_folder(seed):
    dice = random.Random(seed)
    mode = MODES[seed % 3]
    options = {"buffer": dice.choice([None, "256KiB"]), "stacks": mode != "stats" and dice.random() < 0.3}
    os.mkdir("out")
    with opscope.profile("out/run.opscope"):  # A different run, to serve as the backup.
        work(5000)
        shutil.copytree("out", "backup")
    progress = memoryview(mmap.mmap(-1, 16)).cast("Q")

    def job():
        def train(thread):
            total, steps = torch.zeros(()), 0
            while not progress[1]:
                with opscope.scope(f"step {steps % 500}"):
                    total += 1
                steps += 1
                progress[0] = 1
                if steps % 1000 == 0 and thread == 0:
                    opscope.step()
                    if steps % 20_000 == 0:
                        opscope.snapshot()
            results.append(total.item() == steps)

        results = []
        opscope.start("out/run.opscope", mode=mode, **options)
        other = threading.Thread(target=train, args=(1,))
        other.start()
        train(0)
        other.join()
        opscope.stop()
        assert results == [True, True]

    child = fork(job)
    try:
        wait_for(lambda: progress[0])
        for _ in range(4):
            time.sleep(dice.choice([0.001, 0.02, 0.2]) * dice.random())
            damage, path = dice.choice(DAMAGES), dice.choice([LIVE, LIVE, "out/run.opscope"])
            if os.path.exists(path):
                damage(path, dice)
        time.sleep(0.05 * dice.random())
    finally:
        progress[1] = 1
    assert status_of(child) == 0


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("damage", ["truncate -s0 {0}", "cp {0} copy && cp copy {0}", "shred -n1 {0}"])
def test_what_a_damaged_live_file_held_is_counted_and_a_new_one_survives_a_kill(mode, damage):
    def job():
        opscope.start("out/run.opscope", mode=mode, buffer="4MB")
        work(5000)
        before = os.open(LIVE, os.O_RDONLY)
        shell(damage.format(LIVE))
        work(5000)
        wait_for(lambda: os.fstat(before).st_nlink == 0 and os.path.exists(LIVE))
        wait_for(lambda: b"side_file_warning" in Path(LIVE).read_bytes())
        work(5000)
        if mode != "flight":  # Flight mode counts its losses only when it stops.
            wait_for(lambda: opscope.load("out/run.opscope").info()["dropped"] > 0)
        with opscope.scope("fatal"):
            os.kill(os.getpid(), signal.SIGKILL)

    os.mkdir("out")
    assert status_of(fork(job)) == -signal.SIGKILL
    assert [span["name"] for span in info("out/run.opscope")["in_flight"]] == ["fatal"]
    assert "truncated or overwritten" in cli("summary", "out/run.opscope").stderr


@pytest.mark.parametrize("mode", MODES)
def test_the_spans_that_damage_took_are_counted_exactly(mode, capfd):
    with opscope.profile("run.opscope", mode=mode):
        work(5000)
        os.truncate("run.opscope.live", 0)
        work(5000)
        wait_for(lambda: "truncated or overwritten" in capfd.readouterr().err)
        work(10_000)
    facts = info("run.opscope")
    assert facts["complete"] and facts["spans"] > 5000 and facts["dropped"] > 0
    assert facts["spans"] + facts["dropped"] + facts["overwritten"] == 20_000
    assert os.listdir() == ["run.opscope"]


def test_a_few_overwritten_records_do_not_pass_for_real_ones():
    with opscope.profile("run.opscope", mode="flight", system=False, device="off", stack_rate=0):
        work(5000)
        with open("run.opscope.live", "r+b") as side:
            side.seek(-(32 << 20) + 1000, os.SEEK_END)  # In the first chunk.
            side.write(bytes(800))
    facts = info("run.opscope")
    assert facts["dropped"] > 0 and facts["spans"] + facts["dropped"] == 5000


@pytest.mark.parametrize("mode", MODES)
def test_a_restored_backup_is_left_as_it_was(mode, capfd):
    with opscope.profile("backup.opscope"):
        work(10)
    with opscope.profile("run.opscope", mode=mode):
        work(5000)
        time.sleep(0.15)  # Wait out the drain's first passes, which come close together.
        shutil.copyfile("backup.opscope", "run.opscope")
        work(50_000)
        assert "aten::empty" in counts(opscope.snapshot("rescued.opscope"))
    assert Path("run.opscope").read_bytes() == Path("backup.opscope").read_bytes()
    assert "was truncated or overwritten, so the recording is lost" in capfd.readouterr().err


def touch_truncated_file():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with open("data", "w+b") as file:
        file.truncate(4096)
        data = mmap.mmap(file.fileno(), 4096)
        file.truncate(0)
    return data[0]


def send_bus_error():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    os.kill(os.getpid(), signal.SIGBUS)
    time.sleep(30)


@pytest.mark.parametrize("fault", [touch_truncated_file, send_bus_error])
@pytest.mark.parametrize("handler", ["none", "before the start", "after the start"])
def test_the_jobs_own_bus_error_ends_it_as_without_opscope(fault, handler):
    def job():
        log = os.open("log", os.O_WRONLY | os.O_CREAT)
        faulthandler.disable()
        if handler == "before the start":
            faulthandler.enable(log)
        opscope.start("run.opscope")
        if handler == "after the start":
            faulthandler.enable(log)
            time.sleep(0.2)  # Lets opscope put its handler in front of faulthandler's again.
        fault()

    assert status_of(fork(job)) == -signal.SIGBUS
    assert Path("log").read_text().count("Fatal Python error: Bus error") == (handler != "none")


@pytest.mark.parametrize("setting", ["faulthandler", "blocked signals"])
def test_a_truncation_is_survived_whatever_the_job_did_with_the_signal(setting):
    def job():
        faulthandler.disable()
        if setting == "blocked signals":
            signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        opscope.start("run.opscope")
        work(10)
        if setting == "faulthandler":
            faulthandler.enable(os.open(os.devnull, os.O_WRONLY))
        os.truncate("run.opscope.live", 0)
        work(5000)

    assert status_of(fork(job)) == 0


def test_the_handler_is_gone_after_the_stop_and_opscopes_threads_can_report_a_fault():
    script = """
        import opscope, os, pathlib, re, signal, torch
        def has(status, field, number):
            return bool(int(re.search(field + r":\\s*(\\w+)", status.read_text())[1], 16) >> number - 1 & 1)
        own = pathlib.Path("/proc/self/status")
        with opscope.profile("run.opscope"):
            assert has(own, "SigCgt", signal.SIGBUS) and not has(own, "SigCgt", signal.SIGTERM)
            ours = []
            while not ours:
                tasks = pathlib.Path("/proc/self/task").glob("*/status")
                ours = [task for task in tasks if "opscope-" in task.read_text()]
            for task in ours:
                assert has(task, "SigBlk", signal.SIGTERM)
                assert not any(has(task, "SigBlk", number) for number in (4, 7, 8, 11))
        assert not has(own, "SigCgt", signal.SIGBUS)
    """
    python(script)

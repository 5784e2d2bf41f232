import ctypes
import os
import shutil
import signal
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import cli, counts, info
from support.disks import mounted
from support.jobs import fork, status_of, threads_named, wait_for

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def work(operators):
    for _ in range(operators):
        torch.empty(1)


@pytest.fixture
def small_disk():
    with mounted("8m") as disk:
        yield disk


def test_a_full_disk_gives_one_warning_and_an_exact_count(small_disk, capfd):
    # The buffer is large enough that a late drain loses nothing.
    with opscope.profile(small_disk / "run.opscope", buffer="3.5MB", max_size="8MB", min_free=0):
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(8 << 20))
        work(200_000)
    (warning,) = capfd.readouterr().err.splitlines()
    assert "No space left" in warning
    facts = info(small_disk / "run.opscope")
    assert facts["complete"] and facts["dropped_by_cause"]["write_failed"] > 100_000
    assert facts["spans"] + facts["dropped"] == 200_000
    assert "could not be written" in cli("summary", small_disk / "run.opscope").stderr
    assert "records lost" in cli("export", small_disk / "run.opscope", "-o", "-").stdout


def test_a_disk_too_small_for_the_live_file_borrows_a_local_one(small_disk):
    with opscope.profile(small_disk / "run.opscope"):
        work(10)
        borrowed = (small_disk / "run.opscope.live").readlink()
        assert counts(small_disk / "run.opscope") == {"aten::empty": 10}
    assert os.listdir(small_disk) == ["run.opscope"] and not borrowed.exists()


def test_a_live_file_in_another_folder_survives_a_kill_and_is_tidied_by_the_rerun(monkeypatch):
    os.mkdir("local")
    monkeypatch.setenv("OPSCOPE_LIVE_DIR", "local")

    def job():
        opscope.start("run.opscope")
        work(10)
        os.kill(os.getpid(), signal.SIGKILL)

    status_of(fork(job))
    assert len(os.listdir("local")) == 1 and counts("run.opscope") == {"aten::empty": 10}
    with opscope.profile("run.opscope"):
        pass
    assert os.listdir("local") == [] and counts("run.crashed-1.opscope") == {"aten::empty": 10}


@pytest.mark.parametrize("mode", ["trace", "flight", "stats"])
def test_a_deleted_folder_gives_one_warning_and_the_job_goes_on(mode, capfd):
    with opscope.profile("runs/", mode=mode):
        shutil.rmtree("runs")
        work(50_000)
        opscope.snapshot("rescued.opscope")
    (warning,) = capfd.readouterr().err.splitlines()
    assert "was deleted" in warning
    facts = info("rescued.opscope")
    assert facts["spans"] + facts["dropped"] == 50_000


def test_a_disk_that_takes_no_write_at_all_does_not_hold_up_the_job(capfd):
    """The stand-in for a stalled disk is a drain thread that is not allowed to run."""
    libc, seize, interrupt, detach = ctypes.CDLL(None), 0x4206, 0x4207, 17

    def job():
        with opscope.profile("run.opscope", buffer="256KiB"):
            Path("started").touch()
            wait_for(Path("stalled").exists)
            for _ in range(100):
                work(1000)
                opscope.step()
            opscope.disable(), opscope.enable()
            Path("finished").touch()

    child = fork(job)
    try:
        wait_for(Path("started").exists)
        (drain,) = wait_for(lambda: threads_named("opscope-drain", child))
        wait_for(lambda: (drain / "stat").read_text().split()[2] == "S")  # While asleep, the drain holds no lock.
        if libc.ptrace(seize, int(drain.name), 0, 0) != 0:
            pytest.skip("this machine does not allow ptrace")
        libc.ptrace(interrupt, int(drain.name), 0, 0)
        os.waitpid(int(drain.name), 0x40000000)  # __WALL
        try:
            Path("stalled").touch()
            wait_for(Path("finished").exists)
        finally:
            libc.ptrace(detach, int(drain.name), 0, 0)
    finally:
        Path("stalled").touch()
        status = status_of(child)
    assert status == 0
    facts = info("run.opscope")
    assert facts["dropped_by_cause"]["pool_empty"] > 80_000 and facts["spans"] + facts["dropped"] == 100_000
    assert capfd.readouterr().err.count("the buffer ran out") == 1


def test_a_job_that_closes_every_descriptor_never_finds_records_in_its_own_files():
    def job():
        opscope.start("run.opscope")
        os.closerange(3, 1024)
        files = [os.open(f"data-{number}", os.O_RDWR | os.O_CREAT) for number in range(100)]
        work(50_000)
        opscope.stop()
        assert [os.fstat(file).st_size for file in files] == [0] * 100

    assert status_of(fork(job)) == 0
    facts = info("run.opscope")
    assert facts["spans"] + facts["dropped"] == 50_000


def test_a_ring_that_does_not_fit_on_the_disk_stays_in_the_live_file(small_disk):
    with opscope.profile(small_disk / "run.opscope", mode="flight", buffer="2MB"):
        work(20_000)
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(8 << 20))
    assert counts(small_disk / "run.opscope") == {"aten::empty": 20_000}

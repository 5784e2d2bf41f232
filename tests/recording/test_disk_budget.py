"""opscope must leave disk space for the job. These tests take the space in use from the kernel's figures."""

import multiprocessing
import os
import signal
import time
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import cli, counts, info
from support.disks import fill, mounted, names_size, used
from support.jobs import fork, status_of, wait_for

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

SIZE = 40 << 20
ENOUGH = 1_500_000  # This many operators take more than a tenth of SIZE.


@pytest.fixture
def size():
    # The names are stored in both the recording and its live file, and both copies must fit in a tenth of the disk.
    return SIZE + 25 * names_size()


@pytest.fixture
def disk(size):
    with mounted(size) as path:
        yield path


def work(operators, disk=None):
    """Runs the operators, and returns the peak number of bytes in use on `disk`."""
    most = 0
    for _ in range(operators // 10_000):
        for _ in range(10_000):
            torch.empty(1)
        most = max(most, used(disk) if disk else 0)
    return most


def test_by_default_a_tenth_is_taken_and_the_checkpoint_is_saved(disk, size, capfd):
    with opscope.profile(disk / "run.opscope"):
        assert not (disk / "run.opscope.live").is_symlink()  # A link's target would be lost with a container.
        assert work(ENOUGH, disk) <= size / 10
        torch.save(torch.zeros(size * 88 // 100, dtype=torch.uint8), disk / "model.pt")
        os.remove(disk / "model.pt")
        torch.ones(1)
    assert SIZE / 25 < used(disk) <= size / 10
    facts = info(disk / "run.opscope")
    assert facts["complete"] and facts["dropped_by_cause"]["max_size"] > 0
    assert counts(disk / "run.opscope")["aten::ones"] == 1
    assert f"dropped {facts['dropped']:,} spans" in cli("summary", disk / "run.opscope").stderr
    assert len(capfd.readouterr().err.splitlines()) == 1


def test_max_size_replaces_the_default_cap(disk):
    # The buffer holds the whole run, so a late drain loses nothing.
    with opscope.profile(disk / "run.opscope", max_size="30MB", buffer="26MB"):
        work(ENOUGH)
    assert used(disk) > SIZE / 10 and counts(disk / "run.opscope") == {"aten::empty": ENOUGH}


def test_nothing_is_written_under_min_free_and_writing_goes_on_when_there_is_room(disk):
    path = disk / "run.opscope"
    with opscope.profile(path, min_free="10MB", max_size="30MB", buffer="8MB"):
        fill(disk, leaving=9_000_000)
        time.sleep(0.1)  # Lets a write finish that had already passed the check.
        before = path.stat().st_size
        work(400_000)
        wait_for(lambda: b"min_free (" in (disk / "run.opscope.live").read_bytes())
        assert path.stat().st_size == before
        os.remove(disk / "filler")
        wait_for(lambda: path.stat().st_size > before + 10_000)
        work(50_000)
    facts = info(path)
    assert facts["dropped"] > 0 and facts["spans"] + facts["dropped"] == 450_000
    assert "min_free" in cli("summary", path).stderr


@pytest.mark.parametrize("mode", ["trace", "flight", "stats"])
def test_a_disk_that_is_under_min_free_at_the_start_gets_only_the_recordings_frame(disk, mode):
    fill(disk, leaving=2_000_000)  # By default a tenth of so small a disk is left to the job.
    before = used(disk)
    with opscope.profile(disk / "run.opscope", mode=mode):
        assert work(100_000, disk) <= before + 8192
    facts = info(disk / "run.opscope")
    assert used(disk) <= before + 8192 and facts["spans"] + facts["dropped"] == 100_000
    # Starting again removes the live file that the last run had to leave.
    with opscope.profile(disk / "run.opscope", mode="stats"):
        pass
    assert sorted(os.listdir(disk)) == ["filler", "run.opscope"]


@pytest.mark.parametrize("limit", ["default cap", "max_size", "min_free"])
@pytest.mark.parametrize("death", ["kill", "exception"])
def test_the_end_of_the_run_is_there_after_a_crash(disk, limit, death):
    operators = ENOUGH if limit == "default cap" else 300_000

    def job():
        opscope.start(disk / "run.opscope", max_size=cap if limit == "max_size" else None)
        if limit == "min_free":
            fill(disk)
        work(operators)
        time.sleep(0.3)  # So that the pool has room, even if the drain was late.
        with opscope.scope("last step"):
            for _ in range(5000):
                torch.sin(x)
        if death == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        opscope._native.library().opscope_note_exception(b"ValueError", 1)
        opscope.stop()

    x, cap = torch.ones(1), 400_000 + names_size()
    status_of(fork(job))
    seen = counts(disk / "run.opscope")
    assert (seen["last step"], seen["aten::sin"]) == (1, 5000)
    facts = info(disk / "run.opscope")
    assert facts["dropped"] > 0 and facts["spans"] + facts["dropped"] == operators + 5001


@pytest.mark.parametrize("who", ["ranks in folders of their own", "processes in one folder"])
def test_processes_that_share_a_disk_share_the_tenth(who):
    def job(number):
        if who.startswith("ranks"):
            os.environ.update(RANK=str(number), WORLD_SIZE="3")
        opscope.start(f"{disk}/{number if who.startswith('ranks') else 'all'}/")
        Path(f"started-{number}").touch()
        wait_for(lambda: len(list(Path().glob("started-*"))) == 3)
        assert work(1_000_000, disk) <= size / 10
        opscope.stop()

    size = 2 * SIZE + 75 * names_size()
    with mounted(size) as disk:
        children = [fork(lambda number=number: job(number)) for number in range(3)]
        assert [status_of(child) for child in children] == [0] * 3
        assert 1 << 20 < used(disk) <= size / 10


@pytest.mark.parametrize(("mode", "epochs", "operators"), [("trace", 8, 250_000), ("flight", 25, 60_000)])
def test_the_workers_of_every_epoch_share_their_parents_tenth(disk, size, mode, epochs, operators, capfd):
    with opscope.profile(disk / "run.opscope", mode=mode):
        for _ in range(epochs):
            worker = multiprocessing.get_context("fork").Process(target=work, args=(operators,))
            worker.start()
            worker.join()
            assert used(disk) <= size / 10
    facts = info(disk)
    assert facts["dropped"] > 0 and facts["spans"] + facts["dropped"] + facts["overwritten"] == epochs * operators
    assert not list(disk.glob("*.live")) and capfd.readouterr().err.count("max_size") <= 1
    assert len(cli("summary", disk).stderr.splitlines()) <= 6


def test_an_automatic_snapshot_leaves_min_free(disk, capfd):
    with opscope.profile(disk / "run.opscope", mode="flight", slow_step="1ms"):
        fill(disk, leaving=1_000_000)
        for _ in range(2):
            work(10_000)
            time.sleep(0.002)
            opscope.step()
        wait_for(lambda: "no snapshot was written" in capfd.readouterr().err)
    assert not list(disk.glob("*slow-step*"))

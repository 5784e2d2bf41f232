"""What the sampler records. A test waits until the recording shows a thing, so it holds on a stalled machine."""

import contextlib
import json
import multiprocessing
import os
import platform
import signal
import socket
import subprocess
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import ROOT, cli, info, python
from support.jobs import fork, status_of, wait_for
from support.planted import explained


def functions_in(*inputs):
    summary = json.loads(cli("summary", *inputs, "--by", "function", "--json").stdout)
    return {row["name"]: row for row in summary["rows"]}


def seen_in(function, state, path="run.opscope"):
    """Returns the thread that the recording last saw inside the function, in this state."""
    threads = info(path)["last_stacks"]
    matches = (one for one in threads if one["state"] == state and function in [f["function"] for f in one["frames"]])
    return next(matches, None)


def spin(seconds):
    until = time.monotonic() + seconds
    while time.monotonic() < until:
        pass


def test_each_thread_has_its_stack_its_name_and_the_reason_why_it_waits():
    done, (ours, theirs) = threading.Event(), socket.socketpair()
    child = subprocess.Popen(["cat"], stdin=subprocess.PIPE)

    def naps():
        while not done.is_set():
            time.sleep(0.3)

    def awaits():
        done.wait()

    def receives():
        ours.recv(1)

    def reaps():
        child.wait()

    def computes():
        while not done.is_set():
            pass

    def competes():
        computes()

    expected = {
        naps: "sleeping",
        awaits: "waiting_for_lock",
        receives: "waiting_for_io",
        reaps: "waiting_for_child",
        computes: "running",
        competes: "waiting_for_gil",
    }
    threads = {target: threading.Thread(target=target, name=target.__name__) for target in expected}
    with opscope.profile("run.opscope"), ours, theirs:
        try:
            for thread in threads.values():
                thread.start()
            found = {target: wait_for(lambda t=target: seen_in(t.__name__, expected[t])) for target in expected}
        finally:
            done.set(), theirs.send(b"x"), child.stdin.close()
            for thread in threads.values():
                thread.join()
    assert (found[receives]["thread"], found[receives]["thread_name"]) == (threads[receives].native_id, "receives")
    line = receives.__code__.co_firstlineno + 1
    assert found[receives]["frames"][0] == {"function": "receives", "file": __file__, "line": line}


def test_shares_follow_the_clock_even_if_the_loop_has_the_period_of_the_samples():
    truth = Counter()

    def first(until):
        while time.monotonic() < until:
            pass

    def second(until):
        while time.monotonic() < until:
            pass

    with opscope.profile("run.opscope", stack_rate=1000):
        zero = time.monotonic()
        for turn in range(1500):
            for function, end in ((first, 0.3), (second, 1)):
                before = time.monotonic()
                function(zero + (turn + end) / 1000)
                truth[function.__name__] += time.monotonic() - before
    rows = functions_in("run.opscope")
    sampled = rows["first"]["total_ns"] / (rows["first"]["total_ns"] + rows["second"]["total_ns"])
    # A sampler in step with the loop would give 0 or 1. The margin is for a machine that holds the job up.
    assert sampled == pytest.approx(truth["first"] / truth.total(), abs=0.22)


def test_time_is_split_into_inside_and_outside_operators():
    def multiplies(rows):
        for _ in range(5):
            rows @ rows

    def sleeps():
        time.sleep(0.3)

    with opscope.profile("run.opscope", stack_rate=1000):
        multiplies(torch.ones(1200, 1200))
        sleeps()
    rows = functions_in("run.opscope")
    assert rows["multiplies"]["in_operators_ns"] > rows["multiplies"]["outside_operators_ns"]
    assert rows["sleeps"]["in_operators_ns"] == 0 < rows["sleeps"]["waiting_ns"]
    assert (rows["sleeps"]["file"], rows["sleeps"]["line"]) == (__file__, sleeps.__code__.co_firstlineno)
    assert rows["sleeps"]["estimated"] and rows["sleeps"]["samples"] > 0


@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_the_last_stacks_and_the_memory_survive_a_kill_and_the_ring(mode):
    def stuck():
        threading.Event().wait()

    def job():
        opscope.start("run.opscope", mode=mode, buffer="256KB", stack_rate=1000)
        for _ in range(50_000):
            torch.ones(1)
        Path("ready").touch()
        stuck()

    child = fork(job)
    wait_for(lambda: Path("ready").exists() and seen_in("stuck", "waiting_for_lock"))
    resident = int(Path(f"/proc/{child}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    assert "stuck (test_sampler.py:" in cli("top", child, "--interval", "200ms").stdout
    os.kill(child, signal.SIGKILL)
    assert status_of(child) == -signal.SIGKILL
    assert seen_in("stuck", "waiting_for_lock")["thread"] == child
    assert info("run.opscope")["files"][0]["last_resident_bytes"] == pytest.approx(resident, rel=0.2)
    assert f"stuck ({__file__}:" in cli("info", "run.opscope").stdout
    finding = explained("run.opscope")["findings"][0]
    assert (finding["kind"], finding["function"], finding["state"]) == ("in_flight", "stuck", "waiting_for_lock")
    assert "resident memory was" in finding["evidence"]


def test_opscope_run_says_where_an_exception_was_raised():
    Path("job.py").write_text("import torch\ndef check():\n  raise ValueError('NaN')\ntorch.ones(1)\ncheck()\n")
    said = cli("run", "-o", "run.opscope", "--", "python", "job.py", status=1).stderr
    assert "check (job.py:3); raised the exception" in said and "Its resident memory was" in said
    (finding,) = explained("run.opscope")["findings"]
    assert (finding["function"], finding["line"]) == ("check", 3) and "ValueError: NaN" in finding["message"]


class StuckData(torch.utils.data.Dataset):
    def __len__(self):
        return 1

    def __getitem__(self, index):
        wait_for(Path("seen").exists)
        return torch.ones(1)


def test_a_worker_is_labelled_and_sampled_before_its_first_operator():
    with opscope.profile("run.opscope"):
        batches = iter(torch.utils.data.DataLoader(StuckData(), num_workers=1))
        (path,) = wait_for(lambda: [path for path in Path().glob("run.*.opscope") if path.stat().st_size > 0])
        wait_for(lambda: seen_in("__getitem__", "sleeping", path))
        Path("seen").touch()
        list(batches)
    assert info(path)["metadata"]["role"] == "DataLoader worker"
    assert any(one["name"].endswith("(DataLoader worker)") for one in explained(".")["processes"])


def pure_python():
    while not list(Path().glob(f"run.{os.getpid()}.opscope")):
        spin(0.05)
    while not seen_in("pure_python", "waiting_for_io", f"run.{os.getpid()}.opscope"):
        spin(0.05)


def test_a_child_that_runs_no_operator_is_recorded_only_if_it_is_busy():
    with opscope.profile("run.opscope"):
        children = [
            multiprocessing.get_context("fork").Process(target=work, name="helper") for work in (pure_python, int)
        ]
        for child in children:
            child.start()
            child.join()
    (path,) = Path().glob("run.*.opscope")
    assert (info(path)["metadata"]["role"], info(path)["files"][0]["pid"]) == ("child process helper", children[0].pid)
    assert "pure_python" in functions_in(path)


def test_the_samplers_files_are_not_among_the_jobs_descriptors():
    if tuple(map(int, platform.release().split(".")[:2])) < (5, 9):
        pytest.skip("this machine does not allow a thread its own descriptors")
    with opscope.profile("run.opscope"):
        wait_for(lambda: info("run.opscope")["last_stacks"])
        targets = []
        for path in Path("/proc/self/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                targets.append(os.readlink(path))
    assert [target for target in targets if target.endswith(("/syscall", "/statm", "/stat"))] == []


@pytest.mark.skipif(platform.machine() != "x86_64", reason="this machine does not allow the test's system call numbers")
def test_a_sandbox_that_forbids_the_reads_gets_one_warning_and_the_states():
    script = """
        import ctypes, struct, time, opscope, torch
        rules = [(0x20, 0, 0, 0)]  # Load the call's number. Refuse process_vm_readv and close_range with EPERM.
        for number in (310, 436):
            rules += [(0x15, 0, 1, number), (6, 0, 0, 0x50001)]
        rules.append((6, 0, 0, 0x7FFF0000))
        code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
        prctl, word = ctypes.CDLL(None).prctl, ctypes.c_ulong
        assert prctl(38, word(1), word(0), word(0), word(0)) == 0
        assert prctl(22, word(2), struct.pack("HP", len(rules), ctypes.addressof(code))) == 0
        for _ in range(2):
            with opscope.profile("run.opscope", stack_rate=1000):
                torch.ones(1)
                time.sleep(0.7)
                torch.ones(1)
    """
    assert python(script).stderr.count("process_vm_readv") == 1
    (unexplained,) = explained("run.opscope")["unexplained"]
    assert "process_vm_readv" in unexplained and "the thread was sleeping" in unexplained


def test_a_rate_of_zero_takes_no_samples_and_explain_says_what_is_unknown():
    with opscope.profile("run.opscope", stack_rate=0):
        torch.ones(1), time.sleep(0.2), torch.ones(1)
    assert "`stack_rate` above 0" in cli("summary", "run.opscope", "--by", "function").stderr
    text = cli("explain", "run.opscope").stdout
    assert "nothing stands out" not in text and "is outside operators" in text


@pytest.mark.parametrize("options", [{"stack_rate": -1}, {"stack_rate": "fast"}, {"stack_rate": 50, "mode": "stats"}])
def test_a_bad_rate_is_refused(options):
    with pytest.raises(ValueError, match="stack_rate"):
        opscope.start("run.opscope", **options)


def test_a_paused_profiler_takes_no_samples():
    def hidden():
        time.sleep(0.3)

    with opscope.profile("run.opscope", stack_rate=1000):
        opscope.disable()
        hidden()
        opscope.enable()
        wait_for(lambda: info("run.opscope")["last_stacks"])
    assert functions_in("run.opscope").get("hidden", {"samples": 0})["samples"] <= 1


def test_a_recording_of_format_1_keeps_its_samples():
    """The job slept for 0.3 s in rest(), and then counted for 0.2 s in work()."""
    rows = functions_in(ROOT / "tests/data/format-1-samples.opscope")
    assert rows["rest"]["waiting_ns"] == pytest.approx(0.3e9, abs=0.02e9)
    assert rows["work"]["self_ns"] == pytest.approx(0.2e9, abs=0.02e9)

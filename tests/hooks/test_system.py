import os
import platform
import time
from itertools import pairwise
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import cli, info, python
from support.jobs import wait_for
from support.traces import exported, read_events


def values(trace, counter):
    return [(ns, float(*args.values())) for ns, args in trace.counter(counter)]


def wait_for_samples(count):
    """Reads the counters in another process, so that reading adds nothing to this process's time and memory."""

    def taken():
        cli("export", "run.opscope", "-o", "so-far.json")
        return sum(event.get("name") == "process CPU" for event in read_events("so-far.json"))

    before = taken()
    wait_for(lambda: taken() >= before + count)


@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_cpu_use_and_resident_memory_follow_what_the_process_did(mode):
    started_ns = time.process_time_ns()
    with opscope.profile("run.opscope", mode=mode):
        wait_for_samples(1)
        before_ns = time.process_time_ns()
        block = b"x" * (200 << 20)
        while (busy_ns := time.process_time_ns() - before_ns) < 0.4e9:
            pass
        wait_for_samples(2)
        used_ns = time.process_time_ns() - started_ns
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    del block
    trace = exported("run.opscope")
    cpu, memory = values(trace, "process CPU"), values(trace, "resident memory")
    area_ns = sum(percent / 100 * (end - begin) for (begin, percent), (end, _) in pairwise(cpu))
    assert 0.8 * busy_ns < area_ns < 1.2 * used_ns
    assert memory[-1][1] == pytest.approx(resident, abs=10 << 20)
    assert memory[-1][1] - memory[0][1] > 190 << 20
    assert 0 < max(percent for _, percent in values(trace, "system CPU")) <= 100


@pytest.mark.parametrize("options", [{"system": False}, {"paused": True}])
def test_nothing_is_sampled_while_off(options):
    with opscope.profile("run.opscope", **options):
        time.sleep(0.15)
    assert not [event for event in exported("run.opscope").events if event["ph"] == "C"]


def test_a_recording_describes_its_run_and_holds_no_other_variable():
    script = """
        import opscope, torch
        torch.set_num_threads(3)
        for _ in range(2):
            with opscope.profile("run.opscope", level="top"):
                pass
    """
    python(script, env={"OMP_NUM_THREADS": 2, "API_TOKEN": "hunter2"})
    facts = info("run.opscope")["metadata"]
    assert "torch.set_num_threads(3)" in facts["command"]
    assert (facts["host"], facts["python"]) == (platform.node(), platform.python_version())
    assert torch.__version__.startswith(facts["torch"])
    assert (facts["num_threads"], facts["OMP_NUM_THREADS"]) == ("3", "2")
    assert (facts["run_index"], facts["options"]) == ("2", "level=top")
    assert b"hunter2" not in Path("run.opscope").read_bytes()


def test_a_job_that_never_calls_opscope_has_its_thread_counts_too():
    python("import torch; torch.set_num_threads(3); torch.ones(1)", env={"OPSCOPE_OUTPUT": "run.opscope"})
    assert info("run.opscope")["metadata"]["num_threads"] == "3"

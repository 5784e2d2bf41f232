"""CUPTI must leave the job and other profilers as it found them."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import torch
from recorders import lead_in, read, timeline_of, with_opscope, with_torch_profiler
from report import expect

import opscope


def expect_kernels(claim, timeline, count):
    """Accepts up to three missing kernels if the recording counts them as dropped. read() checks whether it may."""
    kernels, dropped = timeline.of("kernel"), timeline.facts.get("dropped", 0)
    joined = sum(timeline.operator_of(kernel) == "aten::add_" for kernel in kernels)
    holds = count - min(dropped, 3) <= len(kernels) == joined <= count
    expect(claim, holds, f"{len(kernels)} of {count} kernels, {joined} in their operators, {dropped} dropped")


def ten_kernels():
    values = torch.zeros(1024, device="cuda").add_(1)
    torch.cuda.synchronize()
    return lambda: [values.add_(1) for _ in range(10)]


def check_taking_turns_with_torch_profiler():
    work = ten_kernels()
    for turn, who in enumerate(["opscope", "opscope", "torch.profiler", "opscope", "torch.profiler"], 1):
        # Up to CUDA 13.0, CUPTI can mistime the first kernels of any profile that follows one of torch.profiler's.
        timeline = with_opscope(work, "cupti", untimed=turn > 3) if who == "opscope" else with_torch_profiler(work)
        expect_kernels(f"turn {turn}: {who} records", timeline, 10)


def check_torch_profiler_starting_meanwhile():
    work = ten_kernels()
    with opscope.profile("outer.opscope", device="cupti"):
        work()
        with torch.profiler.profile() as theirs:
            lead_in()
            work()
            torch.cuda.synchronize()
        work()
    expect_kernels("torch.profiler has its part", timeline_of(theirs), 10)
    expect_kernels("opscope has the parts before and after", read("outer.opscope", "cupti", untimed=True), 20)


def check_switching_while_another_thread_launches():
    values, done, launched = torch.zeros(1, dtype=torch.long, device="cuda"), threading.Event(), []

    def launch():
        while not done.is_set():
            launched.append(values.add_(1) is values)

    thread, seconds = threading.Thread(target=launch, daemon=True), []
    thread.start()
    with opscope.profile("switched.opscope", device="cupti", paused=True) as profile:
        for _ in range(10):
            began = time.monotonic()
            opscope.enable()
            time.sleep(0.1)
            opscope.disable()
            seconds.append(time.monotonic() - began - 0.1)
    done.set()
    thread.join()
    expect("the job's result is right", values.item() == len(launched), f"{len(launched):,} launches")
    expect("an enable and a disable take under 2 s", max(seconds) < 2, f"{min(seconds):.3f} to {max(seconds):.3f} s")
    kernels = sum(row["count"] for row in profile.summary(by="kernel").rows)
    expect("kernels were recorded", kernels > 100, f"{kernels:,}, and {profile.info()['dropped']} dropped")


def check_a_start_before_cuda_is_initialised():
    with opscope.profile("early.opscope", device="cupti", device_queue_times=True):
        status = ctypes.CDLL("libcuda.so.1").cuDeviceGetCount(ctypes.byref(ctypes.c_int()))
        expect("the start leaves CUDA uninitialised", status == 3, f"the driver's status is {status}")
        if (child := os.fork()) == 0:
            try:
                os._exit(int(torch.ones(4, device="cuda").sum().item() != 4))
            finally:
                os._exit(1)
        expect("a forked child can use CUDA", os.waitpid(child, 0)[1] == 0)
        torch.empty(4, device="cuda").add_(1)
    timeline = read("early.opscope", "cupti")
    expect_kernels("the job's first kernel is recorded", timeline, 1)
    queued = [kernel["args"].get("queued (ns before start)") for kernel in timeline.of("kernel")]
    expect("it has its queued time", len(queued) == 1 and queued[0] is not None, queued)


def check_a_killed_job():
    script = """
import os, signal, time, torch
values = torch.empty(4, device="cuda")
for _ in range(10):
    values.add_(1)
time.sleep(1)
os.kill(os.getpid(), signal.SIGKILL)
"""
    job = subprocess.run([sys.executable, "-c", script], env={**os.environ, "OPSCOPE_OUTPUT": "killed.opscope"})
    expect("the job was killed", job.returncode == -signal.SIGKILL, job.returncode)
    expect_kernels("device=auto took CUPTI, and kept what ran a second before", read("killed.opscope", "cupti"), 10)


def check_a_stop_while_the_gpu_is_stuck():
    from spin import new_counter, spin

    counter = new_counter()
    spin(counter, 1)
    for tracer in ("cupti", "events"):
        torch.cuda.synchronize()
        with opscope.profile(f"{tracer}.opscope", device=tracer) as profile:
            spin(counter, 14_000_000)
            began = time.monotonic()
        seconds, info = time.monotonic() - began, profile.info()
        told = info["dropped"] or info["metadata"].get("device_warning")
        expect(
            f"{tracer}: stop gives up on a 14 s kernel, and says so", seconds < 12 and told, f"{seconds:.1f} s; {told}"
        )
    expect("the kernels ran to their end", counter.item() == 3)

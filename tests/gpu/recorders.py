"""Runs a piece of work under each profiler, and states what every comparison of two expects."""

import itertools
import time

import torch
from report import expect
from timeline import WORK, Timeline, busy_us, same_durations, same_launches, same_work

import opscope

_numbers = itertools.count()
LEAD_IN = "lead-in"
GRAPH_WARNING = "a replayed graph's work may be charged"


def warm_up(work):
    for _ in range(3):
        work()
    torch.cuda.synchronize()


def read(recording, tracer, untimed=False):
    """`untimed` allows for what is counted as dropped: captured operators, or kernels that CUPTI mistimed."""
    trace = opscope.load(recording)
    info = trace.info()
    facts = info["metadata"]
    if facts["device"] != tracer or (info["dropped"] != 0 and not untimed):
        found = f"{facts['device']} ({facts['device_reason']}), {info['dropped']} dropped"
        expect(f"{tracer}: serves, and drops nothing", False, found)
    trace.export(f"{recording}.pt.trace.json")
    timeline = Timeline(f"{recording}.pt.trace.json")
    timeline.facts = {**facts, "dropped": info["dropped"]}
    return timeline


def with_opscope(work, tracer, untimed=False, doubts_graphs=False, **options):
    """Does not wait for the GPU, because opscope's stop must do that."""
    torch.cuda.synchronize()
    with opscope.profile(f"{next(_numbers)}-{tracer}.opscope", device=tracer, **options) as profile:
        work()
    for warning in profile.info()["metadata"].get("device_warning", "").split(". Also, "):
        if warning and not (doubts_graphs and warning.startswith(GRAPH_WARNING)):
            expect(f"{tracer}: has no gap", False, warning)
    return read(profile.path, tracer, untimed)


def lead_in():
    """Up to CUDA 13.0, torch.profiler can lose its first few kernels, so it is given some that do not count."""
    with torch.profiler.record_function(LEAD_IN):
        for _ in range(16):
            torch.ones(1, device="cuda")
            torch.cuda.synchronize()
        time.sleep(0.01)
    time.sleep(0.01)  # Far more than its two clocks can disagree by.


def timeline_of(profile):
    path = f"{next(_numbers)}-torch.pt.trace.json"
    profile.export_chrome_trace(path)
    return Timeline(path, after=LEAD_IN)


def with_torch_profiler(work):
    torch.cuda.synchronize()
    with torch.profiler.profile() as profile:
        lead_in()
        work()
        torch.cuda.synchronize()
    return timeline_of(profile)


def expect_the_same(ours, theirs):
    expect("cupti: the same kernels and copies as torch.profiler", *same_work(ours, theirs))
    expect("cupti: from the same operators, with the same grids, registers and bytes", *same_launches(ours, theirs))
    expect("cupti: durations within 5% of torch.profiler's", *same_durations(ours, theirs))


def expect_events_cover(events, theirs):
    """The export shows an operator's span as a kernel. That span includes the gaps between the real kernels."""
    ours_us = busy_us(events.of("kernel"))
    theirs_us = busy_us([work for work in theirs.of(*WORK) if "::" in theirs.operator_of(work)])
    holds = theirs_us > 0 and 0.95 <= ours_us / theirs_us <= 1.5
    expect(
        "events: device time is 95% to 150% of the operators' kernels", holds, f"{ours_us:,.0f} of {theirs_us:,.0f} us"
    )


def compare_all(work):
    """Returns the timelines of CUPTI, of events and of torch.profiler."""
    warm_up(work)
    cupti, events = with_opscope(work, "cupti"), with_opscope(work, "events")
    theirs = with_torch_profiler(work)
    expect_the_same(cupti, theirs)
    return cupti, events, theirs

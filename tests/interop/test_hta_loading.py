"""Checks that Holistic Trace Analysis can load and analyse exports in the kineto format."""

import json
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import ROOT, cli, counts
from support.interop import evaluate, needs_interop

pytestmark = needs_interop
TRACES = ROOT.parent / "shared" / "traces"

BREAKDOWNS = """
    import sys
    from hta.trace_analysis import TraceAnalysis

    def table(frame):
        return sorted(map(str, frame.round(3).values.tolist()))

    def analyse(folder):
        analysis = TraceAnalysis(trace_dir=folder)
        ranks = sorted(analysis.t.traces)
        launches = analysis.get_cuda_kernel_launch_stats(ranks, visualize=False)
        return {
            "ranks": ranks,
            "steps": [int(step) for step in analysis.t.get_iterations(ranks[0])],
            "temporal": analysis.get_temporal_breakdown(visualize=False).to_dict("records"),
            "kernels": [table(part) for part in analysis.get_gpu_kernel_breakdown(visualize=False, num_kernels=10**6)],
            "idle": table(analysis.get_idle_time_breakdown(ranks, visualize=False)[0]),
            "launches": [table(launches[rank]) for rank in ranks],
        }

    result = [analyse(folder) for folder in sys.argv[1:]]
"""


@pytest.mark.skipif(not TRACES.exists(), reason=f"{TRACES} is absent")
@pytest.mark.parametrize("pattern", ["alexnet.json.gz", "event-sync.json.gz", "two-ranks/*"])
def test_it_finds_the_same_in_an_export_as_in_the_original(pattern):
    Path("given").mkdir(), Path("written").mkdir()
    for path in TRACES.glob(pattern):
        Path("given", path.name).symlink_to(path)
        cli("export", path, "-o", f"written/{path.stem}.pt.trace.json.gz")
    given, written = evaluate(BREAKDOWNS, "given", "written")
    assert given["launches"][0]
    assert written == given


def test_it_finds_the_operators_and_steps_of_a_recording():
    with opscope.profile("run.opscope"):
        for number in range(3):
            for _ in range(number + 1):
                torch.ones(200, 200).mm(torch.ones(200, 200))
            opscope.step()
    Path("written").mkdir()
    cli("export", "run.opscope", "-o", "written/run.pt.trace.json")
    spans = evaluate("""
        from hta.trace_analysis import TraceAnalysis
        trace = TraceAnalysis(trace_dir="written").t
        names, frame = trace.symbol_table.get_sym_table(), trace.get_trace(0)
        result = [(names[name], int(step)) for name, step in zip(frame["name"], frame["iteration"])]
    """)
    assert sorted(step for name, step in spans if name == "aten::mm") == [0, 1, 1, 2, 2, 2]
    assert sum(name == "aten::fill_" for name, _ in spans) == counts("run.opscope")["aten::fill_"]


def test_it_takes_operators_timed_by_events_for_kernels():
    """Two steps, 100 us apart, each launch 30 us of device work, which includes a nested operator of 10 us."""
    events = [{"ph": "C", "name": "step", "pid": 9, "ts": 100 * step, "args": {"number": step}} for step in range(3)]
    for step in range(2):
        host = {"pid": 9, "tid": 9, "ts": 100 * step + 10}
        device = {"pid": 9, "tid": 10, "ts": 100 * step + 20}
        work = {"ph": "X", "cat": "device_op", "args": {"device": 0, "stream": 7}, **device}
        events += [
            {"ph": "X", "cat": "cpu_op", "name": "aten::linear", "dur": 5, **host},
            {**work, "name": "aten::linear", "dur": 30},
            {**work, "name": "aten::addmm", "ts": device["ts"] + 5, "dur": 10},
            {"ph": "s", "cat": "ac2g", "name": "ac2g", "id": step + 1, **host},
            {"ph": "f", "bp": "e", "cat": "ac2g", "name": "ac2g", "id": step + 1, **device},
        ]
    Path("given.json").write_text(json.dumps(events))
    Path("written").mkdir()
    cli("export", "given.json", "-o", "written/run.pt.trace.json")
    (row,), kernels = evaluate("""
        from hta.trace_analysis import TraceAnalysis
        analysis = TraceAnalysis(trace_dir="written")
        kernels = analysis.get_gpu_kernel_breakdown(visualize=False)[1]
        result = analysis.get_temporal_breakdown(visualize=False).to_dict("records"), list(kernels["name"])
    """)
    assert kernels == ["aten::linear"]
    assert (row["compute_time(us)"], row["idle_time(us)"]) == (60, 70)


def test_it_loads_what_the_drop_ins_handler_writes_as_it_loads_torch_profilers():
    model = torch.nn.Linear(4, 4)
    for folder, module in (("ours", opscope.torch_profiler), ("theirs", torch.profiler)):
        schedule = module.schedule(wait=1, warmup=1, active=3, repeat=1)
        handler = module.tensorboard_trace_handler(folder, use_gzip=True)
        with module.profile(schedule=schedule, on_trace_ready=handler, record_shapes=True, with_stack=True) as profile:
            for _ in range(6):
                model(torch.ones(2, 4)).sum().backward()
                profile.step()
    ours, theirs = evaluate(
        """
        from hta.trace_analysis import TraceAnalysis

        def loaded(folder):
            trace = TraceAnalysis(trace_dir=folder).t
            spans, symbols = trace.get_trace(0), trace.symbol_table.get_sym_table()
            rows = zip(spans["iteration"], spans["name"], spans["cat"])
            return sorted((int(step), symbols[name]) for step, name, kind in rows if symbols[kind] == "cpu_op")

        result = [loaded("ours"), loaded("theirs")]
        """
    )
    assert len(theirs) > 20 and ours == theirs

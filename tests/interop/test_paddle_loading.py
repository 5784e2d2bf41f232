"""Checks that Paddle's own loader reads exports in the paddle format."""

import json
from collections import Counter
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import ROOT, cli
from support.interop import evaluate, needs_interop
from support.traces import exported, read_events

pytestmark = needs_interop
TRACES = ROOT.parent / "shared" / "traces"

LOAD = """
    import paddle.profiler

    dump = paddle.profiler.load_profiler_result("trace.pb")
    dump.save("by-paddle.json", "json")
    result = {"hosts": [], "calls": [], "work": [], "memory": [], "info": dump.get_extra_info()}

    def visit(node, path):
        for call in node.runtime_node:
            result["calls"].append(call.name)
            for work in call.device_node:
                grid = [work.grid_x, work.grid_y, work.grid_z] if work.type.name == "Kernel" else None
                size = None if grid else work.num_bytes
                result["work"].append([call.name, work.name, work.end_ns - work.start_ns, work.stream_id, grid, size])
        for change in node.mem_node:
            sizes = [change.increase_bytes, change.current_allocated, change.peak_allocated]
            result["memory"].append([change.timestamp_ns, *sizes])
        for child in node.children_node:
            result["hosts"].append([child.process_id, [*path, child.name], child.start_ns, child.end_ns])
            visit(child, [*path, child.name])

    for root in dump.get_data().values():
        visit(root, [])
"""


def test_it_loads_the_trees_of_several_processes():
    for _ in range(2):
        with opscope.profile("runs/"), opscope.scope(b"\xff"):
            torch.nn.Linear(4, 4)(torch.ones(4)).sum().backward()
            first, second = opscope.scope("overlaps").__enter__(), opscope.scope("").__enter__()
            first.__exit__(), second.__exit__()
    cli("export", "runs", "-o", "trace.pb")
    loaded = evaluate(LOAD)
    spans = exported("runs").spans
    base_ns = json.loads(Path("exported.json").read_text())["baseTimeNanoseconds"]
    expected = [[s.pid, list(s.path), base_ns + s.begin_ns, base_ns + s.end_ns] for s in spans]
    assert sorted(loaded["hosts"]) == sorted(expected)
    assert (loaded["info"]["opscope.dropped"], loaded["info"]["opscope.complete"]) == ("0", "true")


@pytest.mark.skipif(not TRACES.exists(), reason=f"{TRACES} is absent")
def test_it_finds_device_work_under_the_calls_that_launched_it():
    cli("export", TRACES / "alexnet.json.gz", "-o", "trace.pb")
    loaded = evaluate(LOAD)
    events = [e for e in read_events(TRACES / "alexnet.json.gz") if e["ph"] == "X" and e["cat"] != "Trace"]
    calls = {e["args"]["correlation"]: e["name"] for e in events if e["cat"] == "cuda_runtime"}
    work = [(e, e["args"]) for e in events if e["cat"] in ("kernel", "gpu_memcpy", "gpu_memset")]
    expected = [
        [calls[a["correlation"]], e["name"], e["dur"] * 1000, a["stream"], a.get("grid"), a.get("bytes")]
        for e, a in work
    ]
    assert Counter(map(repr, loaded["work"])) == Counter(map(repr, expected))
    assert Counter(loaded["calls"]) == Counter(calls.values())
    assert sum(len(loaded[kind]) for kind in ("hosts", "calls", "work")) == len(events)


def test_it_finds_shapes_and_memory():
    with torch.profiler.profile(record_shapes=True, profile_memory=True) as profiler:
        torch.ones(20, 30).mm(torch.ones(30, 7))
        torch.ones(1)
    profiler.export_chrome_trace("given.json")
    cli("export", "given.json", "-o", "trace.pb")
    memory = sorted(evaluate(LOAD)["memory"])
    given = [event["args"] for event in read_events("given.json") if event["name"] == "[memory]"]
    assert [change[1:3] for change in memory] == [[args["Bytes"], args["Total Allocated"]] for args in given]
    assert memory[-1][3] == max(args["Total Allocated"] for args in given)
    (product,) = [event for event in read_events("by-paddle.json") if event.get("name", "").startswith("aten::mm[")]
    assert list(product["args"]["input_dtypes"]) == ["input 00", "input 01"]

"""Compares the critical path with Holistic Trace Analysis's, on its own test traces. Run with -s for the figures."""

import pytest

from support.interop import evaluate, needs_interop
from support.planted import explained
from support.traces import TRACES, needs_traces

pytestmark = [needs_interop, needs_traces]

PATH = """
    import os, sys
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    from hta.trace_analysis import TraceAnalysis

    hta = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir=".", include_last_profiler_step=True)
    first, last = int(sys.argv[3]), int(sys.argv[4])
    graph, found = hta.critical_path_analysis(rank=0, annotation=sys.argv[2], instance_id=(first, last))
    assert found
    sums = graph.get_critical_path_breakdown().groupby("bound_by").duration.sum()
    result = {key: float(us) for key, us in sums.items()}
"""
FORWARD = "[param|pytorch.model.alex_net|0|0|0|measure|forward]"
DEVICE_WORK = ("kernels", "copies", "communication")
HTA_DEVICE_WORK = ("gpu_compute_bound", "gpu_communication_bound")


@pytest.mark.parametrize(
    ("name", "annotation", "instances", "flags"),
    [
        ("alexnet", FORWARD, (0, 0), ["--unit", FORWARD.replace("[", "[[]")]),
        ("event-sync", "", (0, 0), []),
        ("nanoseconds", "ProfilerStep", (0, 4), []),
        ("nccl", "ProfilerStep", (0, 2), []),
    ],
)
def test_both_give_the_device_a_similar_share_of_the_path(name, annotation, instances, flags):
    theirs = evaluate(PATH, TRACES / f"{name}.json.gz", annotation, *instances)
    path = explained(TRACES / f"{name}.json.gz", *flags)["critical_path"]
    steps = max(path["steps"], 1)
    our_us = sum(path["ns_by_part"].get(part, 0) for part in DEVICE_WORK) * steps / 1000
    their_us = sum(theirs.get(key, 0) for key in HTA_DEVICE_WORK)
    print(f"\n{name}: device work is {our_us:.0f} of {path['length_ns'] * steps / 1000:.0f} us here,", end=" ")
    print(f"and {their_us:.0f} of {sum(theirs.values()):.0f} us in Holistic Trace Analysis")
    assert our_us == pytest.approx(their_us, abs=0.05 * path["length_ns"] * steps / 1000)


def test_where_streams_wait_for_each_other_only_our_path_stays_on_a_device_that_is_always_busy():
    """This trace does not name the waits between its streams, and Holistic Trace Analysis infers none."""
    theirs = evaluate(PATH, TRACES / "hta-diff-test.json.gz", "ProfilerStep", 0, 5)
    result = explained(TRACES / "hta-diff-test.json.gz")
    path, busy = result["critical_path"], 1 - result["split"]["idle_ns"] / result["split"]["total_ns"]
    assert sum(path["ns_by_part"][part] for part in DEVICE_WORK) / path["length_ns"] == pytest.approx(busy, abs=0.05)
    assert sum(us for key, us in theirs.items() if key in HTA_DEVICE_WORK) / sum(theirs.values()) < 0.5 < busy

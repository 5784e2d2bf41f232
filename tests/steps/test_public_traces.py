"""Steps and findings on real GPU traces, against sums made here from the same files."""

import bisect
import itertools
import json
import re
from collections import Counter

import pytest

from support.commands import compared, steps_of, table
from support.planted import explained
from support.traces import TRACES, load_json, needs_traces

pytestmark = needs_traces
FILES = pytest.mark.parametrize("path", sorted(TRACES.rglob("*.json*")), ids=lambda path: str(path.relative_to(TRACES)))
DEVICE_WORK = {"kernel", "gpu_memcpy", "gpu_memset", "memcpy", "memset"}
LAUNCHES = {"cuda_runtime", "cuda_driver", "runtime"}
KINDS_BY_CAUSE = {"launch": {"launch_bound"}, "host_work": {"host_bound", "slow_function", "tiny_operators"}}


def spans_of(path):
    return [event for event in load_json(path)["traceEvents"] if event.get("ph") == "X"]


def launched_ns(spans, windows):
    """Sums the device work by the window, among sorted pairs of a begin and an end, that holds its launch."""
    launches = {}
    for span in spans:
        if span.get("cat", "").lower() in LAUNCHES and "correlation" in span.get("args", {}):
            launches[span["args"]["correlation"]] = span["ts"]
    sums, begins = Counter(), [begin for begin, _ in windows]
    for span in spans:
        launch = launches.get(span.get("args", {}).get("correlation"))
        if span.get("cat", "").lower() in DEVICE_WORK and launch is not None:
            at = bisect.bisect_right(begins, launch) - 1
            if at >= 0 and launch < windows[at][1]:
                sums[at] += int(span["dur"] * 1000)
    return [sums[at] for at in range(len(windows))]


@FILES
def test_each_steps_device_time_is_the_sum_by_correlation_id(path):
    spans, rows = spans_of(path), steps_of(path)
    on_host = [span for span in spans if span.get("cat", "").lower() not in DEVICE_WORK | {"gpu_user_annotation"}]
    marks = sorted((span for span in on_host if re.fullmatch(r"ProfilerStep#\d+", span["name"])), key=lambda s: s["ts"])
    if marks:
        ends = [mark["ts"] for mark in marks[1:]] + [marks[-1]["ts"] + marks[-1]["dur"]]
        windows = [(mark["ts"], end) for mark, end in zip(marks, ends, strict=True)]
        assert [row["step"] for row in rows] == [int(mark["name"].partition("#")[2]) for mark in marks]
    elif rows:  # An engine has a scope around each batch. Otherwise a step begins with a named operator.
        name = explained(path)["steps"]["name"]
        firsts = [s for s in on_host if s["name"] == name or re.match(r"execute_\w*context", s["name"])]
        edges = [*sorted(span["ts"] for span in firsts), max(span["ts"] + span["dur"] for span in firsts)]
        rows = [row for row in rows if row["phase"] != "partial"]
        windows = list(itertools.pairwise(edges))[: len(rows)]
    else:
        windows = []
    assert [row["device_ns"] for row in rows] == launched_ns(spans, windows)


@FILES
def test_each_large_cause_of_idle_time_has_a_finding(path):
    result = explained(path)
    kinds = {finding["kind"] for finding in result["findings"]}
    for cause, ns in result["split"]["idle_ns_by_cause"].items():
        if ns > result["split"]["total_ns"] / 5:
            assert kinds & KINDS_BY_CAUSE.get(cause, {cause}) or (
                result["split"]["of"] == "host" and result["unexplained"]
            )
    assert all(finding["cost_ns"] <= result["split"]["total_ns"] for finding in result["findings"])


def test_a_step_has_the_kernels_that_its_backward_thread_launched():
    path = TRACES / "nanoseconds.json.gz"
    assert 94.3e6 < sum(row["total_ns"] for row in table(path, "--steps", 101, "--by", "kernel")) < 94.7e6
    (backward,) = [row for row in table(path, "--steps", 101) if row["name"] == "## backward ##"]
    assert backward["device_ns"] > 30e6


def test_an_engines_own_all_reduce_is_communication():
    assert explained(TRACES / "b200-eager.json.gz")["kernel_breakdown"]["ns_by_type"]["communication"] > 2.1e6


def test_an_all_to_all_gets_no_advice_on_ddp():
    (finding,) = [f for f in explained(TRACES / "dlrm-8-ranks")["findings"] if f["kind"] == "communication"]
    assert "all-to-all" in finding["advice"] and "DDP" not in json.dumps(finding)


def test_more_copies_are_slower_and_cuda_graphs_are_faster():
    control, test = TRACES / "hta-diff-control.json.gz", TRACES / "hta-diff-test.json.gz"
    (copies,) = [row for row in compared(control, test, "--by", "kernel")["rows"] if "DtoD" in row["name"]]
    assert copies["significant"] and copies["after_ns"] > 5 * copies["before_ns"]
    graphs = compared(TRACES / "graphs-before.json.gz", TRACES / "graphs-after.json.gz", "--by", "kernel")
    assert graphs["total"]["after_ns"] < 1.1 * graphs["total"]["before_ns"]
    assert graphs["step_time"]["after_ns"] < graphs["step_time"]["before_ns"]

"""Reads a trace in torch.profiler's format, whoever wrote it, and compares two. It needs neither torch nor opscope."""

import ctypes
import gzip
import json
import statistics
from bisect import bisect_right
from collections import Counter, defaultdict
from pathlib import Path

WORK = ("kernel", "gpu_memcpy", "gpu_memset")
TOLERANCE = 0.05
LEAST_COMPARED_US = 20  # A shorter kernel varies by more than the tolerance from one run to the next.


def plain_name(name):
    """torch.profiler leaves very long names mangled, opscope cuts them, and demanglers differ in their spaces."""
    if name.startswith("_Z"):
        demangle = getattr(ctypes.CDLL("libstdc++.so.6"), "__cxa_demangle")
        demangle.restype = ctypes.c_char_p
        name = (demangle(name.encode(), None, None, None) or name.encode()).decode()
    return name.replace(" ", "")[:2000]


def end_of(event):
    return event["ts"] + event["dur"]


class Timeline:
    def __init__(self, path, after=None):
        """With `after`, it leaves out the work that began before the end of the annotation of that name."""
        data = Path(path).read_bytes()
        trace = json.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
        self.facts = {}  # What `opscope info` says, if it is opscope's.
        self.devices = trace.get("deviceProperties", [])
        spans = [event for event in trace["traceEvents"] if event["ph"] == "X"]
        self._spans = sorted(spans, key=lambda event: (event["ts"], -event["dur"]))
        if after is not None:
            from_us = end_of(self.of("user_annotation", name=after)[0])
            self._spans = [span for span in self._spans if span.get("cat") not in WORK or span["ts"] >= from_us]
        self._calls = {event["args"]["correlation"]: event for event in self.of("cuda_driver", "cuda_runtime")}
        self._operators = defaultdict(list)
        for operator in self.of("cpu_op"):
            self._operators[operator["tid"]].append(operator)

    def of(self, *categories, name=""):
        return [event for event in self._spans if event.get("cat") in categories and name in event["name"]]

    def call_of(self, work):
        return self._calls.get(work["args"].get("correlation"))

    def operator_of(self, work):
        """Returns the name of the innermost dispatched operator around the work's launch, or "" if there is none."""
        if (call := self.call_of(work)) is None:
            return "(no call)"
        operators, middle = self._operators[call["tid"]], call["ts"] + call["dur"] / 2
        for at in reversed(range(bisect_right(operators, middle, key=lambda event: event["ts"]))):
            if operators[at]["name"].startswith(("aten::", "check::")) and end_of(operators[at]) >= middle:
                return operators[at]["name"]
        return ""

    def durations_us(self):
        durations = defaultdict(list)
        for work in self.of(*WORK):
            durations[plain_name(work["name"])].append(work["dur"])
        return durations


def difference(ours, theirs, describe):
    """Returns whether both timelines have the same work, compared by `describe`, and a short explanation."""
    our_counts, their_counts = (Counter(describe(side, work) for work in side.of(*WORK)) for side in (ours, theirs))
    if our_counts == their_counts:
        return our_counts.total() > 0, f"{our_counts.total()} of each"
    extra, missing = our_counts - their_counts, their_counts - our_counts
    examples = [str(next(iter(counts)))[:170] if counts else "none" for counts in (extra, missing)]
    return (
        False,
        f"{extra.total()} only ours, such as {examples[0]}; {missing.total()} only theirs, such as {examples[1]}",
    )


def same_work(ours, theirs):
    return difference(ours, theirs, lambda _, work: plain_name(work["name"]))


def same_launches(ours, theirs):
    keys = ("grid", "block", "registers per thread", "shared memory", "bytes")
    return difference(
        ours,
        theirs,
        lambda side, work: (
            side.operator_of(work),
            *(str(work["args"].get(key)) for key in keys),
            plain_name(work["name"]),
        ),
    )


def same_durations(ours, theirs):
    """Compares the total, and the median of each kind of work that is long enough."""
    our_times, their_times = ours.durations_us(), theirs.durations_us()
    if not our_times or not their_times:
        return False, "there is no work to compare"
    total = sum(map(sum, our_times.values())) / sum(map(sum, their_times.values())) - 1
    medians = {name: statistics.median(times) for name, times in their_times.items()}
    errors = [
        (statistics.median(our_times[name]) / median - 1, name)
        for name, median in medians.items()
        if median >= LEAST_COMPARED_US and name in our_times
    ]
    worst, name = max(errors, key=lambda error: abs(error[0]), default=(0, "none"))
    words = f"total {total:+.1%}; worst of {len(errors)} medians {worst:+.1%} ({name[:50]})"
    return max(abs(total), abs(worst)) <= TOLERANCE, words


def busy_us(events):
    """How long at least one of them was running."""
    busy, covered_to = 0, float("-inf")
    for event in sorted(events, key=lambda event: event["ts"]):
        busy += max(0, end_of(event) - max(event["ts"], covered_to))
        covered_to = max(covered_to, end_of(event))
    return busy

"""Reads Chrome traces into lists of spans, without any opscope code."""

import gzip
import json
import sys
from bisect import bisect_right
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import pairwise
from pathlib import Path

import pytest

import opscope
from support.commands import ROOT, run

CHECKER = ROOT.parent / "shared" / "tools" / "check-trace"
TRACES = ROOT.parent / "shared" / "traces"
needs_traces = pytest.mark.skipif(not TRACES.is_dir(), reason=f"{TRACES} is absent")


@dataclass
class Span:
    name: str
    category: str
    pid: int
    tid: int
    begin_ns: int
    end_ns: int = 0
    cut: bool = False
    path: tuple = ()
    children_ns: int = 0
    args: dict = field(default_factory=dict)  # The arguments of its B and E events together.

    @property
    def duration_ns(self):
        return self.end_ns - self.begin_ns


def load_json(path):
    data = Path(path).read_bytes()
    return json.loads(gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data, parse_float=Decimal)


def read_events(path):
    return load_json(path)["traceEvents"]


def begun(event):
    begin_ns = int(event["ts"] * 1000)
    return Span(event["name"], event["cat"], event["pid"], event["tid"], begin_ns, args=dict(event.get("args", {})))


class Chrome:
    """A trace of B and E events. Loading checks that they pair up, and runs the external checker if it is installed."""

    def __init__(self, path, checked=True):
        if checked and CHECKER.exists():
            run(sys.executable, CHECKER, path)
        document = load_json(path)
        self.events = document["traceEvents"]
        self.base_ns = document["baseTimeNanoseconds"]  # Added to a span's time, it gives wall time.
        self.thread_names = {e["tid"]: e["args"]["name"] for e in self.events if e.get("name") == "thread_name"}
        self.spans = []
        self._by_track = defaultdict(list)
        stacks = defaultdict(list)
        for event in self.events:
            stack = stacks[event["pid"], event.get("tid")]
            if event["ph"] == "B":
                span = begun(event)
                span.path = (*(stack[-1].path if stack else ()), span.name)
                stack.append(span)
                self.spans.append(span)
                self._by_track[span.pid, span.tid].append(span)
            elif event["ph"] == "E":
                span = stack.pop()
                span.args.update(event.get("args", {}))
                span.end_ns, span.cut = int(event["ts"] * 1000), span.args.get("cut", False)
                assert span.duration_ns >= 0
                if stack:
                    stack[-1].children_ns += span.duration_ns
        assert not any(stacks.values())

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def only(self, name):
        (span,) = self.named(name)
        return span

    def longest_pause_ns(self):
        """Returns the longest gap between spans. A busy machine can stall a job, and a hang reported then is real."""
        return max(later.begin_ns - span.end_ns for span, later in pairwise(self.spans))

    def arrows(self, name="ac2g"):
        """Pairs of the innermost spans at the two ends of each arrow. "ac2g" leads from a launch to its work."""
        ends = {(e["ph"], e["id"]): self._span_at(e) for e in self.events if e["ph"] in "sf" and e["name"] == name}
        return [(span, ends["f", key]) for (phase, key), span in ends.items() if phase == "s"]

    def _span_at(self, event):
        ns, spans = int(event["ts"] * 1000), self._by_track[event["pid"], event["tid"]]
        at = bisect_right(spans, ns, key=lambda span: span.begin_ns) - 1
        while spans[at].end_ns < ns:
            at -= 1
        return spans[at]

    def counter(self, name):
        """Pairs of a time in nanoseconds and the event's args, in time order."""
        points = [(int(e["ts"] * 1000), e["args"]) for e in self.events if e["ph"] == "C" and e["name"] == name]
        return sorted(points, key=lambda point: point[0])


def exported(*inputs):
    opscope.load(*inputs).export("exported.json")
    return Chrome("exported.json")


def kineto_spans(path):
    """The operators and scopes in torch.profiler's trace, nested by their times."""
    spans = []
    for event in read_events(path):
        if event["ph"] == "X" and event.get("cat") in ("cpu_op", "user_annotation"):
            spans.append(begun(event))
            spans[-1].end_ns = spans[-1].begin_ns + int(event["dur"] * 1000)
    stacks = defaultdict(list)
    for span in sorted(spans, key=lambda span: (span.begin_ns, -span.end_ns)):
        stack = stacks[span.tid]
        while stack and stack[-1].end_ns < span.end_ns:
            stack.pop()
        span.path = (*(stack[-1].path if stack else ()), span.name)
        stack.append(span)
    return spans


def call_tree(spans):
    """How often each path of nested names occurs on each thread."""
    return Counter((span.tid, span.category, span.path) for span in spans)

"""Reads other profilers' files without any opscope code, to give tests independent expected values."""

from collections import Counter

import pytest

from support.commands import ROOT, cli
from support.traces import load_json

FOREIGN = ROOT / "tests" / "data" / "foreign"


def spans_in(path):
    """Returns the name, wall time and duration in ns of each X event, except Kineto's span around the whole profile."""
    document = load_json(path)
    base_ns = document.get("baseTimeNanoseconds", 0)
    return Counter(
        (event["name"], base_ns + round(event["ts"] * 1000), round(event["dur"] * 1000))
        for event in document["traceEvents"]
        if event.get("ph") == "X" and event["cat"] != "Trace" and "opscope step" not in event.get("args", {})
    )


def spans_read_from(path):
    cli("export", path, "-o", "read.pt.trace.json")
    return spans_in("read.pt.trace.json")


def assert_agrees_with_paddle(dump, paddles_export):
    """Paddle's export appends the duration to a name, cuts a start to microseconds, and has a float's precision."""
    named = [(name[: name.rindex("[")], ns, length) for name, ns, length in spans_in(paddles_export).elements()]
    theirs = sorted(span for span in named if span[0] != "opscope::launch")
    ours = sorted((name, ns - ns % 1000, length) for name, ns, length in spans_read_from(dump).elements())
    assert [span[:2] for span in ours] == [span[:2] for span in theirs] and len(ours) > 10
    assert [span[2] for span in ours] == pytest.approx([span[2] for span in theirs], rel=1e-6)

    def allocations(path, key):
        events = load_json(path)["traceEvents"]
        tensors = [e for e in events if e.get("name") == "[memory]" and not e["cat"].startswith("Reserved")]
        return Counter(event["args"][key] for event in tensors)

    assert allocations("read.pt.trace.json", "Bytes") == allocations(paddles_export, "increase_bytes") != Counter()

"""The kineto, perfetto and folded formats, from recordings."""

import json
import os
import random
import re
import time
from collections import Counter
from pathlib import Path

import pytest
import torch

import opscope
from support import perfetto
from support.commands import cli, info
from support.traces import call_tree, exported, kineto_spans, read_events

AWKWARD = ['say "hi" \\', "tab\tnew\nline\x1b[31m", "😀 前向 \u2028", "a;b", "layer 3", " ", "", b"\xff"]
SLICES = """select p.pid, t.tid, s.ts, s.dur, s.depth, s.category, hex(s.name) from slice s
    join thread_track k on s.track_id = k.id join thread t using (utid) join process p using (upid)
    where s.category != 'python_sample'"""


@pytest.fixture
def runs():
    """Two processes with the same ids."""
    model = torch.nn.Linear(4, 4)
    for _ in range(2):
        with opscope.profile("runs/"):
            for name in AWKWARD:
                with opscope.scope(name):
                    model(torch.ones(4)).sum().backward()
                opscope.step()
            first, second = opscope.scope("overlaps").__enter__(), opscope.scope("the other").__enter__()
            first.__exit__(), second.__exit__()
            opscope.scope("cut").__enter__()
    return "runs"


def read_folded(path):
    lines = [line.rpartition(" ") for line in Path(path).read_text().splitlines()]
    lines = [line for line in lines if "[Python samples, estimated]" not in line[0]]
    stacks = {tuple(stack.split(";")): int(weight) for stack, _, weight in lines}
    assert len(stacks) == len(lines)
    return stacks


def test_perfetto_reads_the_same_spans_from_the_protobuf_as_the_json_holds(runs):
    trace = exported(runs)
    spans = trace.spans
    cli("export", runs, "-o", "trace.pftrace")
    slices, cut, steps, wall, facts, errors = perfetto.query(
        "trace.pftrace",
        SLICES,
        "select name from slice where extract_arg(arg_set_id, 'debug.cut')",
        "select count(*) from counter c join counter_track t on c.track_id = t.id where t.name = 'step number'",
        "select clock_value - ts from clock_snapshot where clock_name = 'REALTIME'",
        "select str_value from metadata where name = 'cr-opscope'",
        perfetto.ERRORS,
    )
    expected = [(s.pid, s.tid, s.begin_ns, s.duration_ns, len(s.path) - 1, s.category, s.name) for s in spans]
    assert Counter((*row[:-1], bytes.fromhex(row[-1]).decode()) for row in slices) == Counter(expected)
    assert (cut, steps, errors) == ([["cut"]] * 2, [[2 * len(AWKWARD)]], [])
    assert wall == [[trace.base_ns]]
    assert json.loads(facts[0][0]) == {"spans": len(spans), "cut": 2, "dropped": 0, "complete": True}
    assert os.path.getsize("trace.pftrace") < os.path.getsize("exported.json") / 2.5


def test_perfetto_shows_that_records_were_lost():
    with opscope.profile("run.opscope", max_size="64KB", buffer="1MB"):
        for number in range(80_000):
            with opscope.scope(str(number % 50)):
                pass
    facts = info("run.opscope")
    cli("export", "run.opscope", "-o", "trace.pftrace")
    spans, lost, errors = perfetto.query(
        "trace.pftrace",
        "select count(*) from slice where category not in ('opscope', 'python_sample')",
        "select sum(extract_arg(arg_set_id, 'debug.spans_in_all')) from slice where name = 'records lost'",
        perfetto.ERRORS,
    )
    assert facts["dropped"] > 0
    assert (spans, lost, errors) == ([[facts["spans"]]], [[facts["dropped"]]], [])


def test_perfetto_keeps_names_right_when_there_are_too_many_to_remember():
    names = [f"{number:04}" + "x" * 3000 for number in [*range(2900), *range(10)]]
    events = [{"ph": "X", "name": name, "pid": 1, "tid": 1, "ts": at, "dur": 1} for at, name in enumerate(names)]
    Path("many.json").write_text(json.dumps(events))
    cli("export", "many.json", "-o", "trace.pftrace")
    seen, errors = perfetto.query("trace.pftrace", "select substr(name, 1, 4) from slice order by ts", perfetto.ERRORS)
    assert ([name for (name,) in seen], errors) == ([name[:4] for name in names], [])


@pytest.mark.parametrize("output", ["run.pt.trace.json", "run.PT.trace.json.gz"])
def test_kineto_has_the_same_tree_as_complete_events(runs, output):
    cli("export", runs, "-o", output)
    assert {event["ph"] for event in read_events(output)} - {"C"} == {"M", "X"}
    spans = [span for span in kineto_spans(output) if "opscope step" not in span.args]
    assert len({span.args["External id"] for span in spans}) == len(spans)
    # A lane's made-up id depends on whether a track of samples came before it, and only `chrome` has such tracks.
    trees = [call_tree(one).elements() for one in (spans, exported(runs).spans)]
    ours, theirs = (Counter((min(tid, 1 << 24), *rest) for tid, *rest in tree) for tree in trees)
    assert ours == theirs


def test_kineto_marks_steps_as_torch_profiler_does():
    with opscope.profile("run.opscope"):
        for number in range(3):
            with opscope.scope(f"in {number}"):
                pass
            opscope.step()
    cli("export", "run.opscope", "-o", "run.pt.trace.json")
    spans = {span.name: span for span in kineto_spans("run.pt.trace.json")}
    for number in range(3):
        step, scope = spans[f"ProfilerStep#{number}"], spans[f"in {number}"]
        assert step.begin_ns <= scope.begin_ns <= scope.end_ns <= step.end_ns


def test_folded_stacks_weigh_their_self_time():
    with opscope.profile("run.opscope"), opscope.scope("outer"):
        for _ in range(3):
            torch.ones(4, 4).mm(torch.ones(4, 4))
    expected = Counter()
    for span in exported("run.opscope").spans:
        expected[span.path] += span.duration_ns - span.children_ns
    cli("export", "run.opscope", "-o", "run.folded")
    assert read_folded("run.folded") == +expected


def test_no_name_breaks_a_folded_line():
    generator = random.Random(0)
    names = AWKWARD + [bytes(generator.choices(b"a1. ;\n\r\x85\xc2", k=generator.randrange(6))) for _ in range(300)]
    with opscope.profile("run.opscope"), opscope.scope("outer"):
        for name in names:
            with opscope.scope(name):
                time.sleep(0)
    cli("export", "run.opscope", "-o", "run.folded")
    stacks = read_folded("run.folded")
    assert sum(stacks.values()) == exported("run.opscope").only("outer").duration_ns
    assert all(stack[0] == "outer" and len(stack) <= 2 and all(stack) for stack in stacks)
    assert not any(re.search(r"\s[\d.]*$", stack[-1]) for stack in stacks)
    assert stacks.keys() >= {("outer", "a:b"), ("outer", "layer_3"), ("outer", "(unnamed)")}


def test_folded_stacks_keep_processes_apart(runs):
    cli("export", runs, "-o", "runs.folded")
    assert len({stack[0] for stack in read_folded("runs.folded")}) == 2


def test_a_stats_recording_folds_flat_and_has_no_timeline_to_export():
    with opscope.profile("run.opscope", mode="stats") as profile, opscope.scope("outer"):
        torch.ones(3)
    cli("export", "run.opscope", "-o", "run.folded")
    assert read_folded("run.folded") == {(row["name"],): row["self_ns"] for row in profile.summary().rows}
    for output in ("a.pt.trace.json", "a.pftrace", "a.pb"):
        assert "keeps no timeline" in cli("export", "run.opscope", "-o", output, status=1).stderr
        assert not Path(output).exists()


@pytest.mark.parametrize("output", ["a.json", "a.pt.trace.json", "a.pb", "a.pb.gz"])
def test_an_export_reads_back_with_the_same_times(runs, output):
    def table(path):
        rows = json.loads(cli("summary", path, "--json").stdout)["rows"]
        return sorted((row["name"], row["category"], row["count"], row["total_ns"], row["self_ns"]) for row in rows)

    cli("export", runs, "-o", output)
    assert table(output) == table(runs)
    assert info(output)["spans"] == info(runs)["spans"]

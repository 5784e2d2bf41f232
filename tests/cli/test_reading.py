import gzip
import json
import math
import os
import pty
import shutil
import subprocess
from collections import defaultdict
from pathlib import Path

import pytest
import torch

import opscope
from support import models
from support.commands import OPSCOPE, ROOT, cli, counts, info, python, rows
from support.planted import Job
from support.traces import exported

DATA = ROOT / "tests" / "data"


@pytest.fixture
def recording():
    step = models.resnet_training()
    with opscope.profile("run.opscope"), opscope.scope("recursive"):
        step()
        with opscope.scope("recursive"):
            step()
    return "run.opscope"


def test_every_column_of_the_summary_follows_from_the_exported_trace(recording):
    calls = defaultdict(list)
    for span in exported(recording).spans:
        calls[span.name].append(span)
    expected = {}
    for name, spans in calls.items():
        times = sorted(span.duration_ns for span in spans)
        expected[name] = {
            "name": name,
            "category": spans[0].category,
            "count": len(spans),
            "total_ns": sum(span.duration_ns for span in spans if name not in span.path[:-1]),
            "self_ns": sum(span.duration_ns - span.children_ns for span in spans),
            "min_ns": times[0],
            "max_ns": times[-1],
            "mean_ns": pytest.approx(sum(times) / len(times), abs=0.5),
            "p50_ns": times[math.ceil(len(times) * 50 / 100) - 1],
            "p99_ns": times[math.ceil(len(times) * 99 / 100) - 1],
            "device_ns": 0,
            "cut": 0,
        }
    assert rows(recording) == expected


def test_sort_and_top_choose_the_rows_for_the_command_and_for_python(recording):
    arguments = ("summary", recording, "--sort", "count", "--top", "3")
    top = json.loads(cli(*arguments, "--json").stdout)["rows"]
    assert [row["count"] for row in top] == sorted(counts(recording).values(), reverse=True)[:3]
    summary = opscope.load(recording).summary(sort="count", top=3)
    assert (summary.rows, summary + "\n") == (top, cli(*arguments).stdout)
    assert "rows not shown" in summary


def test_a_summary_points_to_the_kernels_only_if_it_leaves_some_out():
    job = Job()
    job.run("aten::relu", 100)
    assert "--by kernel" not in cli("summary", job.save()).stdout
    job.launch("gemm", 500)
    assert "--by kernel" in cli("summary", job.save()).stdout
    assert "--by kernel" not in cli("summary", job.save(), "--by", "kernel").stdout


def test_a_collection_pause_has_no_share_beside_the_operator_that_it_interrupted():
    job = Job()
    job.add("pause", "gc", job.now + 10, 50, tid=2)
    job.run("aten::relu", 100)
    relu, pause = (line.split()[:2] for line in cli("summary", job.save()).stdout.splitlines()[1:3])
    assert (relu, pause) == (["100.0", "100"], ["50.0", "us"])


def test_info_describes_a_whole_recording(recording):
    facts = info(recording)
    expected = {"format": "opscope", "version": 1, "threads": 1, "dropped": 0, "complete": True, "in_flight": []}
    assert facts.items() >= (expected | {"spans": len(exported(recording).spans)}).items()
    assert opscope.load(recording).info()["spans"] == facts["spans"]
    assert f"{facts['spans']:,}" in cli("info", recording).stdout


def test_a_recording_with_no_spans_reads_as_empty():
    with opscope.profile("empty.opscope"):
        pass
    assert (rows("empty.opscope"), exported("empty.opscope").spans) == ({}, [])


def test_dropped_spans_are_reported_by_every_way_out():
    with opscope.profile("run.opscope", max_size="64KB") as profile:
        for _ in range(100_000):
            torch.empty(1)
    facts = info("run.opscope")
    assert facts["spans"] + facts["dropped"] == 100_000 and facts["dropped"] > 0
    for command in (["summary"], ["export", "-o", "trace.json"]):
        assert f"dropped {facts['dropped']:,} spans because max_size" in cli(*command, "run.opscope").stderr
    assert "records lost" in Path("trace.json").read_text()
    with pytest.warns(RuntimeWarning, match="max_size"):
        assert "dropped, and not counted" in profile.summary()


def test_reading_needs_no_torch(recording):
    script = """
        import sys
        sys.modules["torch"] = None
        import opscope
        print(opscope.load("run.opscope").summary(), "libtorch" in open("/proc/self/maps").read())
    """
    assert python(script).stdout == cli("summary", recording).stdout.rstrip() + " False\n"


def test_a_recording_of_format_1_still_opens_whole():
    trace = exported(DATA / "format-1.opscope")
    assert info(DATA / "format-1.opscope").items() >= {"version": 1, "threads": 2, "complete": True}.items()
    assert len(trace.named("aten::neg")) == 3000
    assert trace.only("aten::relu").path == ("worker's 😀", "aten::relu")
    assert trace.thread_names[trace.only("aten::relu").tid] == "worker"
    assert 2_000_000_000 < trace.only("two seconds").duration_ns < 2_100_000_000
    assert trace.only("outlives").end_ns > trace.only("outlived").end_ns
    assert [span.name for span in trace.spans if span.cut] == ["cut by disable"]


def test_a_recording_of_format_1_keeps_its_context_and_its_tracers_tracks():
    path = DATA / "format-1-context.opscope"
    trace = exported(path)
    product = trace.only("aten::addmm").args
    assert (product["Input Dims"][:3], product["Output Dims"]) == ([[3], [2, 4], [4, 3]], [[2, 3]])
    assert trace.only("AddmmBackward0").args["Module Hierarchy"] == product["Module Hierarchy"] == "0"
    assert rows(path)["aten::addmm"]["allocated_bytes"] == 2 * 3 * 4
    assert trace.only("all_reduce (gloo)").args["Collective bytes"] == 2 * 4 * 4
    assert rows(path)["launch"]["device_ns"] == pytest.approx(3_000_000, rel=0.001)
    assert [(a.name, b.name) for a, b in trace.arrows()] == [("launch", "toy kernel")]
    assert trace.counter("resident memory")
    assert list(rows(DATA / "format-1-stacks.opscope", "--by", "line")) == ["<stdin>:11"]


def test_recordings_of_format_1_keep_their_known_shapes_and_their_sample():
    turns = exported(DATA / "format-1-known-shapes.opscope").named("aten::t")
    assert [(span.args["Input Dims"], span.args["Output Dims"]) for span in turns] == [([[2, 4]], [[4, 2]])] * 3
    assert counts(DATA / "format-1-sample.opscope") == {"all": 1, "aten::neg": 9650}  # 965 samples, at 10%.


def test_flight_and_stats_recordings_of_format_1_still_open():
    flight = info(DATA / "format-1-flight.opscope")
    assert flight["spans"] + flight["overwritten"] == 10_000 and flight["overwritten"] > 0
    assert counts(DATA / "format-1-flight.opscope", "--steps", "8-9") == {"aten::neg": 2000}
    (row,) = rows(DATA / "format-1-stats.opscope").values()
    assert row["count"] == 10_000 and row["min_ns"] < row["p50_ns"] < row["p99_ns"] < row["max_ns"]


def test_a_killed_recording_of_format_1_still_opens_with_its_live_file():
    shutil.copy(DATA / "format-1-killed.opscope", "run.opscope")
    Path("run.opscope.live").write_bytes(gzip.decompress((DATA / "format-1-killed.opscope.live.gz").read_bytes()))
    facts = info("run.opscope")
    assert (facts["complete"], [span["name"] for span in facts["in_flight"]]) == (False, ["fatal"])
    assert counts("run.opscope")["aten::neg"] == 3000


@pytest.mark.parametrize("command", [["info"], ["summary"], ["export", "-o", "trace.json"]])
@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (None, "cannot open it"),
        (b"hello", "is not an opscope recording"),
        (b"\x89OPSCOPE\x63" + bytes(15), "written by format 99"),
    ],
)
def test_an_unreadable_input_is_refused_by_name(command, contents, message):
    if contents is not None:
        Path("input.bin").write_bytes(contents)
    done = cli(*command, "input.bin", status=1)
    assert done.stdout == "" and f"input.bin: {message}" in done.stderr
    assert not Path("trace.json").exists()
    with pytest.raises(opscope.Error, match=message):
        opscope.load("input.bin")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "choose from run, summary"),
        (["sumary"], "unknown command 'sumary'"),
        (["summary"], "IN is required"),
        (["summary", "x", "--sort", "speed"], "choose from self, total"),
        (["summary", "x", "--top", "-1"], "--top"),
        (["export", "x", "-o", "trace.png"], ".json"),
        (["export", "x", "-o", "trace.json", "--format", "svg"], "choose from chrome"),
        (["run", "--bufer", "1MB", "--", "true"], "--buffer"),
        (["run", "--buffer", "lots", "--", "true"], "such as 64MB"),
        (["run"], "no command to run"),
    ],
)
def test_bad_usage_exits_with_2_and_says_what_is_valid(arguments, message):
    assert message in cli(*arguments, status=2).stderr


def test_the_progress_bar_shows_only_on_a_terminal(recording):
    assert cli("export", recording, "-o", "trace.json").stderr == ""
    ours, theirs = pty.openpty()
    subprocess.run([OPSCOPE, "export", recording, "-o", "trace.json"], stderr=theirs, check=True)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        assert b"exporting [" in terminal.read(10_000)


def test_doctor_names_the_torch_that_it_checked():
    report = cli("doctor").stdout
    assert f"torch     {torch.__version__.split('+')[0]}" in report and report.endswith("Ready to record.\n")
    assert cli("--version").stdout == f"opscope {opscope.__version__}\n"

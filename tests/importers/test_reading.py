"""Reads other profilers' files with the command: real traces in every encoding and compression, and hostile files."""

import codecs
import gzip
import json
import random
import resource
import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch
import zstandard

import opscope
from support.commands import cli, counts, info, rows
from support.foreign import FOREIGN, assert_agrees_with_paddle, spans_in, spans_read_from
from support.planted import Job
from support.traces import TRACES, load_json, needs_traces

TRAINING = FOREIGN / "training.json"


def many_events(count):
    """Longer than the reader's buffer, with names that are not ASCII."""
    names = ["plain", "caf\u00e9", "\U0001f600" * 20]
    return [
        {"ph": "X", "cat": "cpu_op", "name": names[n % 3], "pid": 1, "tid": 1, "ts": 10 * n, "dur": n % 7}
        for n in range(count)
    ]


@needs_traces
@pytest.mark.parametrize(
    "name", ["alexnet", "event-sync", "triton", "cpu-only", "nanoseconds", "nccl", "two-ranks/rank-1"]
)
def test_every_span_of_a_real_trace_is_read_to_the_nanosecond(name):
    path = TRACES / f"{name}.json.gz"
    assert spans_read_from(path) == spans_in(path)


@needs_traces
def test_a_runtime_call_is_charged_the_device_time_of_the_work_with_its_correlation_id():
    events = load_json(TRACES / "alexnet.json.gz")["traceEvents"]
    calls = {e["args"]["correlation"]: e["name"] for e in events if e.get("cat") == "cuda_runtime"}
    expected = Counter()
    for event in events:
        if event.get("cat") in ("kernel", "gpu_memcpy", "gpu_memset"):
            expected[calls[event["args"]["correlation"]]] += event["dur"] * 1000
    found = rows(TRACES / "alexnet.json.gz")
    assert {name: found[name]["device_ns"] for name in expected} == expected


@needs_traces
def test_shuffling_a_trace_with_a_coarse_clock_changes_nothing():
    path = TRACES / "two-ranks" / "rank-0.json.gz"
    document = json.loads(gzip.decompress(path.read_bytes()))
    random.Random(1).shuffle(document["traceEvents"])
    Path("shuffled.json").write_text(json.dumps(document))
    assert rows("shuffled.json") == rows(path)


def test_what_torch_profiler_writes_today_is_read_with_its_modules_and_steps():
    model = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU())
    options = {"record_shapes": True, "with_stack": True, "profile_memory": True}
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=3)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], schedule=schedule, **options) as run:
        for _ in range(3):
            model(torch.ones(2, 4)).sum().backward()
            run.step()
    run.export_chrome_trace("torch.json")
    assert spans_read_from("torch.json") == spans_in("torch.json")
    modules = {
        e.get("name"): e.get("args", {}).get("Module type") for e in load_json("read.pt.trace.json")["traceEvents"]
    }
    assert [modules[name] for name in ("aten::addmm", "AddmmBackward0", "ReluBackward0")] == [
        "Linear",
        "Linear",
        "ReLU",
    ]
    assert counts("torch.json", "--steps", "2")["aten::addmm"] == 1


def test_a_real_paddle_dump_agrees_with_paddles_own_export():
    assert_agrees_with_paddle(FOREIGN / "paddle-cpu.pb", FOREIGN / "paddle-cpu.json.gz")
    assert counts(FOREIGN / "paddle-cpu.pb") == counts(FOREIGN / "paddle-cpu.json.gz")
    assert info(FOREIGN / "paddle-cpu.pb")["format"] == "paddle"


def as_members(data):
    return b"".join(gzip.compress(data[start : start + 50_001]) for start in range(0, len(data), 50_001))


SAVINGS = {
    "byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "UTF-16, big end first": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "pretty with CRLF": lambda text: json.dumps(json.loads(text), indent="\t").replace("\n", "\r\n").encode(),
    "sorted keys": lambda text: json.dumps(json.loads(text), sort_keys=True, separators=(",", ":")).encode(),
    "bare array": lambda text: b"\n " + json.dumps(json.loads(text)["traceEvents"]).encode(),
    "gzip with a mark and padding": lambda text: gzip.compress(codecs.BOM_UTF8 + text.encode()) + bytes(512),
    "zstd with padding": lambda text: zstandard.compress(text.encode()) + bytes(512),
    "gzip members": lambda text: gzip.compress(b"") + as_members(text.encode()),
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_how_a_file_was_saved_changes_nothing(saving):
    events = many_events(3000)
    Path("in").mkdir()
    Path("in/wrong.pb").write_bytes(SAVINGS[saving](json.dumps({"traceEvents": events}, ensure_ascii=False)))
    done = cli("summary", "in", "--json")
    expected = Counter()
    for event in events:
        expected[event["name"]] += event["dur"] * 1000
    assert {row["name"]: row["total_ns"] for row in json.loads(done.stdout)["rows"]} == expected
    assert done.stderr == ""


@pytest.mark.parametrize(
    ("spoil", "warning"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: gzip.compress(data)[:-4000], "cut short"),
        (lambda data: gzip.compress(data)[:-8] + bytes(8), "damaged"),
        (lambda data: data[: len(data) // 2] + bytes(100_000), "cut short"),
        (lambda data: data + b"trailing", "not JSON"),
    ],
)
def test_a_spoilt_file_gives_what_it_holds_with_a_warning(spoil, warning):
    Path("trace.json").write_bytes(spoil(json.dumps(many_events(3000)).encode()))
    done = cli("summary", "trace.json", "--json")
    assert 1000 < sum(row["count"] for row in json.loads(done.stdout)["rows"]) <= 3000
    assert "trace.json: incomplete" in done.stderr and warning in done.stderr
    assert info("trace.json")["complete"] is False


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: b'[{"ph": "X", "args": ' + b"[" * 100_000, "nesting deeper than the limit of 256"),
        (lambda: b'{"other": ' + b'{"a":' * 100_000, "nesting deeper than the limit of 256"),
        (lambda: b'[{"ph": "X", "name": "' + b"x" * (17 << 20) + b'"}]', "string longer than the limit of 16 MiB"),
        (lambda: gzip.compress(b"[") + gzip.compress(b" " * (4 << 20)) * 1000, "limit of 500 to 1"),
        (lambda: zstandard.compress(b"[") + zstandard.compress(b" " * (4 << 20)) * 1000, "limit of 500 to 1"),
        (lambda: b'{"name": "a config"}', "is JSON but not a trace"),
        (lambda: b"[1, 2, 3]", "is JSON but not a trace"),
        (lambda: gzip.compress(b"hello"), "a Chrome or Kineto trace"),
    ],
)
def test_a_file_past_a_limit_or_of_another_kind_is_refused_by_name(make, message):
    Path("input").write_bytes(make())
    error = cli("summary", "input", status=1).stderr
    assert "input: " in error and message in error


def test_a_long_name_and_deep_arguments_within_the_limits_are_read():
    name = "x" * (1 << 20)
    Path("trace.json").write_text(
        f'[{{"ph":"X","name":"{name}","ts":0,"dur":1,"args":{{"a":{"[" * 200}{"]" * 200}}}}}]'
    )
    assert counts("trace.json") == {name: 1}


def test_a_folder_of_many_traces_needs_few_open_files_and_may_hold_other_things():
    Path("runs").mkdir()
    for rank in range(300):
        trace = {"distributedInfo": {"rank": rank}, "traceEvents": many_events(1)}
        Path(f"runs/{rank}.json").write_text(json.dumps(trace))
    Path("runs/config.json").write_text('{"name": "traceEvents", "ph": 7}')
    Path("runs/losses.json").write_text("[0.5, 0.25]")
    Path("runs/7.json.gz").write_bytes(gzip.compress(Path("runs/7.json").read_bytes()))
    Path("runs/damaged.json.gz").write_bytes(gzip.compress(TRAINING.read_bytes())[:20])
    done = cli("summary", "runs", "--json", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128)))
    assert [row["count"] for row in json.loads(done.stdout)["rows"]] == [300]
    assert "damaged.json.gz" in done.stderr and "config" not in done.stderr and "losses" not in done.stderr


@pytest.mark.parametrize("output", ["out.json", "out.pt.trace.json.gz", "out.pb"])
def test_an_export_of_a_recording_reads_back_the_same_and_is_not_counted_beside_it(output):
    with opscope.profile("runs/"):
        for _ in range(2):
            with opscope.scope('a "scope"\\\n'):
                torch.nn.Linear(4, 4)(torch.ones(4)).sum().backward()
            opscope.step()
        first, second = opscope.scope("first").__enter__(), opscope.scope("second").__enter__()
        first.__exit__(), second.__exit__()
    cli("export", "runs", "-o", output)
    assert rows(output) == rows("runs")
    shutil.copy(output, "runs")
    assert counts("runs") == counts(output)


def test_an_export_of_a_cut_file_still_says_that_it_is_incomplete():
    Path("cut.json").write_bytes(TRAINING.read_bytes()[:3000])
    for output in ("out.json", "out.pb"):
        cli("export", "cut.json", "-o", output)
        assert info(output)["complete"] is False


def test_named_ends_find_their_begins_in_any_order_of_events_at_one_moment():
    spans = {"outer": (0, 30), "first": (0, 10), "empty": (10, 10), "second": (10, 25), "next": (30, 47)}
    events = [
        {"ph": phase, "name": name, "pid": 1, "tid": 1, "ts": time}
        for name, times in spans.items()
        for phase, time in zip("BE", times, strict=True)
    ]
    for seed in range(10):
        random.Random(seed).shuffle(events)
        Path("shuffled.json").write_text(json.dumps(events))
        found = {name: row["total_ns"] for name, row in rows("shuffled.json").items()}
        assert found == {name: 1000 * (end - begin) for name, (begin, end) in spans.items()}


def test_an_export_does_not_replace_the_trace_that_it_reads():
    shutil.copy(TRAINING, "only.json")
    assert "is an input" in cli("export", "only.json", "-o", "./only.json", status=1).stderr
    assert Path("only.json").read_bytes() == TRAINING.read_bytes()


def test_the_track_of_garbage_collections_is_not_a_thread():
    job = Job()
    job.run("aten::mm", 10)
    job.add("garbage collection", "gc", 1000, 5, tid=2)
    assert info(job.save())["threads"] == 1


def test_devices_of_several_processes_in_one_file_are_not_merged_in_silence():
    jobs = [Job(100), Job(200)]
    for job in jobs:
        job.launch("gemm", 100)
    assert cli("explain", jobs[0].save()).stderr == ""
    jobs[0].events += jobs[1].events
    assert "the file's 2 processes are read as one" in cli("explain", jobs[0].save()).stderr


def as_floats(value, suffix):
    """The text of a document, with each integer written as a float."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(key)}:{as_floats(item, suffix)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(as_floats(item, suffix) for item in value) + "]"
    return json.dumps(value) + suffix * (type(value) is int)


@pytest.mark.parametrize("suffix", [".0", "e0"])
def test_integers_that_are_written_as_floats_read_the_same(suffix):
    job = Job()
    job.facts = {"distributedInfo": {"rank": 3, "world_size": 4}}
    with job.span("aten::mm", "cpu_op", **{"Input Dims": [[4, 8], [8, 2]], "Input type": ["float"] * 2}):
        job.launch("gemm", 100)
    job.run("nccl:all_reduce", 9, "user_annotation", **{"In msg nelems": 6, "dtype": "Float", "Group size": 4})
    memory = {"Bytes": 512, "Total Allocated": 512, "Addr": 64, "Device Type": 1, "Device Id": 2}
    job.events.append({"ph": "i", "name": "[memory]", "pid": 100, "tid": 1, "ts": 1001, "args": memory})
    for plain in (TRAINING, job.save()):
        Path("floats.json").write_text(as_floats(json.loads(Path(plain).read_text()), suffix))
        for command in (["summary", "--by", "shape"], ["summary", "--by", "kernel"], ["explain"]):
            first, second = (json.loads(cli(*command, path, "--json").stdout) for path in (plain, "floats.json"))
            assert {**first, "warnings": 0} == {**second, "warnings": 0}
    summary = json.loads(cli("summary", "floats.json", "--by", "shape", "--json").stdout)
    assert {(row["flops"], row["device_ns"]) for row in summary["rows"]} == {(2 * 4 * 8 * 2, 100_000)}
    assert [(peak["rank"], peak["device"], peak["peak_bytes"]) for peak in summary["memory"]] == [(3, "cuda:2", 512)]


def test_an_arrow_finds_its_operator_after_any_number_of_children():
    job = Job()
    with job.span("outer", "cpu_op"):
        for _ in range(2000):
            job.run("inner", 1)
        job.wait(10)
    job.add("gemm", "kernel", 5000, 100, tid=7, stream=7, device=0)
    arrow = {"cat": "ac2g", "name": "ac2g", "id": 1}
    job.events += [{**arrow, "ph": "s", "pid": 100, "tid": 1, "ts": job.now - 5}]
    job.events += [{**arrow, "ph": "f", "pid": 0, "tid": 7, "ts": 5000, "bp": "e"}]
    assert rows(job.save())["outer"]["device_ns"] == 100_000


def test_what_a_limit_of_the_reader_leaves_out_is_counted():
    job = Job()
    job.run("aten::cat", 1, **{"Input Dims": [[[1, 2]] * 150_000]})
    for depth in range(7):  # A path stops growing at 4,096 bytes.
        job.add(f"nn.Module: {'M' * 1000}_{depth}", "python_function", 2000 + depth, 100 - 2 * depth)
    job.facts = {"WARNING": ["Exceeded max GPU buffer count"] * 11}
    result = info(job.save())
    assert result["limit_hits"] == {"shape_values": 1, "module_depth": 2}
    assert result["warnings"][-1].endswith("the profiler logged 3 more lines about lost events")


def test_what_a_limit_of_explain_leaves_out_is_counted():
    job = Job()
    job.facts = {"distributedInfo": {"rank": 0, "world_size": 2}}
    for group in range(4100):
        job.run("nccl:all_reduce", 1, "user_annotation", **{"Process Group Name": f"group {group}"})
    for frame in range(10_005):
        job.run(f"torch.compile: compile forward ({frame}/0)", 1, "user_annotation")
        job.wait(1)
    hits = json.loads(cli("explain", job.save(), "--json").stdout)["limit_hits"]
    assert hits["collectives"] == 4100 - 4096 and hits["explain_names"] >= 5

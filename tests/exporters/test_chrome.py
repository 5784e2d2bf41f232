import gzip
import json
import os
import random
import resource
import signal
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
import torch

import opscope
from support import models, perfetto
from support.commands import cli, info, run
from support.traces import CHECKER, Chrome, exported

AWKWARD = ['say "hi" \\', "tab\tnew\nline\x1b[31m\x00\x7f", "😀 前向 \u2028", "</script>{}%s", ""]


@pytest.fixture
def recording():
    decode = models.gpt2_decoding()
    with opscope.profile("run.opscope"):
        for name in AWKWARD:
            with opscope.scope(name):
                decode()
        first, second = opscope.scope("overlaps").__enter__(), opscope.scope("the other").__enter__()
        first.__exit__(), second.__exit__()
        opscope.scope("cut").__enter__()
    return "run.opscope"


@pytest.mark.skipif(not CHECKER.exists(), reason=f"{CHECKER} is absent")
def test_the_strict_checker_finds_no_fault(recording):
    cli("export", recording, "-o", "trace.json.gz")
    verdict = run(sys.executable, CHECKER, "trace.json.gz").stdout
    assert f"{info(recording)['spans']} spans, 2 tracks, 0 flows, 0 faults" in verdict


@pytest.mark.parametrize("output", ["trace.json", "trace.json.gz"])
def test_perfetto_sees_every_span_with_its_time(recording, output):
    cli("export", recording, "-o", output)
    spans = Chrome(output).spans
    totals, cut, threads, names = perfetto.query(
        output,
        "select count(*), sum(dur), max(depth) from slice where category != 'python_sample'",
        "select name from slice where extract_arg(arg_set_id, 'args.cut')",
        f"select name from thread where tid = {os.getpid()}",
        "select hex(name) from slice where category = 'user_annotation' order by ts limit 4",
    )
    assert totals == [[len(spans), sum(s.duration_ns for s in spans), max(len(s.path) for s in spans) - 1]]
    assert (cut, threads) == ([["cut"]], [["MainThread"]])
    # Perfetto leaves the escapes of control characters as they are.
    assert {bytes.fromhex(name).decode() for (name,) in names} > {AWKWARD[0], AWKWARD[2], AWKWARD[3]}
    assert perfetto.import_errors(output) == {}


def test_plain_gzip_stdout_and_python_exports_are_the_same(recording):
    cli("export", recording, "-o", "plain.json")
    cli("export", recording, "-o", "packed.JSON.GZ")
    opscope.load(recording).export(Path("python.txt"), format="chrome")
    plain = Path("plain.json").read_bytes()
    assert gzip.decompress(Path("packed.JSON.GZ").read_bytes()) == Path("python.txt").read_bytes() == plain
    assert cli("export", recording, "-o", "-").stdout.encode() == plain


def test_any_bytes_in_a_name_stay_text():
    generator = random.Random(0)
    names = [name.encode() for name in AWKWARD] + [generator.randbytes(generator.randrange(12)) for _ in range(300)]
    with opscope.profile("run.opscope"):
        for name in names:
            with opscope.scope(name):
                pass
    escapes = dict.fromkeys(range(0xDC80, 0xDD00), "\ufffd")
    expected = [name.decode(errors="surrogateescape").translate(escapes) for name in names]
    assert [span.name for span in exported("run.opscope").spans] == expected
    listed = Counter()
    for row in json.loads(cli("summary", "run.opscope", "--json").stdout)["rows"]:
        listed[row["name"]] += row["count"]
    assert listed == Counter(expected)
    table = cli("summary", "run.opscope").stdout
    assert len(table.splitlines()) == len(set(names)) + 2
    assert not any(ord(c) < 32 or 127 <= ord(c) < 160 for c in table.replace("\n", ""))


def test_the_base_time_turns_timestamps_into_wall_time():
    with opscope.profile("run.opscope"):
        time.sleep(0.02)
        before = time.time_ns()
        torch.empty(1)
        after = time.time_ns()
    trace = exported("run.opscope")
    assert before - 1_000_000 < trace.base_ns + trace.only("aten::empty").begin_ns < after + 1_000_000


@pytest.mark.parametrize("on_limit", [signal.SIG_IGN, signal.SIG_DFL], ids=["fails", "is killed"])
def test_an_export_that_does_not_finish_leaves_the_old_file_and_no_litter(recording, on_limit):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, on_limit)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    Path("trace.json").write_text("old")
    program = Path(opscope.__file__).parent / "bin" / "opscope"
    status = 1 if on_limit == signal.SIG_IGN else -signal.SIGXFSZ
    run(program, "export", recording, "-o", "trace.json", preexec_fn=limit_file_size, status=status)
    assert Path("trace.json").read_text() == "old"
    assert sorted(os.listdir()) == [recording, "trace.json"]


def test_an_export_never_replaces_a_recording(recording):
    assert "is a recording" in cli("export", recording, "-o", recording, "--format", "chrome", status=1).stderr
    assert info(recording)["complete"]


def test_a_folder_of_recordings_lies_on_one_timeline():
    for name in ("earlier", "later"):
        with opscope.profile("runs/"), opscope.scope(name):
            time.sleep(0.01)
    Path("runs/notes.txt").write_text("not a recording")
    trace = exported("runs", next(Path("runs").glob("*.opscope")))
    assert trace.only("earlier").end_ns < trace.only("later").begin_ns
    assert trace.only("earlier").pid != trace.only("later").pid

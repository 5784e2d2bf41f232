"""The Arrow stream and the Parquet export, read by pyarrow and DuckDB."""

import asyncio
import json
import os
import socket
import sys
import time
from pathlib import Path

import duckdb
import pyarrow
import pyarrow.parquet
import pytest
import torch

import opscope
from support.browser import training
from support.commands import cli, counts, python, rows
from support.jobs import threads_named, wait_for
from support.traces import exported


@pytest.fixture
def long_run():
    """More than two batches, inside scopes that outlast theirs."""
    tensors = [torch.ones(1)] * 999
    with opscope.profile("run.opscope"), opscope.scope("all"):
        for number in range(3):
            with opscope.scope("request", id=number, tenant='a "b"'):
                for _ in range(50):
                    torch._foreach_zero_(tensors)
                torch.rand(1) if number == 2 else None
    return opscope.load("run.opscope")


def test_rows_that_outlast_their_batch_are_whole(long_run):
    table = pyarrow.table(long_run)
    table.validate(full=True)
    assert table["id"].num_chunks == 3 and table["id"].to_pylist() == list(range(len(table)))
    columns = ["name", "begin_ns", "end_ns", "self_ns", "depth"]
    spans = exported("run.opscope").spans
    assert list(zip(*(table[name].to_pylist() for name in columns), strict=True)) == [
        (s.name, s.begin_ns, s.end_ns, s.duration_ns - s.children_ns, len(s.path) - 1) for s in spans
    ]
    by_name = table.group_by("name").aggregate([("self_ns", "sum")]).to_pydict()
    assert dict(zip(*by_name.values(), strict=True)) == {k: row["self_ns"] for k, row in rows("run.opscope").items()}


def test_pandas_arrow_and_parquet_have_the_same_table(long_run):
    for trace in (long_run, opscope.load(training().save())):
        trace.export("spans.parquet")
        table, stored, frame = pyarrow.table(trace), pyarrow.parquet.read_table("spans.parquet"), trace.to_pandas()
        assert stored.equals(table) and list(frame) == table.column_names
        for name in frame:
            assert pyarrow.array(frame[name]).cast(table[name].type).equals(table[name].combine_chunks()), name
    kernels = frame[frame.category == "kernel"]
    assert list(frame.name[kernels.launcher]) == ["cudaLaunchKernel"] * 7 and list(kernels.step) == list(range(10, 17))


def test_rows_join_with_logs_by_time_host_and_arguments():
    with opscope.profile("run.opscope"):
        for number in range(6):
            before = time.time_ns()
            with opscope.scope("request", id=number, tenant='a "b"'):
                torch.ones(9, 9).mm(torch.ones(9, 9))
            after = time.time_ns()
    cli("export", "run.opscope", "-o", "spans.parquet", "--unit", "request")
    request, product = duckdb.sql("""
        select wall_ns, epoch_us(time), host, args, step_args from 'spans.parquet'
        where name in ('request', 'aten::mm') and (step_args ->> 'id') = '5' order by id""").fetchall()
    assert before - 2e6 < request[0] <= product[0] < after + 2e6 and request[1] == request[0] // 1000
    assert request[2] == socket.gethostname() and product[3] is None
    assert json.loads(request[3]) == json.loads(product[4]) == {"id": 5, "tenant": 'a "b"'}


def test_overlapping_requests_share_their_threads_time():
    async def request(number):
        await asyncio.sleep(0.002 * number)
        with opscope.scope("request", id=number):
            await asyncio.sleep(0.05)
            torch._foreach_zero_([torch.ones(1)] * 9000)

    async def serve():
        await asyncio.gather(*map(request, range(9)))

    began = time.monotonic_ns()
    with opscope.profile("run.opscope"):
        asyncio.run(serve())
    elapsed = time.monotonic_ns() - began
    spans = opscope.load("run.opscope").to_pandas()
    assert spans.lane.max() > 0 and spans.self_ns.sum() < elapsed
    assert spans.self_ns[spans.name == "request"].sum() == rows("run.opscope")["request"]["self_ns"]


def test_a_part_and_a_stream_that_is_dropped(long_run):
    assert len(pyarrow.table(long_run.spans(unit="request", steps="1"))) == 50_002
    reader = pyarrow.RecordBatchReader.from_stream(long_run)
    batch = reader.read_next_batch()
    long_run.__arrow_c_stream__()
    del reader
    wait_for(lambda: not threads_named("opscope-arrow"))
    assert batch["name"][0].as_py() == "all"


def test_a_failure_in_the_middle_reaches_the_reader(long_run):
    reader = pyarrow.RecordBatchReader.from_stream(long_run)
    os.unlink("run.opscope")
    with pytest.raises(OSError, match=r"run\.opscope: cannot open"):
        reader.read_all()


def test_a_parquet_file_says_that_its_recording_was_cut_short(long_run):
    Path("short.opscope").write_bytes(Path("run.opscope").read_bytes()[:-100])
    for name in ("run", "short"):
        warning = cli("export", f"{name}.opscope", "-o", "spans.parquet").stderr.removeprefix("opscope: ")
        stored = (pyarrow.parquet.read_metadata("spans.parquet").metadata or {}).get(b"opscope.warnings", b"").decode()
        assert stored[:40] == warning[:40] and bool(stored) == (name == "short")


def test_bad_exports_say_why_and_leave_nothing(monkeypatch):
    with opscope.profile("run.opscope"):
        torch.rand(1)
    with opscope.profile("stats.opscope", mode="stats"):
        pass
    Path("old.parquet").write_text("old")
    assert "stats mode" in cli("export", "stats.opscope", "-o", "old.parquet", status=1).stderr
    assert "cannot write" in cli("export", "run.opscope", "-o", "no/x.parquet", status=1).stderr
    assert "compressed already" in cli("export", "run.opscope", "-o", "x.parquet.gz", status=2).stderr
    assert "is a recording" in cli("export", "run.opscope", "-o", "stats.opscope", "--format=parquet", status=1).stderr
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    with pytest.raises(opscope.Error, match="pip install pyarrow"):
        opscope.load("run.opscope").export("x.parquet")
    assert sorted(os.listdir()) == ["old.parquet", "run.opscope", "stats.opscope"]
    assert Path("old.parquet").read_text() == "old" and counts("run.opscope")["aten::rand"] == 1


def test_to_pandas_needs_no_pyarrow():
    training().save()
    python("""
        import sys
        sys.modules["pyarrow"] = None
        import opscope
        assert (opscope.load("trace.json").to_pandas().name == "aten::relu").sum() == 21
    """)

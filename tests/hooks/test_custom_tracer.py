import ctypes
import os
import signal
from pathlib import Path

import pytest

import opscope
from support.commands import ROOT, cli, info, rows, run
from support.jobs import fork, status_of
from support.traces import exported


def compiled(source, library):
    include = Path(cli("doctor", "--prefix").stdout.strip()) / "include"
    run("cc", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", f"-I{include}", source, "-o", library)
    return str(library)


@pytest.fixture(scope="module")
def toy(tmp_path_factory):
    return compiled(ROOT / "examples/tracer/toy_device.c", tmp_path_factory.mktemp("tracer") / "toy device.so")


def work(library):
    device = ctypes.CDLL(library)
    for name, duration_ns in (("first", 3_000_000), ("second", 5_000_000)):
        with opscope.scope(f"launch {name}"):
            device.toy_device_run(name.encode(), ctypes.c_int64(duration_ns))


def test_the_example_adds_a_device_track_on_its_own_clock(toy):
    with opscope.profile("run.opscope", tracers=toy):
        work(toy)
        opscope.disable()
        work(toy)
    trace = exported("run.opscope")
    first, launch = trace.only("first"), trace.only("launch first")
    assert trace.thread_names[first.tid] == "toy:0 queue"
    assert (
        launch.begin_ns
        <= first.begin_ns
        <= launch.end_ns + int(info("run.opscope")["metadata"]["device_clock_error_ns"])
    )
    assert [(a.name, b.name) for a, b in trace.arrows()] == [("launch first", "first"), ("launch second", "second")]
    assert first.args["waited_ns"] == 0
    assert len(trace.counter("toy backlog")) == 2
    assert rows("run.opscope")["launch second"]["device_ns"] == pytest.approx(5_000_000, rel=0.01)


def test_its_spans_and_metadata_survive_a_kill_in_flight_mode(toy):
    def job():
        opscope.start("run.opscope", mode="flight", tracers=toy)
        work(toy)
        os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(fork(job)) == -signal.SIGKILL
    assert info("run.opscope")["metadata"]["toy_firmware"] == "1.0"
    assert set(rows("run.opscope", "--by", "kernel")) == {"first", "second"}


@pytest.mark.parametrize(
    ("members", "message"),
    [
        (None, "is not a tracer; it must export opscope_tracer_entry"),
        (".version = 9", "built for version 9 of the tracer interface"),
        ('.version = 1, .name = "shy", .prepare = refuse', "the tracer shy cannot start: no device"),
    ],
)
def test_a_bad_tracer_fails_the_start_and_spares_the_older_recording(members, message):
    Path("bad.c").write_text(f"""
        #include <opscope/tracer.h>
        const char* refuse(const opscope_tracer_host* host) {{ return host ? "no device" : 0; }}
        const opscope_tracer* {"opscope_tracer_entry" if members else "other"}(void) {{
          static const opscope_tracer tracer = {{{members or ".version = 1"}}};
          return &tracer;
        }}""")
    with opscope.profile("run.opscope"), opscope.scope("older"):
        pass
    with pytest.raises(opscope.Error, match=message):
        opscope.start("run.opscope", tracers=compiled("bad.c", Path("bad.so").absolute()))
    assert "older" in rows("run.opscope")


def test_a_missing_tracer_is_named():
    with pytest.raises(opscope.Error, match=r"cannot load the tracer absent\.so"):
        opscope.start("run.opscope", tracers="absent.so")

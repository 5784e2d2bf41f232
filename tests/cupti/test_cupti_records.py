"""Records built with NVIDIA's headers, from real operators through to the summary and the exports."""

import gzip
import json
import threading
import time
from pathlib import Path

import pytest

import opscope
from cupti.stand_in import HEADERS, StandIn, in_operator, launches, profile
from support.commands import counts, info, rows
from support.jobs import on_thread, wait_for
from support.traces import TRACES, exported, needs_traces

MANGLED = b"_ZN2at6native4fillILi4EfEEvPT0_"
DEMANGLED = "void at::native::fill<4, float>(float*)"


@pytest.fixture
def gpu(monkeypatch):
    return StandIn(monkeypatch)


def holds(span, **expected):
    return {key: span.args.get(key) for key in expected} == expected


@pytest.mark.parametrize("headers", HEADERS)
def test_every_kind_of_record_is_read_in_each_versions_layout(monkeypatch, headers):
    gpu = StandIn(monkeypatch, headers)
    gpu.set(device=1, stream=2, grid_x=66, grid_y=3, grid_z=2, block_x=64, block_y=2, block_z=4)
    gpu.set(registers=64, static_shared=512, dynamic_shared=2048, duration_us=2000)
    with profile(device_queue_times=True):
        in_operator(lambda: gpu.launch(MANGLED))
        began_ns = time.monotonic_ns()
        gpu.copy_to_device(8_000_000)
        copy_ns = time.monotonic_ns() - began_ns
        gpu.copy_to_peer(4096, 3)
        gpu.memset(512)
        recorded = gpu.record_event(41)
        gpu.set(stream=5, duration_us=0)
        gpu.make_stream_wait(41)
        gpu.wait_for_event(41)
        gpu.record_event(41)
        gpu.wait_for_stream()
        gpu.wait_for_device()
        gpu.cause_overhead()
    trace = exported("run.opscope")

    kernel = trace.only(DEMANGLED)
    assert (kernel.category, trace.thread_names[kernel.tid]) == ("kernel", "cuda:1 stream 9")
    assert kernel.duration_ns >= 1_990_000
    assert (DEMANGLED, ("stand_in::run", "cudaLaunchKernel")) in launches(trace)
    assert holds(kernel, device=1, stream=9, context=101, grid=[66, 3, 2], block=[64, 2, 4])
    assert kernel.args["correlation"] == trace.only("cudaLaunchKernel").args["correlation"]
    # An H100 has 132 SMs of 2,048 threads and 65,536 registers, so two such blocks fit one.
    shape = {"blocks per SM": 3, "warps per SM": 48, "est. achieved occupancy %": 50, "registers per thread": 64}
    memory = {"shared memory": 2560, "static shared memory": 512, "dynamic shared memory": 2048}
    assert holds(kernel, **shape, **memory, **{"local memory per thread": 24, "local memory": 5_000_000_000})
    assert kernel.args["queued (ns before start)"] - kernel.args["submitted (ns before start)"] >= 990_000

    copy = trace.only("Memcpy HtoD (Pinned -> Device)")
    assert (copy.category, copy.args["bytes"]) == ("gpu_memcpy", 8_000_000)
    assert 8e6 / copy_ns * 0.99 <= copy.args["memory bandwidth (GB/s)"] <= 8e6 / 2e6 * 1.01
    peer = trace.only("Memcpy PtoP (Device -> Device)")
    assert holds(peer, bytes=4096, fromDevice=1, toDevice=3, fromContext=101, toContext=103)
    assert (trace.only("Memset (Device)").category, trace.only("Memset (Device)").args["bytes"]) == ("gpu_memset", 512)
    assert (peer.name, ("cudaMemcpyAsync",)) in launches(trace)
    assert ("Memset (Device)", ("cudaMemsetAsync",)) in launches(trace)

    event = {"wait_on_stream": 9, "wait_on_cuda_event_id": 41, "wait_on_cuda_event_record_corr_id": recorded}
    if 26 <= gpu["version"] < 130000:  # These versions would time every event on the GPU, so opscope does not ask.
        event.update(wait_on_stream=-1, wait_on_cuda_event_record_corr_id=-1)
    assert holds(trace.only("Stream Wait Event"), device=1, stream=12, **event)
    assert holds(trace.only("Event Sync"), stream=-1, **event)
    assert holds(trace.only("Stream Sync"), stream=12, cuda_sync_kind="Stream Sync")
    assert holds(trace.only("Context Sync"), device=1, stream=-1)
    assert trace.only("Instrumentation").category == "overhead"
    assert trace.only("Instrumentation").duration_ns >= 990_000
    assert info("run.opscope")["dropped"] == 0


@pytest.mark.parametrize("headers", HEADERS)
def test_the_work_of_a_graph_belongs_to_its_launch_and_carries_its_ids(monkeypatch, headers):
    gpu = StandIn(monkeypatch, headers)
    with profile():
        for name in ("first", "second"):
            with opscope.scope(name):
                gpu.launch_graph(6, 3)
    found = [
        (source.path, w.args["graph id"], w.args["graph node id"]) for source, w in exported("run.opscope").arrows()
    ]
    nodes = [6 << 32 | node for node in range(6)]
    assert sorted(found) == [((name, "cudaGraphLaunch"), 6, node) for name in ("first", "second") for node in nodes]


def test_the_summary_charges_kernels_to_their_operators_and_lists_them(gpu):
    gpu.set(duration_us=1000)
    with profile():
        for name in (MANGLED, MANGLED, b"f"):
            in_operator(lambda name=name: gpu.launch(name))
    kernels = rows("run.opscope", "--by", "kernel")
    assert {name: row["count"] for name, row in kernels.items()} == {DEMANGLED: 2, "f": 1}
    total_ns = sum(row["total_ns"] for row in kernels.values())
    assert total_ns >= 2_990_000
    assert rows("run.opscope")["stand_in::run"]["device_ns"] == pytest.approx(total_ns, abs=10)


def test_the_kineto_export_has_the_devices_properties_and_ties_kernel_to_call(gpu):
    with profile() as recorded:
        in_operator(lambda: gpu.launch(MANGLED))
    recorded.export("run.pt.trace.json")
    trace = json.loads(Path("run.pt.trace.json").read_text())
    expected = {"id": 0, "name": "A100", "numSms": 108, "computeMajor": 8, "sharedMemPerMultiprocessor": 167936}
    assert [{key: device[key] for key in expected} for device in trace["deviceProperties"]] == [expected]
    spans = {event["cat"]: event for event in trace["traceEvents"] if event["ph"] == "X"}
    assert spans["kernel"]["args"]["correlation"] == spans["cuda_runtime"]["args"]["correlation"]


@needs_traces
def test_occupancy_and_blocks_match_those_that_torch_profiler_gave_on_an_a100(gpu):
    real = json.loads(gzip.decompress((TRACES / "alexnet.json.gz").read_bytes()))
    assert real["deviceProperties"][0]["numSms"] == 108
    theirs = [event["args"] for event in real["traceEvents"] if event.get("cat") == "kernel"]
    theirs = [args for args in theirs if args["shared memory"] <= 48 << 10]  # Above that, torch.profiler gives 0.
    with profile():
        for args in theirs:
            gpu.set(**{f"{key}_{axis}": args[key][at] for key in ("grid", "block") for at, axis in enumerate("xyz")})
            gpu.set(registers=args["registers per thread"], dynamic_shared=args["shared memory"])
            gpu.launch(b"kernel")
    ours = [span.args for span in exported("run.opscope").named("kernel")]
    assert len(ours) > 20
    for key in ("blocks per SM", "warps per SM", "est. achieved occupancy %"):
        assert [float(args[key]) for args in ours] == pytest.approx([args[key] for args in theirs], rel=1e-4)


@pytest.mark.parametrize("single_calls", [True, False])
def test_calls_lie_on_their_threads_and_getters_and_queries_are_left_out(gpu, single_calls):
    gpu.set(no_single_calls=not single_calls)
    with profile():
        other = on_thread(in_operator, lambda: gpu.launch_through_driver(b"triton_"))
        gpu.launch(b"aten")
        gpu.query_event(True, 1)
    trace = exported("run.opscope")
    calls = {(span.category, span.name, span.tid) for span in trace.spans if span.category.startswith("cuda_")}
    assert calls == {
        ("cuda_driver", "cuLaunchKernel", other),
        ("cuda_runtime", "cudaLaunchKernel", threading.get_native_id()),
    }
    assert ("triton_", ("stand_in::run", "cuLaunchKernel")) in launches(trace)
    assert gpu["call_records"] == (4 if single_calls else 6)  # With the nested driver call, and opscope's own.


@pytest.mark.parametrize("late", ["calls", "work"])
def test_work_finds_its_call_whichever_comes_late_and_though_ids_wrap(gpu, late):
    with profile():
        gpu.set(correlation=2**32 - 300, **{f"hold_{late}": 1})
        for number in range(400):
            with opscope.scope(f"scope {number}"):
                gpu.launch(b"kernel %d" % number)
        flushes = gpu["flushes"]
        wait_for(lambda: gpu["flushes"] >= flushes + 2)
        assert gpu[f"returned_{late}"] == 0 < gpu["returned_calls"] + gpu["returned_work"]
        gpu.set(**{f"hold_{late}": 0})
    expected = [(f"kernel {number}", (f"scope {number}", "cudaLaunchKernel")) for number in range(400)]
    assert sorted(launches(exported("run.opscope"))) == sorted(expected)


def test_a_wait_finds_its_event_across_wrapped_ids_and_its_device_before_any_work(gpu):
    gpu.set(device=1)
    gpu.launch(b"makes a context")
    with profile():
        gpu.set(correlation=2**32 - 3)
        gpu.record_event(5)
        gpu.set(stream=1)
        latest = gpu.record_event(5)
        gpu.set(stream=2, correlation=2**32 + 1)
        gpu.make_stream_wait(5)
    wait = exported("run.opscope").only("Stream Wait Event")
    assert holds(wait, device=1, wait_on_stream=8, wait_on_cuda_event_record_corr_id=latest)


def test_untimed_mistimed_and_dropped_records_are_counted_and_the_rest_is_kept(gpu):
    with profile():
        gpu.launch(b"good")
        for fault in ({"untimed": 1}, {"end_error": -(10**9)}, {"end_error": 2**60}):
            gpu.set(**{"untimed": 0, **fault})
            gpu.launch(b"bad")
        gpu.set(end_error=0, dropped=40)
        gpu.launch(b"good")
    assert counts("run.opscope", "--by", "kernel") == {"good": 2}
    assert info("run.opscope")["dropped"] == 43


def test_endless_launch_shapes_keep_their_arguments(gpu):
    gpu.set(grid_y=1, grid_z=1)
    with profile():
        for blocks in range(1, 5001):
            gpu.set(grid_x=blocks)
            gpu.launch_through_driver(b"kernel")
    assert [span.args["grid"][0] for span in exported("run.opscope").named("kernel")] == list(range(1, 5001))

"""Small pieces of work whose timelines are known beforehand."""

import math
import statistics
from collections import Counter

import torch
from recorders import GRAPH_WARNING, compare_all, expect_events_cover, warm_up, with_opscope, with_torch_profiler
from report import expect, note
from spin import new_counter, spin
from timeline import busy_us, end_of, same_durations, same_work


def spins_in(cupti, events):
    return [("cupti", cupti.of("kernel", name="spin")), ("events", events.of("kernel", name="spin"))]


def check_kernels_of_known_duration():
    counter, lengths_us = new_counter(), [20_000, 5_000, 1_000]

    def work():
        for length_us in lengths_us * 5:
            spin(counter, length_us)
        counter.item()

    cupti, events, _ = compare_all(work)
    for tracer, spans in spins_in(cupti, events):
        expect(f"{tracer}: has all 15 kernels", len(spans) == 15, len(spans))
        for at, length_us in enumerate(lengths_us):
            found_us = statistics.median([span["dur"] for span in spans[at::3]] or [0])
            expect(
                f"{tracer}: {length_us:,} us within 5%", abs(found_us / length_us - 1) <= 0.05, f"{found_us:,.1f} us"
            )

    # The host waits for the last kernel, which ties the device's clock to the host's from the other side.
    for (tracer, spans), timeline in zip(spins_in(cupti, events), (cupti, events), strict=True):
        last_us = max(map(end_of, spans), default=-math.inf)
        lag_us = end_of(timeline.of("cpu_op", name="aten::item")[-1]) - last_us
        expect(
            f"{tracer}: the host's wait ends 0 to 500 us after the last kernel", 0 <= lag_us <= 500, f"{lag_us:.1f} us"
        )
    sms = torch.cuda.get_device_properties(0).multi_processor_count
    expect("cupti: has the device's properties", [d.get("numSms") for d in cupti.devices] == [sms], cupti.devices)


def check_two_streams():
    counters, streams = [new_counter(), new_counter()], [torch.cuda.Stream(), torch.cuda.Stream()]
    torch.cuda.synchronize()

    def work():
        for counter, stream in zip(counters, streams, strict=True):
            with torch.cuda.stream(stream):
                spin(counter, 20_000)
        streams[1].wait_stream(streams[0])
        streams[1].synchronize()

    cupti, events, _ = compare_all(work)
    for tracer, spans in spins_in(cupti, events):
        found = [span["args"]["stream"] for span in spans]
        expect(f"{tracer}: two kernels on two streams", len(found) == len(set(found)) == 2, found)
        expect(f"{tracer}: they overlap", 19_000 < busy_us(spans) < 25_000, f"{busy_us(spans):,.0f} us for both")
    first, second = (kernel["args"]["stream"] for kernel in cupti.of("kernel"))
    waits = [(w["args"]["stream"], w["args"]["wait_on_stream"]) for w in cupti.of("cuda_sync", name="Stream Wait")]
    if 26 <= int(cupti.facts["cupti_version"]) < 130000:
        first = -1  # These versions are not asked where an event was recorded.
    expect("cupti: the second stream waits for the first", waits == [(second, first)], waits)
    expect("cupti: the host waits for a stream", len(cupti.of("cuda_sync", name="Stream Sync")) == 1)


def check_copies():
    size = 256 << 20
    host = torch.empty(size, dtype=torch.uint8).pin_memory()
    first, second = (torch.empty(size, dtype=torch.uint8, device="cuda") for _ in range(2))
    peer = torch.empty(size, dtype=torch.uint8, device="cuda:1") if torch.cuda.device_count() > 1 else None

    def work():
        for _ in range(5):
            first.copy_(host, non_blocking=True)
            second.copy_(first)
            host.copy_(second, non_blocking=True)

    cupti, events, theirs = compare_all(work)
    for direction in ("HtoD", "DtoD", "DtoH"):
        copies = cupti.of("gpu_memcpy", name=direction)
        sizes = [copy["args"]["bytes"] for copy in copies]
        rates = [copy["args"]["memory bandwidth (GB/s)"] * copy["dur"] * 1000 / size for copy in copies]
        holds = sizes == [size] * 5 and all(abs(rate - 1) < 0.01 for rate in rates)
        found = copies[0]["args"]["memory bandwidth (GB/s)"] if copies else 0
        expect(f"cupti: five copies {direction}, with their bytes and bandwidth", holds, f"{found:,.1f} GB/s")
    expect_events_cover(events, theirs)

    if peer is None:
        return note("a copy between two GPUs", "not checked: there is one GPU")
    warm_up(lambda: peer.copy_(first))
    copies = with_opscope(lambda: peer.copy_(first), "cupti").of("gpu_memcpy")
    expect(
        "cupti: a copy between two GPUs", sum(c["args"]["bytes"] for c in copies) >= size, [c["name"] for c in copies]
    )


class Graphs:
    """CUDA graphs of three kernels each."""

    def __init__(self):
        self.counter, self.all = new_counter(), []
        warm_up(lambda: spin(self.counter, 1))

    def capture(self):
        self.all.append(torch.cuda.CUDAGraph())
        with torch.cuda.graph(self.all[-1]):
            for _ in range(3):
                spin(self.counter, 1_000)

    def replay(self):
        for graph in self.all * 2:
            graph.replay()


def calls_of_nodes(timeline):
    return Counter((timeline.call_of(kernel) or {}).get("name") for kernel in timeline.of("kernel", name="spin"))


def check_a_cuda_graph():
    graphs = Graphs()
    for _ in range(3):
        graphs.capture()
    ours = with_opscope(graphs.replay, "cupti")
    calls = calls_of_nodes(ours)
    expect("cupti: each kernel belongs to a graph launch", calls == {"cudaGraphLaunch": 18}, calls)
    kernels = ours.of("kernel", name="spin")
    nodes = {(kernel["args"].get("graph id"), kernel["args"].get("graph node id")) for kernel in kernels}
    found = (len(kernels), len({graph for graph, _ in nodes}), len(nodes))
    expect("cupti: 18 kernels, of 3 graphs and 9 nodes", found == (18, 3, 9), found)
    # The launches are not compared, because CUPTI may get them wrong in this second profile.
    theirs = with_torch_profiler(graphs.replay)
    expect("cupti: the same kernels as torch.profiler", *same_work(ours, theirs))
    expect("cupti: durations within 5% of torch.profiler's", *same_durations(ours, theirs))


def check_graphs_in_later_profiles():
    graphs = Graphs()
    graphs.capture()
    for tracer in ("cupti", "events"):
        with_opscope(graphs.capture, tracer, untimed=tracer == "events")
        graphs.counter.zero_()
        with_opscope(graphs.replay, tracer, doubts_graphs=True)
        holds = graphs.counter.item() == 6 * len(graphs.all)
        expect(f"{tracer}: a graph captured while recording replays rightly", holds)

    ours = with_opscope(graphs.replay, "cupti", doubts_graphs=True)
    calls = calls_of_nodes(ours)
    expect("cupti: has all 18 kernels", calls.total() == 18, calls.total())
    allowed = (
        {"cudaGraphLaunch", None} if GRAPH_WARNING in ours.facts.get("device_warning", "") else {"cudaGraphLaunch"}
    )
    expect("cupti: each belongs to a graph launch, or to none with a warning", set(calls) <= allowed, calls)
    sizes = Counter(kernel["args"].get("correlation") for kernel in ours.of("kernel", name="spin"))
    note("kernels for each launch's id, which is right at six times 3", f"{list(sizes.values())}, of {dict(calls)}")

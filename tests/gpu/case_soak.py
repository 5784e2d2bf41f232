"""A long run of graphs, in which CUPTI has been reported to take 1 GiB of the GPU and then to stop timing kernels."""

import resource
import time

import torch
from report import expect, note

import opscope

NODES = 1000
KERNELS = 27_000_000  # CUPTI's own limit on its pool holds the times of 25 million.
LEAST_KERNELS = 5_000_000  # opscope's limit on the pool holds the times of 2 million.
MOST_KERNELS_PER_SECOND = 300_000
MOST_SECONDS = 120


def used_mib():
    """Returns the GPU memory in use, and the peak host memory so far."""
    free, total = torch.cuda.mem_get_info()
    return (total - free) >> 20, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10


def replay_for_long(graph):
    """Returns the number of kernels. It waits for the GPU often, as a server that samples tokens does."""
    began, kernels = time.monotonic(), 0
    while kernels < KERNELS and time.monotonic() - began < MOST_SECONDS:
        for _ in range(4):
            graph.replay()
        torch.cuda.current_stream().synchronize()
        kernels += 4 * NODES
        time.sleep(max(0, began + kernels / MOST_KERNELS_PER_SECOND - time.monotonic()))
    note("replayed", f"{kernels:,} kernels in {time.monotonic() - began:.0f} s")
    return kernels


def check_millions_of_kernels_in_graphs():
    # It starts before CUDA does, as under `opscope run`.
    with opscope.profile("soak.opscope", device="cupti", mode="flight") as profile:
        values, graph = torch.zeros(1, dtype=torch.long, device="cuda").add_(0), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for _ in range(NODES):
                values.add_(1)
        graph.replay()
        torch.cuda.synchronize()
        before = used_mib()
        kernels = replay_for_long(graph)
        gpu_mib, host_mib = (now - then for now, then in zip(used_mib(), before, strict=True))
        time.sleep(1)  # So that the ring's last kernels are these.
        for _ in range(10):
            values.bitwise_not_()
    info = profile.info()
    facts = info["metadata"]
    expect("cupti serves", facts["device"] == "cupti", facts["device_reason"])
    expect(f"at least {LEAST_KERNELS:,} kernels ran", kernels >= LEAST_KERNELS, f"{kernels:,}")
    expect("the job's result is right", values.item() == kernels + NODES, f"{values.item():,}")
    expect("the GPU's memory grows by under 128 MiB", gpu_mib < 128, f"{gpu_mib} MiB")
    expect("the host's memory grows by under 512 MiB", host_mib < 512, f"{host_mib} MiB")
    expect("no kernel is dropped or left without a time", info["dropped"] == 0, f"{info['dropped']:,} dropped")
    expect("there is no warning", "device_warning" not in facts, facts.get("device_warning", ""))
    last = sum(row["count"] for row in profile.summary(by="kernel").rows if "bitwise_not" in row["name"])
    expect("the last ten kernels are still recorded", last == 10, last)

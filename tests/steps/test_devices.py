"""Steps and idle time on a device, in traces whose every time the test chose."""

import json
from pathlib import Path

import pytest

from support.commands import rows, steps_of
from support.planted import Job, explained

RANK_0 = {"distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 2}}


def kinds(result):
    return [finding["kind"] for finding in result["findings"]]


def test_steps_last_as_long_as_a_device_that_lags_needs_for_them():
    job = Job()
    for _ in job.steps(6):
        job.launch("gemm", 20_000)
        job.launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 10_000)
        job.wait(9980)
    assert [row["total_ns"] for row in steps_of(job.save())] == [30_010_000] + 5 * [30_000_000]
    typical = explained("trace.json")["steps"]["typical"]
    assert (typical["compute_ns"], typical["communication_ns"]) == (20_000_000, 10_000_000)


@pytest.mark.parametrize(
    ("name", "is_collective"),
    [
        ("void multimem_all_reduce_kernel<bf16>", True),
        ("void vllm::cross_device_reduce_1stage<__nv_bfloat16, 2>(vllm::RankData*)", True),
        ("void sglang::cross_device_reduce_2stage<half, 8>(sglang::RankData*)", True),
        ("void (anonymous namespace)::two_shot_all_reduce_kernel<c10::BFloat16, 16, 8>(c10::BFloat16**)", True),
        ("void deep_ep::internode_ll::dispatch<true, 3, 10, 7168>(void*, float*)", True),
        ("void deep_ep::intranode::combine<__nv_bfloat16, 8, 768>(__nv_bfloat16*)", True),
        ("rcclGenericKernel<2, false>(ncclDevComm*)", True),
        ("mscclKernel_Sum_half_Simple_false", True),
        ("triton_poi_fused_add_all_reduce_3", False),
        ("void at::native::reduce_kernel<512, 1, ReduceOp<float>>(ReduceOp<float>)", False),
        ("void at::native::vectorized_gather_kernel<16, long>(char*)", False),
    ],
)
def test_a_collective_is_known_by_its_kernels_name(name, is_collective):
    job = Job()
    job.facts = RANK_0
    for _ in range(4):
        job.launch("gemm", 1000)
        job.launch(name, 1000)
    assert explained(job.save())["split"]["communication_ns"] == (4_000_000 if is_collective else 0)


def test_communication_that_costs_next_to_nothing_is_no_finding():
    job = Job()
    job.facts = RANK_0
    for name, length in (("gemm", 50_000), ("ncclDevKernel_AllGather_RING_LL", 20), ("gemm", 50_000)):
        job.launch(name, length)
    assert kinds(explained(job.save())) == []


@pytest.mark.parametrize(
    ("kernel", "word"), [("AllReduce_Sum", "all-reduce"), ("AllGather", "fewer devices"), ("SendRecv", "pipeline")]
)
def test_the_advice_fits_the_kind_of_collective(kernel, word):
    job = Job()
    job.facts = RANK_0
    for _ in job.steps(4):
        job.launch("gemm", 1000)
        job.launch(f"ncclDevKernel_{kernel}_RING_LL", 1000)
    (finding,) = explained(job.save())["findings"]
    assert finding["kind"] == "communication" and word in finding["advice"] and "DDP" not in finding["advice"]


def test_a_host_that_is_stuck_in_one_launch_is_named():
    job = Job()
    job.launch("first", 1000)
    job.wait(900)
    job.run("cudaLaunchKernel", 1_000_000, "cuda_runtime", correlation=99)
    job.add("second", "kernel", job.now - 10, 1000, tid=7, device=0, stream=7, correlation=99)
    (finding,) = explained(job.save())["findings"]
    assert (finding["kind"], finding["cost_ns"]) == ("slow_launch", pytest.approx(1e9, rel=0.01))


def test_megengines_device_tracks_are_devices():
    edges = (("host", "B", 0), ("host", "E", 50), ("gpu0:0", "B", 60), ("gpu0:0", "E", 360))
    events = [
        {"name": "Convolution", "ph": phase, "pid": 1, "tid": track, "ts": 1000 * call + us}
        for call in range(3)
        for track, phase, us in edges
    ]
    Path("trace.json").write_text(json.dumps(events))
    on_host = rows("trace.json")["Convolution"]
    assert (on_host["total_ns"], on_host["device_ns"]) == (150_000, 900_000)
    assert rows("trace.json", "--by", "kernel")["Convolution"]["total_ns"] == 900_000

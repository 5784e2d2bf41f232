"""Kernel classes, and the findings about a device that is never idle."""

import pytest

from support.planted import Job, explained
from support.traces import TRACES, needs_traces

ADD = (
    "void at::native::vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<float>, std::array<char*, 3> >(int)"
)
SOFTMAX = "void (anonymous namespace)::softmax_warp_forward<c10::Half, c10::Half, float, 9, false>(c10::Half*, int)"
HALF_GEMM = "ampere_fp16_s16816gemm_fp16_128x128_ldg8_f2f_tn"
TO_NHWC = "void cudnn::ops::nchwToNhwcKernel<__half, __half, float, false, true>(cudnn::ops::nchw2nhwc_params_t<float>)"
FLASH = "void pytorch_flash::flash_fwd_kernel<Flash_fwd_kernel_traits<64, 128>, false>(pytorch_flash::Flash_fwd_params)"
CONVOLUTION = "sm80_xmma_fprop_implicit_gemm_f16f16_f16f32_f32_nhwckrsc_nhwc"
A100 = {"deviceProperties": [{"id": 0, "name": "NVIDIA A100-SXM4-40GB", "computeMajor": 8}]}


def busy_job(kernels, host_us=0, facts=A100):
    job = Job()
    job.facts = facts
    for _ in job.steps(6):
        job.run("aten::sort", host_us, "cpu_op")
        for name, length in kernels:
            job.launch(name, length, "gpu_memcpy" if name.startswith("Memcpy") else "kernel")
    return explained(job.save())


@pytest.mark.parametrize(
    ("name", "kind", "short_name"),
    [
        (ADD, "element_wise", "elementwise: add"),
        (SOFTMAX, "reduction", "softmax_warp_forward"),
        (HALF_GEMM, "matrix_product", HALF_GEMM),
        (FLASH, "attention", "flash_fwd_kernel"),
        (CONVOLUTION, "convolution", CONVOLUTION),
        (TO_NHWC, "copy", "nchwToNhwcKernel"),
        ("ncclDevKernel_AllGather_RING_LL(ncclDevComm*)", "communication", "ncclDevKernel_AllGather_RING_LL"),
        (
            "_ZN7cutlass6KernelINS_4conv6kernel23ImplicitGemmConvolutionINS1_11thread",
            "convolution",
            "ImplicitGemmConvolution",
        ),
        ("_ZN4mine4sortILi4EEEvPf", "other", "sort"),
    ],
)
def test_a_kernel_gets_a_class_and_a_short_name(name, kind, short_name):
    breakdown = busy_job([(name, 1000)])["kernel_breakdown"]
    assert breakdown["ns_by_class"] == {kind: 6_000_000} and breakdown["kernels"][0]["short_name"] == short_name


AVOIDABLE = {
    "float32_math": ([("ampere_sgemm_128x64_nn", 6000), (HALF_GEMM, 4000)], 6000, 3000),
    "elementwise_chains": ([(HALF_GEMM, 7000), (ADD, 1000), (ADD, 1000), (ADD, 1000)], 2000, 1000),
    "unfused_attention": ([(HALF_GEMM, 3000), (ADD, 1000), (SOFTMAX, 2000), (HALF_GEMM, 3000)], 3000, 3000),
    "layout_conversions": ([(TO_NHWC, 2000), (CONVOLUTION, 8000)], 2000, 2000),
    "pageable_copies": ([("Memcpy HtoD (Pageable -> Device)", 4000), (HALF_GEMM, 6000)], 4000, 2000),
}


@pytest.mark.parametrize("kind", AVOIDABLE)
def test_avoidable_work_is_a_finding_only_where_the_device_bounds_the_step(kind):
    kernels, cost_us, saving_us = AVOIDABLE[kind]
    (finding,) = busy_job(kernels)["findings"]
    assert (finding["kind"], finding["cost_ns"]) == (kind, 6000 * cost_us)
    assert finding["saving_ns"] == pytest.approx(1000 * saving_us, rel=0.01)
    result = busy_job(kernels, host_us=300_000)
    assert kind not in [one["kind"] for one in result["findings"]] and "next to nothing" in " ".join(result["notes"])


def test_efficient_kernels_and_float32_on_a_device_without_tensor_cores_are_no_finding():
    assert busy_job([(HALF_GEMM, 5000), (FLASH, 3000), (ADD, 500), (CONVOLUTION, 900)])["findings"] == []
    old = {"deviceProperties": [{"id": 0, "name": "Tesla P100", "computeMajor": 6}]}
    assert busy_job([("maxwell_sgemm_128x64_nn", 5000)], facts=old)["findings"] == []


@pytest.mark.parametrize(("share", "kinds"), [(0.1, ["slow_products"]), (0.6, [])])
def test_a_product_is_compared_with_the_devices_peak(share, kinds):
    job, size = Job(), 4096
    job.facts = A100
    shapes = {"Input Dims": [[size, size], [size, size]], "Input type": ["c10::Half", "c10::Half"]}
    for _ in job.steps(6):
        job.launch(HALF_GEMM, round(2 * size**3 / 312e12 / share * 1e6), operator=shapes)
    findings = explained(job.save())["findings"]
    assert [one["kind"] for one in findings] == kinds
    assert all("aten::mm [4096, 4096], [4096, 4096] at 10%" in one["evidence"] for one in findings)


@pytest.mark.parametrize(("layers", "parallelism", "advice"), [(0, "data", "DDP"), (6, "tensor", "sequence")])
def test_the_advice_about_all_reduces_fits_the_parallelism(layers, parallelism, advice):
    job = Job()

    def all_reduce():
        with job.span("c10d::allreduce_", "cpu_op"):
            job.launch("ncclDevKernel_AllReduce_Sum_f32_RING_LL", 2000)
            job.wait(1)

    for _ in job.steps(4):
        job.launch(HALF_GEMM, 9000)
        for _ in range(layers):
            all_reduce()
        for _ in range(6):
            with job.span("autograd::engine::evaluate_function: MmBackward0", "cpu_op"):
                all_reduce()
                job.wait(1)
    result = explained(job.save())
    assert result["parallelism"] == f"{parallelism} parallelism" and advice in result["findings"][0]["advice"]


@needs_traces
def test_a_real_gpu_that_is_busy_in_float32_gets_that_as_its_first_finding():
    assert explained(TRACES / "nanoseconds.json.gz")["findings"][0]["kind"] == "float32_math"

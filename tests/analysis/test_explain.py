"""Tests each finding on a made-up trace with that fault planted in it, so the cost is known to the microsecond."""

import os

import pytest

import opscope
from support.commands import cli
from support.hta_figures import FIGURES
from support.planted import LOADER, Job, explained
from support.traces import TRACES, needs_traces

pytestmark = pytest.mark.filterwarnings("ignore:.*(incomplete|never ended)")

ADAMW = "Optimizer.step#AdamW.step"
BACKWARD = "autograd::engine::evaluate_function: MmBackward0"
HANG = {"snapshot": "no operator has begun or ended for 5.00 s"}
DEATH = {"opscope": {"complete": False}}


def only_finding(job, kind, cost_us):
    (finding,) = opscope.load(job.save()).explain().findings
    assert (finding["kind"], finding["cost_ns"]) == (kind, cost_us * 1000)
    return finding


def findings_of(job):
    return opscope.load(job.save()).explain().findings


def cpu_job(extra=lambda job, step: None, steps=10, pid=100):
    job = Job(pid)
    for step in job.steps(steps):
        extra(job, step)
        for _ in range(10):
            job.run("aten::mm", 1000)
    return job


def gpu_job(between):
    """Ten kernels. In each of the nine gaps between them, the host does `between` and then takes 10 us to launch."""
    job = Job()
    for step in job.steps(10):
        if step > 10:
            between(job)
        job.launch("gemm", 10_000)
        job.wait(10_000)
    return job


def test_the_split_lets_compute_hide_communication_and_both_hide_copies():
    job = Job()
    job.add("gemm", "kernel", 1000, 400, tid=7, device=0, stream=7)
    job.add("ncclDevKernel_AllReduce", "kernel", 1300, 300, tid=8, device=0, stream=8)
    job.add("Memcpy HtoD", "gpu_memcpy", 1550, 150, tid=9, device=0, stream=9)
    job.add("gemm", "kernel", 1950, 50, tid=7, device=0, stream=7)
    result = explained(job.save())
    parts = [result["split"][f"{part}_ns"] for part in ("compute", "communication", "copies", "idle")]
    assert parts == [450_000, 200_000, 100_000, 250_000]
    assert result["kernel_breakdown"]["ns_by_type"]["compute+communication"] == 100_000
    top = result["kernel_breakdown"]["kernels"][0]
    assert (top["name"], top["count"], top["total_ns"]) == ("gemm", 2, 450_000)


def test_a_host_that_waits_for_a_collective_on_another_thread_is_communicating():
    job = Job()
    for _ in job.steps(4):
        job.add("gloo:all_reduce", "user_annotation", job.now + 600, 700, tid=2)
        job.run("aten::mm", 1000)
        job.wait(500)
        job.run("aten::copy_", 100)
    mean = explained(job.save())["steps"]["mean"]
    assert list(mean.values()) == [1_600_000, 1_000_000, 300_000, 100_000, 200_000]


@needs_traces
@pytest.mark.parametrize("name", FIGURES)
def test_the_breakdowns_agree_with_holistic_trace_analysis(name):
    hta, result = FIGURES[name], explained(TRACES / f"{name}.json.gz")
    split, kernels = result["split"], result["kernel_breakdown"]
    # HTA counts a stream's waits as work, and two of the traces have such waits.
    tolerance = {"rel": 0.01, "abs": 3000} if name in ("alexnet", "event-sync") else {"abs": 1000}
    ours = [split["idle_ns"], split["compute_ns"], split["communication_ns"] + split["copies_ns"]]
    assert ours == pytest.approx([hta.idle * 1000, hta.compute * 1000, hta.other * 1000], **tolerance)
    assert kernels["kernels"][0]["total_ns"] == pytest.approx(hta.top_kernel * 1000, abs=1000)
    # For these figures, HTA rounds each interval down to whole microseconds.
    for kinds, time in hta.by_type.items():
        assert kernels["ns_by_type"][kinds] == pytest.approx(time * 1000, abs=sum(hta.by_type.values()) * 10)


def test_a_busy_device_has_no_finding_even_if_the_host_spends_its_time_in_syncs():
    job = Job()
    for _ in job.steps(10):
        for _ in range(50):
            job.launch("gemm", 500)
        with job.span("aten::item", "cpu_op"):
            job.drain()
    assert findings_of(job) == []


def test_a_launch_bound_host_costs_the_gaps_between_kernels():
    job = Job()
    with job.span("decode"):
        for _ in range(1001):
            job.launch("add_kernel", 3)
            job.wait(15)
    assert "decode" in only_finding(job, "launch_bound", 1000 * 22)["evidence"]


def test_work_that_waits_on_the_device_is_not_blamed_on_the_host():
    job = Job()
    for _ in range(20):
        job.launch("gemm", 100)
        job.free_at[7] += 5000
    assert [(finding["kind"], finding["cost_ns"]) for finding in findings_of(job)] == [("queued", 19 * 5_000_000)]


@pytest.mark.parametrize("operator", ["aten::item", "aten::to"])
def test_a_blocking_sync_costs_the_gap_after_it(operator):
    job = Job()
    for _ in range(11):
        job.launch("gemm", 1000)
        with job.span(operator, "cpu_op"):
            job.run("cudaStreamSynchronize" if operator == "aten::item" else "cudaMemcpyAsync", 1005, "cuda_runtime")
        job.wait(285)
    assert operator in only_finding(job, "blocking_sync", 10 * 300)["message"]


@pytest.mark.parametrize(
    ("kind", "between", "cost_us"),
    [
        ("data_loading", lambda job: job.run(LOADER, 8000, "user_annotation"), 8000),
        ("garbage_collection", lambda job: job.run("gc", 8000, "gc"), 8000),
        ("device_allocation", lambda job: job.run("cudaFree", 8000, "cuda_runtime"), 8000),
        ("host_bound", lambda job: job.run("tokenize", 8000, "user_annotation"), 8010),
    ],
)
def test_an_idle_device_is_blamed_on_what_the_host_was_doing(kind, between, cost_us):
    only_finding(gpu_job(between), kind, 9 * cost_us)


def test_data_loading_that_the_device_or_another_thread_hides_costs_nothing():
    job = Job()
    for _ in job.steps(10):
        job.launch("gemm", 10_000)
        job.run(LOADER, 8000, "user_annotation")
    assert findings_of(job) == []
    assert findings_of(cpu_job(lambda job, _: job.add(LOADER, "user_annotation", job.now, 9000, tid=2))) == []


def test_tiny_operators_cost_their_time_and_the_calls_between_them():
    def loop(job, _):
        for _ in range(2000):
            job.wait(2)
            job.run("aten::add", 3)

    finding = only_finding(cpu_job(loop, steps=5), "tiny_operators", 5 * (2000 * 5 - 2))
    assert "10,000" in finding["message"]
    assert "aten::add" in finding["evidence"]


def test_a_graph_break_is_no_recompilation_and_a_second_compilation_of_a_frame_is():
    def compiling(regions):
        def extra(job, step):
            for region in regions.get(step, []):
                job.run("_compile.compile_inner (dynamo_timed)", 200_000, "user_annotation")
                job.run(f"Torch-Compiled Region: {region}", 100)

        return cpu_job(extra)

    assert findings_of(compiling({10: ["0/0", "1/0", "2/0"]})) == []
    finding = only_finding(compiling({10: ["0/0", "1/0"], 14: ["0/1"], 17: ["0/2"]}), "recompilation", 400_000)
    assert "steps 14, 17" in finding["message"]


@pytest.mark.parametrize(
    ("extra", "words"),
    [
        (lambda job: job.run("checkpoint", 50_000, "user_annotation"), "checkpoint took 50.0 ms, and does not run"),
        (lambda job: job.run("aten::mm", 50_000), "aten::mm took 50.0 ms longer, in 11 calls instead of 10"),
        (lambda job: job.wait(50_000), "an extra 50.0 ms was spent outside any operator"),
    ],
)
def test_an_outlier_step_is_named_with_what_differed(extra, words):
    finding = only_finding(cpu_job(lambda job, step: step == 16 and extra(job)), "outlier_step", 50_000)
    assert finding["message"].startswith("Step 16 ")
    assert words in finding["message"]


def test_neither_a_slow_first_step_nor_a_brief_loss_of_the_core_is_an_outlier():
    assert findings_of(cpu_job(lambda job, step: job.wait({10: 900_000, 15: 15_000}.get(step, 0)))) == []


def test_findings_come_largest_first_and_once_for_all_processes():
    def faults(loading_us):
        def extra(job, _):
            job.run(LOADER, loading_us, "user_annotation")
            job.run("gc", 3000, "gc")

        return extra

    os.mkdir("runs")
    for pid, loading_us in enumerate([0, 5000, 9000], 100):
        cpu_job(faults(loading_us), pid=pid).save(f"runs/{pid}.json")
    loading, garbage = explained("runs")["findings"]
    assert (loading["kind"], loading["cost_ns"]) == ("data_loading", 90_000_000)
    assert (garbage["kind"], garbage["cost_ns"]) == ("garbage_collection", 30_000_000)
    assert "2 of 3 processes" in loading["evidence"]
    assert "pid 102" in loading["evidence"]


def test_the_text_has_the_split_first_and_keeps_control_characters_from_the_terminal():
    job = cpu_job(lambda job, step: step == 16 and job.run("\x1b[2Jsave", 50_000, "user_annotation"))
    text = cli("explain", job.save()).stdout
    assert text.splitlines()[0].split() == ["Host", "time", "total", "compute", "communication", "copies", "idle"]
    assert "\x1b" not in text
    assert all(words in text for words in ("1. [50.0 ms] Step 16", "\\x1b[2Jsave", "Evidence:", "Try:"))


def test_one_operator_more_than_every_other_step_has_makes_a_brief_outlier():
    finding = only_finding(
        cpu_job(lambda job, step: step == 16 and job.run("aten::sort", 20_000)), "outlier_step", 20_000
    )
    assert "aten::sort" in finding["message"]


def test_the_collections_that_torch_profiler_records_are_found():
    only_finding(cpu_job(lambda job, _: job.run("Python GC", 5000, "python_function")), "garbage_collection", 50_000)


def leave_open(job, *spans, length=5_000_000, ending=HANG):
    for name, category in spans:
        job.events.append({"ph": "B", "name": name, "cat": category, "pid": job.pid, "tid": 1, "ts": job.now})
    job.events.append({"ph": "i", "name": "end", "pid": job.pid, "tid": 1, "ts": job.now + length})
    job.facts = ending
    return job


def costs_us(job):
    return [(finding["kind"], finding["cost_ns"] / 1000) for finding in findings_of(job)]


def loading_job(steps=10):
    return cpu_job(lambda job, _: job.run(LOADER, 8000, "user_annotation"), steps)


@pytest.mark.parametrize("ending", [HANG, DEATH])
@pytest.mark.parametrize("make_job", [cpu_job, lambda: gpu_job(lambda job: None)])
@pytest.mark.parametrize(
    "name", [LOADER, "gc", "torch.compile: recompile f 0/1", "Optimizer.step#SGD.step", "ProfilerStep#20"]
)
def test_a_span_that_was_left_open_makes_no_other_finding(name, make_job, ending):
    job = leave_open(make_job(), (name, "gc" if name == "gc" else "user_annotation"), ending=ending)
    assert costs_us(job) == [("in_flight", 5_000_000)]


@pytest.mark.parametrize("stuck", [(LOADER, "user_annotation"), ("aten::mm", "cpu_op"), ("save", "user_annotation")])
def test_a_hang_neither_swells_nor_hides_what_was_slow_before_it(stuck):
    job = leave_open(loading_job(), stuck)
    assert costs_us(job) == [("in_flight", 5_000_000), ("data_loading", 80_000)]
    assert "10 calls (mean 8" in findings_of(job)[1]["evidence"]
    assert explained(job.save())["split"]["total_ns"] == 5_180_000_000


def test_a_loader_that_never_returned_is_no_slow_one_though_another_thread_went_on():
    job = leave_open(cpu_job(), (LOADER, "user_annotation"), ending=DEATH)
    job.add("aten::mm", "cpu_op", job.now + 4_000_000, 1000, tid=2)
    assert costs_us(job) == [("in_flight", 5_000_000)]


def test_a_brief_hang_after_a_long_run_of_slow_loading_costs_what_it_lasted():
    job = leave_open(loading_job(100), (LOADER, "user_annotation"), length=300_000)
    assert costs_us(job) == [("data_loading", 800_000), ("in_flight", 300_000)]
    assert "which had been running for 300 ms" in findings_of(job)[1]["message"]


def test_a_hang_with_nothing_in_flight_is_still_found():
    assert "hung outside any operator" in only_finding(leave_open(cpu_job()), "in_flight", 5_000_000)["message"]


@pytest.mark.parametrize("ending", [HANG, DEATH])
def test_a_scope_around_the_whole_job_costs_only_the_time_since_its_last_operator(ending):
    job = leave_open(loading_job(100), length=300_000, ending=ending)
    began = min(event["ts"] for event in job.events) - 1
    job.events.append({"ph": "B", "name": "train", "cat": "user_annotation", "pid": job.pid, "tid": 1, "ts": began})
    assert costs_us(job) == [("data_loading", 800_000), ("in_flight", 300_000)]
    assert "inside train, where no operator or scope had begun or ended for 300 ms" in findings_of(job)[1]["message"]


def test_a_thread_that_long_sat_idle_in_a_scope_does_not_lengthen_a_hang():
    job = leave_open(loading_job(100), (LOADER, "user_annotation"), length=300_000)
    began = min(event["ts"] for event in job.events)
    job.events.append({"ph": "B", "name": "serve", "cat": "user_annotation", "pid": job.pid, "tid": 2, "ts": began})
    assert [cost for kind, cost in costs_us(job) if kind == "in_flight"] == [300_000]


@pytest.mark.parametrize("spans", [[], [("save", "user_annotation")]])
def test_collections_during_a_hang_do_not_shorten_it(spans):
    job = leave_open(cpu_job(), *spans)
    job.add("gc", "gc", job.now + 4_000_000, 2000)
    assert costs_us(job) == [("in_flight", 5_000_000)]


def test_a_device_that_works_through_its_queue_does_not_shorten_a_hang():
    job = leave_open(gpu_job(lambda job: None), ("aten::item", "cpu_op"))
    job.add("late", "kernel", job.now + 4_000_000, 900_000, tid=7, device=0, stream=7)
    assert ("in_flight", 5_000_000) in costs_us(job)


def test_a_window_inside_a_hang_does_not_shorten_it():
    path = leave_open(cpu_job(), ("aten::mm", "cpu_op")).save()
    (finding,) = explained(path, "--from=-1s")["findings"]
    assert finding["cost_ns"] == 5_000_000_000


def test_a_death_names_the_thread_that_was_stuck_and_not_a_busy_one_in_an_older_scope():
    job = leave_open(loading_job(100), length=10, ending=DEATH)
    began = min(event["ts"] for event in job.events) - 1
    for name, tid, ts in (("train", 1, began), ("upload", 2, job.now - 499_990)):
        job.events.append({"ph": "B", "name": name, "cat": "user_annotation", "pid": job.pid, "tid": tid, "ts": ts})
    assert "inside upload, which had been running for 500 ms" in findings_of(job)[1]["message"]


def test_what_a_running_job_has_open_is_ordinary_work():
    only_finding(leave_open(loading_job(), (LOADER, "user_annotation"), length=7000, ending={}), "data_loading", 87_000)


def optimizing_job(operator="aten::mul_", count=30, length=1000, other=20_000, closure=False):
    job = Job()
    for _ in job.steps(10):
        if not closure:
            job.run(BACKWARD, other)
        with job.span(ADAMW):
            if closure:
                job.run(BACKWARD, other)
            for _ in range(count):
                job.run(operator, length)
    return job


@pytest.mark.parametrize("closure", [False, True])
@pytest.mark.parametrize(
    ("operator", "advice"),
    [("aten::mul_", "fused=True"), ("aten::_foreach_mul_", "larger batch"), ("aten::_fused_adamw_", "larger batch")],
)
def test_a_slow_optimizer_costs_its_steps_and_the_advice_fits_how_it_runs(operator, advice, closure):
    finding = only_finding(optimizing_job(operator, closure=closure), "optimizer_step", 300_000)
    assert "60%" in finding["message"]
    assert ADAMW in finding["evidence"]
    assert advice in finding["advice"]


def test_an_optimizer_with_a_small_share_or_a_small_model_is_healthy():
    assert findings_of(optimizing_job(other=70_000)) == []
    assert findings_of(optimizing_job(other=70_000, closure=True)) == []
    assert findings_of(optimizing_job(length=100, other=500)) == []


def test_a_few_optimizer_steps_that_lost_the_core_do_not_make_it_slow():
    def optimize(job, step):
        with job.span(ADAMW):
            job.run("aten::mul_", 300_000 if step in (13, 17) else 1000)

    assert [kind for kind, _ in costs_us(cpu_job(optimize))] == ["outlier_step"]


@pytest.mark.parametrize(
    ("model_us", "host_us", "kernel_us", "closure", "cost_us"),
    [
        (40_000, 30_000, 100, False, None),  # The device hides the host's time.
        (10_000, 30_000, 100, False, 10 * (20_010 + 100)),
        (10_000, 10, 10_000, False, 10 * 10_000),
        (10_000, 5000, 10_000, True, None),  # The kernel is a closure's.
    ],
)
def test_with_a_device_an_optimizer_costs_its_kernels_and_the_idle_time(model_us, host_us, kernel_us, closure, cost_us):
    job = Job()
    for _ in job.steps(10):
        job.launch("gemm", model_us)
        with job.span(ADAMW):
            if closure:
                job.add(BACKWARD, "cpu_op", job.now, host_us, tid=2)
            job.wait(host_us)
            job.launch("update", kernel_us)
        job.drain()
    assert dict(costs_us(job)).get("optimizer_step") == cost_us

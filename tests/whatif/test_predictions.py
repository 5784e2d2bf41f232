"""Predictions on generated traces. The right value comes from generating the job again with the change."""

import random

import pytest

from support.planted import LOADER, Job, explained, predicted

STEPS = 12
ALL_REDUCE = "ncclDevKernel_AllReduce_Sum_f32_RING_LL"
NAMES = ("gemm", "softmax", ALL_REDUCE, "aten::sort", "prepare")


def mean_step_ns(job):
    return (max(job.now, *job.free_at.values(), 0) - 1000) * 1000 / STEPS


def random_job(seed, factors, names_waits):
    """A step has host work, kernels on two streams that wait for each other, and perhaps syncs."""
    chance, job = random.Random(seed), Job()
    actions = [chance.choice(["gemm", "gemm", "softmax", "aten::sort", "prepare", "reduce"]) for _ in range(14)]
    actions = [*actions, "softmax", "aten::sort", "prepare", "reduce", *["join", "sync"] * chance.randrange(2)]
    chance.shuffle(actions)
    host_scale, reduce_scale = chance.choice([0.2, 1, 4]), chance.choice([0.3, 3])
    lengths = [chance.randrange(400, 3000) for _ in actions]
    for _ in job.steps(STEPS):
        job.launch("gemm", 500 // factors.get("gemm", 1))
        for action, usual in zip(actions, lengths, strict=True):
            length = usual * chance.uniform(0.9, 1.1) / factors.get(ALL_REDUCE if action == "reduce" else action, 1)
            if action in ("gemm", "softmax"):
                job.launch(action, round(length))
            elif action == "reduce":
                job.make_wait(9, 7, names_waits)
                job.launch(ALL_REDUCE, round(length * reduce_scale), stream=9)
            elif action == "join":
                job.make_wait(7, 9, names_waits)
                job.launch("unpack", 50)
            elif action == "sync":
                job.run("cudaDeviceSynchronize", max(1, max(job.free_at.values()) - job.now), "cuda_runtime")
            else:
                job.run(action, round(length * host_scale), "cpu_op" if "::" in action else "user_annotation")
        job.make_wait(7, 9, names_waits)
        job.launch("update", 100)
    return job


@pytest.mark.parametrize("names_waits", [True, False], ids=["named waits", "inferred waits"])
@pytest.mark.parametrize("seed", range(12))
def test_a_prediction_is_what_the_job_takes_with_the_change(seed, names_waits):
    job = random_job(seed, {}, names_waits)
    job.save()
    for name, factor in zip(NAMES, random.Random(seed).sample([0.5, 2, 2, 3, 10], 5), strict=True):
        result = predicted("trace.json", "--speed-up", f"{name}={factor}")
        assert result["replayed_step_ns"] == pytest.approx(mean_step_ns(job), rel=0.001)
        truth_ns = mean_step_ns(random_job(seed, {name: factor}, names_waits))
        assert result["predicted_step_ns"] == pytest.approx(truth_ns, rel=0.03), (name, factor)
        assert result["critical_path"]["length_ns"] == pytest.approx(result["predicted_step_ns"], rel=0.001)
    assert any("inferred" in text for text in result["assumptions"]) != names_waits


def hidden_kernel(gemm_us=4000, reduce_us=9000):
    job = Job()
    for _ in job.steps(STEPS):
        job.make_wait(9, 7)
        job.launch(ALL_REDUCE, reduce_us, stream=9)
        job.launch("gemm", gemm_us)
        job.make_wait(7, 9)
        job.launch("update", 1000)
    return job


def test_a_kernel_that_communication_hides_gains_nothing_and_is_not_on_the_path():
    result = predicted(hidden_kernel().save(), "--speed-up", "gemm=4")
    assert result["predicted_step_ns"] == pytest.approx(result["measured_step_ns"], rel=0.001)
    assert result["changes"][0]["matched_ns"] == 4_000_000
    kernels = {row["name"]: row["ns"] for row in explained("trace.json")["critical_path"]["by_kernel"]}
    assert kernels == {ALL_REDUCE: 9_000_000, "update": 1_000_000}


def test_the_gain_ends_where_something_else_bounds_the_step():
    result = predicted(hidden_kernel().save(), "--speed-up", "nccl*=9")
    assert result["predicted_step_ns"] == pytest.approx(mean_step_ns(hidden_kernel(reduce_us=1000)), rel=0.01)
    assert result["critical_path"]["by_kernel"][0]["name"] == "gemm"


def stalling_job(without=""):
    job = Job()
    for _ in job.steps(STEPS):
        job.run(LOADER, 1 if without == "data_loading" else 6000)
        for _ in range(4):
            job.launch("gemm", 2500)
        if without != "blocking_sync":
            with job.span("aten::item", "cpu_op"):
                job.drain()
        job.run("aten::sort", 3000, "cpu_op")
        job.launch("update", 1000)
    return job


@pytest.mark.parametrize("cause", ["data_loading", "blocking_sync"])
def test_a_findings_saving_is_what_removing_its_cause_gains(cause):
    gain_ns = mean_step_ns(stalling_job()) - mean_step_ns(stalling_job(without=cause))
    result = predicted(stalling_job().save(), "--remove", cause)
    assert result["replayed_step_ns"] - result["predicted_step_ns"] == pytest.approx(gain_ns, rel=0.01)
    findings = explained("trace.json")["findings"]
    assert next(one["saving_ns"] for one in findings if one["kind"] == cause) == pytest.approx(gain_ns, rel=0.01)
    savings = [one["saving_ns"] for one in findings]
    assert savings == sorted(savings, reverse=True)


def test_the_path_and_the_prediction_follow_autograds_thread():
    def job_with(backward_us):
        job = Job()
        for _ in job.steps(STEPS):
            job.run("aten::linear", 3000, "cpu_op")
            job.tid = 2
            job.run("autograd::engine::evaluate_function: MmBackward0", backward_us, "cpu_op")
            job.tid = 1
            job.run("aten::add_", 1000, "cpu_op")
        return job

    result = predicted(job_with(6000).save(), "--speed-up", "*MmBackward0=3")
    assert result["predicted_step_ns"] == pytest.approx(mean_step_ns(job_with(2000)), rel=0.001)


def save_ranks(folder, compute_us, transfer_us=2000):
    """Each step of each rank has compute and then an all-reduce of 4 MB. Returns the mean step."""
    jobs = [Job(pid=100 + rank) for rank in range(len(compute_us))]
    collective = {"Collective name": "allreduce", "In msg nelems": 10**6, "Out msg nelems": 10**6, "dtype": "Float"}
    collective |= {"Group size": len(jobs), "Process Group Name": "0"}
    for number in range(STEPS):
        end = jobs[0].now + 10 + max(compute_us) + transfer_us
        for rank, job in enumerate(jobs):
            for _ in job.steps(1, first=10 + number):
                job.launch(f"gemm_{rank}", compute_us[rank])
                job.launch(ALL_REDUCE, end - job.free_at[7], **collective)
                job.drain()
    folder.mkdir()
    for rank, job in enumerate(jobs):
        job.facts = {"distributedInfo": {"backend": "nccl", "rank": rank, "world_size": len(jobs)}}
        job.save(folder / f"rank-{rank}.json")
    return mean_step_ns(jobs[0])


@pytest.mark.parametrize(
    ("change", "compute_us", "transfer_us"),
    [
        ("--speed-up=gemm_0=5", [1000, 9000, 7000], 2000),
        ("--speed-up=gemm_1=3", [5000, 3000, 7000], 2000),
        ("--speed-up=gemm_*=2", [2500, 4500, 3500], 2000),
        ("--speed-up=nccl*=4", [5000, 9000, 7000], 500),
        ("--remove=straggler", [5000, 7000, 7000], 2000),
    ],
)
def test_ranks_wait_for_the_slowest_one_at_each_collective(tmp_path, change, compute_us, transfer_us):
    save_ranks(tmp_path / "before", [5000, 9000, 7000])
    truth_ns = save_ranks(tmp_path / "after", compute_us, transfer_us)
    assert predicted("before", change)["predicted_step_ns"] == pytest.approx(truth_ns, rel=0.01)


def save_gloo_ranks(folder, compute_us, late_us):
    """The backend's thread ends its span `late_us` after the thread that waited for it has gone on."""
    folder.mkdir()
    for rank, own_us in enumerate(compute_us):
        job = Job(pid=100 + rank)
        job.facts = {"distributedInfo": {"backend": "gloo", "rank": rank, "world_size": len(compute_us)}}
        for _ in job.steps(STEPS):
            job.run("aten::mm", own_us)
            job.run("c10d::allreduce_", 10)
            waited_us = max(compute_us) - own_us + 2000
            job.add("gloo:all_reduce", "user_annotation", job.now, waited_us + late_us, tid=2)
            job.wait(waited_us)
            job.run("aten::add", 1000)
        job.save(folder / f"rank-{rank}.json")
    return mean_step_ns(job)


@pytest.mark.parametrize("late_us", [0, 500])
def test_a_wait_for_gloo_is_found_even_if_its_thread_is_late(tmp_path, late_us):
    save_gloo_ranks(tmp_path / "before", [3000, 23_000], late_us)
    truth_ns = save_gloo_ranks(tmp_path / "after", [3000, 3000], late_us)
    assert predicted("before", "--remove=straggler")["predicted_step_ns"] == pytest.approx(truth_ns, rel=0.01)


def test_the_path_runs_through_the_slowest_rank_and_bandwidth_leaves_out_the_wait_for_it(tmp_path):
    save_ranks(tmp_path / "ranks", [5000, 9000, 7000])
    result = explained("ranks")
    assert result["critical_path"]["by_kernel"][0] == {"name": "gemm_1", "ns": 9_000_000}
    (row,) = result["collectives"]
    assert (row["name"], row["ranks"], row["count"], row["bytes"]) == ("allreduce", 3, STEPS, STEPS * 4_000_000)
    assert row["bytes_per_second"] == pytest.approx(4e6 / 0.002)

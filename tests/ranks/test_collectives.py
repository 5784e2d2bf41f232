"""Real gloo ranks, forked so that torch is imported once."""

import json
import os
import signal
import sys
import time
from pathlib import Path

import pytest
import torch
import torch.distributed as dist

import opscope
from support.commands import ROOT, cli, python
from support.jobs import fork, status_of, wait_for
from support.ranks import findings, fork_ranks, join_group, metadata
from support.traces import exported

sys.path.append(str(ROOT / "benchmarks"))
from rank_recordings import Copy

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")


def collectives(path):
    spans = [span for span in exported(path).spans if "Collective name" in span.args]
    return sorted(spans, key=lambda span: span.begin_ns)


def facts(span):
    return tuple(span.args.get(key) for key in ("Collective name", "Process Group Name", "Seq", "Collective bytes"))


def test_each_collective_has_its_name_group_number_and_bytes_and_the_results_are_untouched():
    def job(rank):
        opscope.start(f"{rank}.opscope", paused=True)
        join_group(rank, 3)
        pair = dist.new_group([0, 2])
        dist.barrier()
        if rank < 2:  # Gloo counts these with the collectives, though rank 2 has no part in them.
            (dist.send if rank == 0 else dist.recv)(torch.ones(1), 1 - rank)
        opscope.enable()
        total, gathered = torch.ones(100), [torch.zeros(5, dtype=torch.int64) for _ in range(3)]
        dist.all_reduce(total)
        dist.all_gather(gathered, torch.full((5,), rank))
        if rank != 1:
            dist.broadcast(torch.ones(3, dtype=torch.float16), 0, group=pair)
        with torch.inference_mode():
            dist.barrier()
        dist.destroy_process_group()
        join_group(rank, 3, "another-store")
        dist.barrier()
        dist.destroy_process_group()
        join_group(rank, 3, "a-third-store")
        dist.barrier()
        opscope.stop()
        assert total.sum() == 300 and [part[0] for part in gathered] == [0, 1, 2]

    assert fork_ranks(3, job) == [0] * 3
    everyones = [("allreduce", "0", 2, 400), ("allgather", "0", 3, 40), ("barrier", "0", 4, 0)]
    everyones += [("barrier", "0 (2)", 1, 0), ("barrier", "0 (3)", 1, 0)]
    for rank in range(3):
        pairs = [("broadcast", "1", 1, 6)] if rank != 1 else []
        assert [facts(span) for span in collectives(f"{rank}.opscope")] == everyones[:2] + pairs + everyones[2:]
        assert (metadata(f"{rank}.opscope")["rank"], metadata(f"{rank}.opscope")["world_size"]) == (str(rank), "3")


@pytest.mark.parametrize("level", ["all", "scopes"])
def test_a_collective_lasts_from_its_call_to_its_completion_on_another_thread(level):
    def job(rank):
        join_group(rank, 2)
        dist.barrier()
        with opscope.profile(f"{rank}.opscope", level=level):
            if rank == 1:
                wait_for(Path("called").exists)
            with opscope.scope("calling"):  # More than gloo has threads, so some wait in its queue.
                works = [dist.all_reduce(torch.ones(4), async_op=True) for _ in range(5)]
                works.append(dist.irecv(torch.ones(2), 1) if rank == 0 else dist.isend(torch.ones(2), 0))
            with opscope.scope("alone"):
                time.sleep(0.02)
            Path("called").touch()
            for work in works:
                work.wait()
            with opscope.scope("afterwards"):
                works.clear()

    assert fork_ranks(2, job) == [0, 0]
    calling, alone, afterwards = map(exported("0.opscope").only, ("calling", "alone", "afterwards"))
    spans = collectives("0.opscope")
    assert [span.args.get("Seq") for span in spans] == [2, 3, 4, 5, 6, None]
    for span in spans:
        assert calling.begin_ns < span.begin_ns < calling.end_ns
        assert alone.end_ns < span.end_ns < afterwards.begin_ns and not span.cut


@pytest.mark.skipif(not hasattr(dist.distributed_c10d, "_nccl2_options"), reason="needs torch 2.16, for nccl2")
def test_the_backend_that_new_versions_give_for_nccl_has_numbers_too():
    class WithoutGpu(torch._C._distributed_c10d.Backend):
        """A backend that numbers collectives and point-to-point messages together, and exposes no options."""

        calls = 0

        def getBackendName(self):  # noqa: N802
            return "nccl2"

        def _get_sequence_number_for_group(self):
            return self.calls

        def allreduce(self, *_):
            self.calls += 1
            done = torch.futures.Future()
            done.set_result([])
            return torch._C._distributed_c10d._create_work_from_future(done)

        send = allreduce

    def job(rank):
        dist.Backend.register_backend("without_gpu", lambda *_: WithoutGpu(rank, 2), devices=["cpu"])
        with opscope.profile("run.opscope"):
            dist.init_process_group("without_gpu", store=dist.HashStore(), rank=rank, world_size=2)
            dist.all_reduce(torch.ones(2))
            dist.send(torch.ones(1), 1)
            dist.all_reduce(torch.ones(3))

    assert fork_ranks(1, job) == [0]
    found = [(span.name, span.args.get("Seq")) for span in collectives("run.opscope")]
    assert found == [("all_reduce (nccl)", 1), ("send (nccl)", None), ("all_reduce (nccl)", 2)]


def test_a_job_without_a_process_group_builds_no_hook_for_collectives():
    script = """
        import opscope, torch
        with opscope.profile("run.opscope"):
            torch.ones(1)
        assert "/hook-" in open("/proc/self/maps").read() and "/collectives-" not in open("/proc/self/maps").read()
    """
    python(script, env={"SLURM_PROCID": 3, "SLURM_NTASKS": 8})
    assert (metadata("run.opscope")["rank"], metadata("run.opscope")["world_size"]) == ("3", "8")


@pytest.mark.parametrize(
    ("variables", "labels"),
    [
        ({"OMPI_COMM_WORLD_RANK": "2", "OMPI_COMM_WORLD_SIZE": "6", "SLURM_PROCID": "0"}, ("2", "6")),
        ({"PMI_RANK": "1", "PMI_SIZE": "2"}, ("1", "2")),
        ({"RANK": "5", "WORLD_SIZE": "16", "SLURM_PROCID": "1", "SLURM_NTASKS": "2"}, ("5", "16")),
        ({"RANK": "first"}, (None, None)),
    ],
)
def test_the_innermost_launchers_variables_label_a_rank_and_not_its_workers(monkeypatch, variables, labels):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with opscope.profile("run.opscope"):
        worker = fork(lambda: (torch.ones(1), opscope.stop()))
        assert status_of(worker) == 0
    own = metadata("run.opscope")
    assert (own.get("rank"), own.get("world_size")) == labels
    assert "rank" not in metadata(f"run.{worker}.opscope")


@pytest.mark.parametrize("spelt", ["007", "-1", "chief"])
def test_a_path_has_the_rank_as_its_variable_spells_it(monkeypatch, spelt):
    monkeypatch.setenv("RANK", spelt)
    assert Path(opscope.start("run{rank}.opscope")).name == f"run{spelt}.opscope"


def test_a_killed_rank_is_named_with_what_it_was_in_though_the_others_go_on_to_exit():
    def job(rank):
        opscope.start("runs/")
        join_group(rank, 3)
        dist.all_reduce(torch.ones(4))
        dist.barrier()
        if rank == 2:
            with opscope.scope("loading"):
                wait_for(lambda: len(list(Path().glob("past-*"))) == 2)
                os.kill(os.getpid(), signal.SIGKILL)
        Path(f"past-{rank}").touch()
        with pytest.raises(RuntimeError):
            dist.all_reduce(torch.ones(4))
        opscope.stop()

    assert fork_ranks(3, job) == [0, 0, -signal.SIGKILL]
    (hang,) = findings("hang", "runs")
    assert "collective 3 " in hang["message"]
    assert "ranks 0 and 1 entered it; rank 2 did not, and was in loading" in hang["message"]


@pytest.mark.filterwarnings("ignore:.*clocks were aligned")
def test_real_recordings_with_skewed_clocks_merge_within_the_reported_error_and_survive_a_lost_rank():
    def job(rank):
        join_group(rank, 3)
        with opscope.profile(f"true/{rank}.opscope"):
            for step in range(100):
                with opscope.scope(f"{rank} {step}"):
                    dist.all_reduce(torch.ones(4))
                time.sleep(0.002)

    def starts_ns(folder):
        spans = {span.name: span.begin_ns for span in exported(folder).spans if span.name[0].isdigit()}
        return {name: begin_ns - spans["0 0"] for name, begin_ns in spans.items()}

    for folder in ("true", "skewed"):
        os.mkdir(folder)
    assert fork_ranks(3, job) == [0] * 3
    for rank, (skew_ns, drift) in enumerate([(0, 0), (3 * 10**9, 1e-4), (-7 * 10**9, -1e-4)]):
        copy = Copy({}, skew_ns, drift).of(Path(f"true/{rank}.opscope").read_bytes(), rank + 1)
        Path(f"skewed/{rank}.opscope").write_bytes(copy)
    number, unit = cli("export", "skewed", "-o", "all.pftrace").stderr.split("differ by up to ")[1].split()[:2]
    reported_us = int(number) * {"us": 1, "ms": 1000}[unit]
    truth, merged = starts_ns("true"), starts_ns("skewed")
    assert max(abs(merged[name] - truth[name]) for name in truth) <= 1000 * reported_us < 10**9

    Path("skewed/1.opscope").write_bytes(b"")
    warnings = cli("explain", "skewed").stderr
    assert "left out skewed/1.opscope" in warnings and "rank 1 is missing" in warnings


def test_a_folder_of_torch_profilers_traces_is_aligned_and_explained_too():
    def job(rank):
        join_group(rank, 3)
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
            for _ in range(6):
                with torch.profiler.record_function("loading"):
                    time.sleep(0.1 if rank == 1 else 0)
                dist.all_reduce(torch.ones(4))
        profile.export_chrome_trace(f"runs/{rank}.json")

    os.mkdir("runs")
    assert fork_ranks(3, job) == [0] * 3
    trace = json.loads(Path("runs/2.json").read_text())
    trace["baseTimeNanoseconds"] += 5 * 10**9
    Path("runs/2.json").write_text(json.dumps(trace))
    (straggler,) = findings("straggler", "runs")
    assert straggler["rank"] == 1 and "in loading" in straggler["message"]

"""What `whatif` prints, what it refuses, and what it does on recordings and on real GPU traces."""

import asyncio
import contextlib
import queue
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import opscope
from support import perfetto
from support.commands import cli, steps_of
from support.planted import Job, explained, predicted
from support.traces import TRACES, needs_traces


@pytest.fixture
def trace():
    job = Job()
    for _ in job.steps(5):
        job.launch("hidden", 1000)
        job.run("aten::sort", 5990, "cpu_op")
        job.launch("last", 4000)
        job.drain()
    return job.save()


def test_the_text_has_the_three_steps_the_next_bound_and_the_assumptions(trace):
    text = cli("whatif", "--speed-up", "aten::sort=inf", trace).stdout
    lines = [line.split()[:3] for line in text.splitlines()]
    assert all(line in lines for line in (["Measured", "10.0", "ms"], ["Replayed", "10.0", "ms"]))
    assert ["Predicted", "5.01", "ms"] in lines
    assert "What would then bound the step: kernels 100%" in text and "Assumptions:" in text
    assert "no gain" in cli("whatif", trace, "--speed-up", "hidden=2").stdout


def test_python_gives_the_same_answer_as_the_command(trace):
    result = opscope.load(trace).whatif(speed_up={"last": 2, "aten::s*": 2}, remove="blocking_sync")
    command = predicted(trace, "--speed-up", "last=2", "--speed-up", "aten::s*=2", "--remove", "blocking_sync")
    assert result.predicted_step_ns == result["predicted_step_ns"] == command["predicted_step_ns"] < 4_000_000


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--speed-up", "aten::srot=2"], 1, "matches no operator, kernel, scope, module or function"),
        (["--speed-up", "aten::sort"], 2, "give a pattern and a factor"),
        (["--speed-up", "aten::sort=0"], 2, "give a pattern and a factor"),
        (["--speed-up", "aten::sort=nan"], 2, "give a pattern and a factor"),
        (["--remove", "noise"], 2, "choose from data_loading"),
        (["--remove", "straggler"], 1, "no such finding"),
    ],
)
def test_a_change_that_makes_no_sense_is_an_error(trace, flags, status, words):
    done = cli("whatif", trace, *flags, status=status)
    assert words in done.stderr and done.stdout == ""


def test_it_declines_without_steps_launches_or_a_timeline():
    job = Job()
    job.run("aten::sort", 5000, "cpu_op")
    assert "no whole step" in cli("whatif", job.save(), status=1).stderr
    assert explained("trace.json")["critical_path"]["by_operator"] == [{"name": "aten::sort", "ns": 5_000_000}]
    for _ in job.steps(4):
        job.add("gemm", "kernel", job.now, 900, tid=7, device=0, stream=7)
        job.wait(1000)
    assert "which calls launched" in cli("whatif", job.save(), status=1).stderr
    with opscope.profile("stats.opscope", mode="stats"):
        torch.ones(1)
    assert "stats mode" in cli("whatif", "stats.opscope", status=1).stderr


class Pause(torch.nn.Module):
    def forward(self, x):
        y = x + 1
        time.sleep(0.02)
        return y * 2


class Model(torch.nn.Sequential):
    def forward(self, x):
        return super().forward(x) + 1


def write_log():
    time.sleep(0.04)


def test_scopes_modules_and_functions_of_a_recording_match_by_the_clock():
    model, spent = Model(torch.nn.ReLU(), Pause()), {"Pause": [], "write_log": []}
    with opscope.profile("run.opscope", modules=True, stack_rate=500) as profile:
        for _ in range(12):
            with opscope.scope("request"):
                for name, work in (("Pause", lambda: model(torch.ones(4))), ("write_log", write_log)):
                    start_ns = time.perf_counter_ns()
                    with opscope.scope(f"in {name}"):
                        work()
                    spent[name].append(time.perf_counter_ns() - start_ns)
            time.sleep(0.01)
    for pattern, name in (
        ("Pause", "Pause"),
        ("1", "Pause"),
        ("Model", "Pause"),
        ("in Pause", "Pause"),
        ("write_log", "write_log"),
    ):
        result = opscope.load(profile.path).whatif(speed_up={pattern: 2}, unit="request")
        gain_ns = sum(spent[name][-result.steps :]) / result.steps / 2
        assert result.replayed_step_ns - result.predicted_step_ns == pytest.approx(gain_ns, rel=0.3), pattern
    path = profile.explain().critical_path
    assert path["by_module"][0]["name"] == "1" and "write_log" in [row["function"] for row in path["by_function"]]


@pytest.mark.parametrize("trains", [False, True])
def test_the_time_between_steps_belongs_to_no_module(trains):
    # The pause has the same layer on both sides. In training it also lies inside a step.
    model, values = torch.nn.Sequential(torch.nn.Linear(4, 4)), torch.ones(4)
    with opscope.profile("run.opscope", modules=True) as profile:
        for _ in range(6):
            model(values).sum().backward() if trains else model(values)
            time.sleep(0.05)
            if trains:
                model(values)
            opscope.step()
    path = profile.explain().critical_path
    assert 0 < sum(row["ns"] for row in path["by_module"]) < path["length_ns"] - 49e6


class Clock(dict):
    """Times each scope, so that the right values hold on a stalled machine too."""

    @contextlib.contextmanager
    def scope(self, name):
        with opscope.scope(name):
            start_ns = time.perf_counter_ns()
            yield
            self.setdefault(name, []).append(time.perf_counter_ns() - start_ns)

    def sleep(self, name, seconds):
        with self.scope(name):
            time.sleep(seconds)

    def mean_ns(self, name):
        return statistics.mean(self[name])


def gain_ns(pattern):
    result = predicted("run.opscope", "--unit", "request", "--speed-up", pattern)
    return result["replayed_step_ns"] - result["predicted_step_ns"]


def test_requests_that_take_turns_gain_only_their_own_time():
    clock = Clock()

    async def handle(number):
        await asyncio.sleep(0.03 * number)
        with clock.scope("request"):
            with clock.scope("database"):
                await asyncio.sleep(0.1)
            clock.sleep("model", 0.02)

    async def serve():
        await asyncio.gather(*map(handle, range(20)))

    with opscope.profile("run.opscope"):
        asyncio.run(serve())
    for name in ("model", "database"):
        assert gain_ns(f"{name}=2") == pytest.approx(clock.mean_ns(name) / 2, rel=0.2)


def test_a_request_waits_for_all_the_work_that_it_hands_to_a_pool():
    clock = Clock()
    with opscope.profile("run.opscope"), ThreadPoolExecutor(2) as pool:
        for _ in range(20):
            with clock.scope("request"):
                for future in [pool.submit(clock.sleep, "long", 0.06), pool.submit(clock.sleep, "short", 0.04)]:
                    future.result()
                clock.sleep("reply", 0.01)
    # A hand-over that a stall delays is not recognised, and then gains nothing. So only upper bounds are certain.
    assert 0 < gain_ns("long=inf") < (clock.mean_ns("long") + clock.mean_ns("request") - clock.mean_ns("short")) / 2
    assert gain_ns("short=2") < clock.mean_ns("short") / 4


def test_a_wait_for_a_queue_can_be_saved():
    clock, batches = Clock(), queue.Queue(1)

    def produce():
        for _ in range(30):
            clock.sleep("decode", 0.04)
            batches.put(torch.ones(1))

    def next_batch():
        with clock.scope("wait"):
            return batches.get()

    with opscope.profile("run.opscope") as profile:
        threading.Thread(target=produce).start()
        for _ in range(30):
            (next_batch() * torch.ones(500, 500)).exp()
            opscope.step()
    (finding,) = [one for one in profile.explain().findings if one.get("function") == "next_batch"]
    assert finding["saving_ns"] == pytest.approx(clock.mean_ns("wait"), rel=0.3)


def test_the_perfetto_export_marks_the_path(trace):
    cli("export", trace, "-o", "trace.pftrace")
    marked = "select distinct name from slice join args using (arg_set_id) where key like '%critical%path'"
    counters = "select count(*) from counter_track where name like 'critical path on %'"
    names, [[tracks]] = perfetto.query("trace.pftrace", marked, counters)
    assert {"aten::sort", "last"} <= {name for [name] in names} and ["hidden"] not in names and tracks == 2


@needs_traces
@pytest.mark.parametrize("path", sorted([*TRACES.glob("*.gz"), *TRACES.glob("*ranks")]), ids=lambda path: path.name)
def test_an_unchanged_replay_of_a_real_trace_is_as_long_as_its_steps(path):
    if explained(path)["steps"]["count"] == 0:
        assert "no whole step" in cli("whatif", path, status=1).stderr
        return
    result = predicted(path)
    for ns in (result["replayed_step_ns"], result["critical_path"]["length_ns"]):
        assert ns == pytest.approx(result["measured_step_ns"], rel=0.02)
    assert "unknown" not in result["critical_path"]["ns_by_part"]


@needs_traces
def test_removing_launches_comes_near_what_a_cuda_graph_gained():
    after_ns = [row["total_ns"] for row in steps_of(TRACES / "graphs-after.json.gz")]
    result = predicted(TRACES / "graphs-before.json.gz", "--remove", "launch")
    assert result["predicted_step_ns"] == pytest.approx(sum(after_ns) / len(after_ns), rel=0.2)


@needs_traces
def test_a_real_job_that_waits_for_autograds_thread_gains_nearly_all_the_idle_time_from_faster_launches():
    first = explained(TRACES / "nccl.json.gz")["findings"][0]
    assert first["kind"] == "launch_bound" and first["saving_ns"] == pytest.approx(first["cost_ns"] / 3, rel=0.35)


@needs_traces
def test_a_real_job_that_waits_for_its_loader_gains_most_of_that_wait():
    first = explained(TRACES / "resnet-workers0.json.gz")["findings"][0]
    assert first["kind"] == "data_loading" and first["saving_ns"] == pytest.approx(first["cost_ns"] / 6, rel=0.2)

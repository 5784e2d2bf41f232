"""One script under both profilers. Every expected value comes from the real torch.profiler."""

import gzip
import inspect
import json
import pickle
import random
import re
import time
from collections import Counter
from pathlib import Path

import pytest
import torch
from torch._C._profiler import _ExperimentalConfig
from torch.autograd.profiler_util import MemRecordsAcc
from torch.profiler import ProfilerActivity, record_function

import opscope
from opscope import torch_profiler
from support import models
from support.jobs import fork, on_thread, status_of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning", "error::RuntimeWarning")
CPU = [ProfilerActivity.CPU]
# torch 2.8 compares times as floating-point microseconds since 1970. They are rounded to 256 ns, so now and then it
# charges an allocation to the wrong operator.
TORCH_ROUNDS_TIMES = "start_us" in inspect.signature(MemRecordsAcc.in_interval).parameters


def training():
    torch.manual_seed(0)
    layers = [torch.nn.Conv2d(2, 4, 3, stride=2, padding=1, groups=2), torch.nn.Flatten(), torch.nn.Linear(64, 3)]
    model = torch.nn.Sequential(*layers)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    def step(number=0):
        with record_function(f"batch {number % 3}"):
            out = model(torch.ones(1 + number % 2, 2, 8, 8))
            (torch.cat([out, out]) * 2.5 + 1).unsqueeze(0).bmm(torch.ones(1, 3, 2)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    step()
    return step


def rows_of(averages):
    memory = () if TORCH_ROUNDS_TIMES else ("cpu_memory_usage", "self_cpu_memory_usage")
    fields = ("key", "count", "input_shapes", "flops", "is_user_annotation", "device_type", "is_async", *memory)
    return [tuple(getattr(row, name) for name in fields) for row in averages]


def columns_of(table):
    return re.split(r"\s{2,}", table.splitlines()[1].strip()) if table else []


def spans_in(path):
    trace = json.loads(gzip.decompress(Path(path).read_bytes()) if path.endswith(".gz") else Path(path).read_bytes())
    spans = (event for event in trace["traceEvents"] if event.get("cat") in ("cpu_op", "user_annotation"))
    return Counter((event["name"], event["cat"], str(event["args"].get("Input Dims") or None)) for event in spans)


def observe(module, seed):
    choose = random.Random(seed)
    plan = {"wait": choose.randrange(3), "warmup": choose.randrange(3), "active": choose.randint(1, 3)}
    plan |= {"repeat": choose.randrange(3), "skip_first": choose.randrange(3), "skip_first_wait": choose.randrange(2)}
    switches = ("record_shapes", "profile_memory", "with_flops", "with_modules", "acc_events")
    options = {name: choose.random() < 0.4 for name in switches}
    by_shape, path = choose.random() < 0.5, choose.choice(["trace.json", "trace.json.gz"])
    seen = []

    def look(profile):
        averages = profile.key_averages(group_by_input_shape=by_shape)
        seen.append((rows_of(averages), columns_of(averages.table(sort_by="self_cuda_time_total"))))

    def on_ready(profile):
        profile.export_chrome_trace(path)
        seen.append((profile.step_num, spans_in(path)))
        look(profile)

    step = training()
    schedule = module.schedule(**plan) if choose.random() < 0.85 else None
    with module.profile(activities=CPU, schedule=schedule, on_trace_ready=on_ready, **options) as profile:
        for number in range(choose.randint(1, 11)):
            step(number)
            profile.step()
            seen.append((profile.step_num, profile.current_action, profile.profiler is None))
    if profile.profiler is not None:
        look(profile)
    return seen


@pytest.mark.parametrize("seed", range(24))
def test_windows_callbacks_keys_counts_shapes_and_columns_are_torchs(seed):
    outer = [None, {}, {"mode": "flight", "buffer": "2MB"}, {"paused": True}, None, {"shapes": True, "memory": True}]
    theirs = observe(torch.profiler, seed)
    if (options := outer[seed % len(outer)]) is not None:
        opscope.start("run.opscope", **options)
    assert observe(torch_profiler, seed) == theirs


def recorded(module, work, **options):
    with module.profile(activities=CPU, **options) as profile:
        work()
    return profile


def both(work, **options):
    return recorded(torch_profiler, work, **options), recorded(torch.profiler, work, **options)


@pytest.mark.parametrize("workload", [models.gpt2_decoding, models.resnet_training])
def test_the_events_of_real_models_are_torchs(workload):
    def described(event):
        family = (event.cpu_parent and event.cpu_parent.name, [child.name for child in event.cpu_children])
        return event.name, event.input_shapes, event.concrete_inputs, event.flops, event.scope, event.thread, family

    work = workload()
    work()
    ours, theirs = both(work, record_shapes=True, with_flops=True)
    assert len(theirs.events()) > 1000
    assert list(map(described, ours.events())) == list(map(described, theirs.events()))


def test_the_averages_equal_those_that_torch_computes_from_our_events():
    profile = recorded(torch_profiler, training(), record_shapes=True, profile_memory=True, with_flops=True)
    quick, slow = profile.key_averages(True), profile.events().key_averages(True)
    assert rows_of(quick) == rows_of(slow)
    for name in ("cpu_time_total", "self_cpu_time_total"):
        assert [getattr(row, name) for row in quick] == pytest.approx([getattr(row, name) for row in slow], abs=0.01)
    assert quick.table(top_level_events_only=True).count("\n") == slow.table(top_level_events_only=True).count("\n")
    assert [len(row.cpu_children) for row in quick] == [len(row.cpu_children) for row in slow]
    assert rows_of(pickle.loads(pickle.dumps(quick))) == rows_of(slow)


def test_a_table_builds_no_event_objects(monkeypatch):
    profile = recorded(torch_profiler, training())
    monkeypatch.delattr(torch.autograd.profiler_util.FunctionEvent, "__init__")
    averages = profile.key_averages()
    assert "aten::addmm" in averages.table(sort_by="cpu_time_total")
    assert averages.total_average().count == sum(row.count for row in averages)


def test_times_are_in_microseconds_by_the_clock():
    with torch_profiler.profile() as profile:
        began = time.perf_counter()
        with record_function("outer"), record_function("inner"):
            time.sleep(0.05)
        elapsed_us = 1e6 * (time.perf_counter() - began)
    outer, inner = profile.key_averages()
    assert 49_000 < inner.self_cpu_time_total <= outer.cpu_time_total < 1.02 * elapsed_us
    assert outer.self_cpu_time_total == pytest.approx(outer.cpu_time_total - inner.cpu_time_total, abs=0.01)


@pytest.mark.parametrize("all_threads", [False, True])
def test_other_threads_count_only_if_the_config_asks(all_threads):
    def work():
        torch.ones(2)
        on_thread(torch.zeros, 2)

    ours, theirs = both(work, experimental_config=_ExperimentalConfig(profile_all_threads=all_threads))
    assert rows_of(ours.key_averages()) == rows_of(theirs.key_averages())
    assert ("aten::zeros" in ours.key_averages().table()) == all_threads


def test_scopes_that_cross_the_edges_or_each_other_are_torchs():
    def observed(module):
        early, first, second, late = map(record_function, ("early", "first", "second", "late"))
        early.__enter__()
        with module.profile(activities=CPU) as profile:
            for change in (early.__exit__, first.__enter__, second.__enter__, first.__exit__, second.__exit__):
                change(*[None] * 3 * (change.__name__ == "__exit__"))
                torch.empty(1)
            late.__enter__()
            torch.empty(1)
        late.__exit__(None, None, None)
        return [(event.name, event.is_async, event.cpu_parent and event.cpu_parent.name) for event in profile.events()]

    theirs = observed(torch.profiler)
    with opscope.profile("run.opscope"):
        ours = observed(torch_profiler)
    if ("late", True, None) not in theirs:  # torch 2.8 leaves out a scope that is still open at the end.
        ours.remove(("late", True, None))
    assert ours == theirs


@pytest.mark.parametrize("verbose", [False, True])
def test_stacks_split_the_rows_when_they_do_in_torch(verbose):
    def here():
        torch.empty(1)

    def there():
        torch.empty(1), torch.empty(1)

    config = _ExperimentalConfig(verbose=verbose)
    ours, theirs = both(lambda: (here(), there()), with_stack=True, experimental_config=config)

    def callers(profile):
        rows = [row for row in profile.key_averages(group_by_stack_n=2) if row.key == "aten::empty"]
        return [(row.count, re.findall(r": (t?here)'", str(row.stack))) for row in rows]

    assert callers(ours) == callers(theirs) == ([(1, ["here"]), (2, ["there"])] if verbose else [(3, [])])


def test_exported_stacks_add_up_to_the_operators_time():
    profile = recorded(torch_profiler, models.resnet_training(), with_stack=True)
    profile.export_stacks("stacks.txt")
    lines = [line.split(" ") for line in Path("stacks.txt").read_text().splitlines()]
    assert any("models.py" in stack and stack.endswith(";aten::convolution_backward") for stack, _ in lines)
    assert sum(int(time) for _, time in lines) == pytest.approx(profile.profiler.self_cpu_time_total, abs=3000)


def test_collection_can_be_toggled():
    def keys(module):
        with module.profile(activities=CPU) as profile:
            torch.ones(1)
            profile.toggle_collection_dynamic(False, CPU)
            torch.zeros(1)
            profile.toggle_collection_dynamic(True, CPU)
            torch.rand(1)
        return rows_of(profile.key_averages())

    assert keys(torch_profiler) == keys(torch.profiler)


def test_collectives_are_torchs():
    # A process remembers its rank and its groups, which would reach other tests.
    assert status_of(fork(compare_collectives)) == 0


def compare_collectives():
    torch.distributed.init_process_group("gloo", store=torch.distributed.HashStore(), rank=0, world_size=1)
    try:
        tensor = torch.ones(3)
        ours, theirs = both(lambda: (torch.distributed.all_reduce(tensor), time.sleep(0.2)), record_shapes=True)
    finally:
        torch.distributed.destroy_process_group()
    assert rows_of(ours.key_averages(True)) == rows_of(theirs.key_averages(True))
    ours.export_chrome_trace("ours.json"), theirs.export_chrome_trace("theirs.json")
    facts = [json.loads(Path(name).read_text())["distributedInfo"] for name in ("ours.json", "theirs.json")]
    assert facts[0] == facts[1]

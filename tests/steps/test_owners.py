"""Each nanosecond is counted once, and charged to the work that took it."""

import re
import time

import peft
import pytest
import torch
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.utils._python_dispatch import TorchDispatchMode

import opscope
from support.commands import cli, compared, rows, table
from support.planted import Job, explained
from support.ranks import fork_ranks, join_group
from support.traces import exported


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = nn.Linear(64, 128), nn.Linear(128, 64)

    def forward(self, batch):
        return self.down(self.up(batch).relu())


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(Block(), Block(), Block())

    def forward(self, batch):
        return self.layers(batch)


def train(model, path, steps=5):
    optimizer = torch.optim.SGD([weight for weight in model.parameters() if weight.requires_grad], 0.01)
    with opscope.profile(path, modules=True):
        for _ in range(steps):
            model(torch.ones(32, 64)).sum().backward()
            optimizer.step()
    return path


def total_ns(spans):
    return sum(span.duration_ns for span in spans)


def test_by_class_folds_repeated_layers():
    by_module, by_class = rows(train(Model(), "run.opscope"), "--by", "module"), rows("run.opscope", "--by", "class")
    for name in ("Block", "Linear"):
        layers = [row for row in by_module.values() if row.get("class") == name]
        assert len(layers) == (3 if name == "Block" else 6)
        for key in ("self_ns", "total_ns", "backward_ns"):
            assert by_class[name][key] == sum(row[key] for row in layers)
    assert sum(row["self_ns"] for row in by_class.values()) == sum(row["self_ns"] for row in by_module.values())


def test_the_optimizer_has_a_row_of_its_own_and_is_no_forward_pass():
    row = rows(train(Model(), "run.opscope"), "--by", "module")["(optimizer)"]
    assert row["total_ns"] == total_ns(exported("run.opscope").named("Optimizer.step#SGD.step"))
    assert row["forward_ns"] == row["backward_ns"] == 0


def test_compilation_is_not_charged_to_the_layer_that_needed_it():
    torch.compiler.reset()
    model = Model()
    model.layers[1] = torch.compile(model.layers[1], backend="aot_eager")
    by_module = rows(train(model, "run.opscope"), "--by", "module")
    spans = exported("run.opscope").spans
    compiling = [span for span in spans if span.name.startswith("torch.compile: ")]
    assert by_module["(compilation)"]["total_ns"] >= total_ns(compiling) > 0
    others = sum(row["self_ns"] for name, row in by_module.items() if name != "(compilation)")
    assert others <= max(span.end_ns for span in spans) - spans[0].begin_ns - total_ns(compiling)


def test_modules_match_across_pefts_wrappers():
    train(Model(), "full.opscope")
    train(peft.get_peft_model(Model(), peft.LoraConfig(target_modules=["up"])), "lora.opscope")
    presence = {row["name"]: row["presence"] for row in compared("lora.opscope", "full.opscope", "--by=module")["rows"]}
    assert all(presence[f"layers.{layer}.{part}"] == "both" for layer in range(3) for part in ("up", "down"))
    assert presence["layers.0.up.lora_A.default"] == "gone"
    assert not [name for name in presence if "base_" in name]


def test_fsdps_waits_have_a_row_of_their_own_and_a_collective_is_counted_once():
    def job(rank):
        join_group(rank, 2)
        model = Model()
        for part in (*model.layers, model):
            fully_shard(part)
        model.layers[2].up.register_forward_hook(lambda *_: time.sleep(0.05 * rank))
        train(model, f"{rank}.opscope")

    assert fork_ranks(2, job) == [0, 0]
    spans = exported("0.opscope").spans
    hooks = [s for s in spans if s.name.startswith("FSDP::") and not any("FSDP::" in name for name in s.path[:-1])]
    assert rows("0.opscope", "--by", "module")["(FSDP)"]["total_ns"] >= total_ns(hooks) > 0
    by_operator = rows("0.opscope")
    assert by_operator["gloo:all_gather"]["self_ns"] > 0
    assert [row["self_ns"] for name, row in by_operator.items() if name.endswith("(gloo)")] in ([0], [0, 0], [0, 0, 0])
    result = explained("0.opscope")
    for finding in result["findings"]:
        assert finding["kind"] != "communication" or finding["cost_ns"] == result["split"]["communication_ns"]


def test_a_scope_under_a_dispatch_mode_does_not_get_its_operators_time():
    class Pass(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            return function(*args, **(kwargs or {}))

    square = torch.ones(256, 256)
    with opscope.profile("run.opscope"), Pass():
        for _ in range(20):
            with torch.profiler.record_function("block"):
                square @ square
    by_name = rows("run.opscope")
    assert by_name["block"]["self_ns"] <= by_name["block"]["total_ns"] - by_name["aten::mm"]["total_ns"]


def test_the_extra_time_of_a_slow_step_is_charged_to_the_module_that_had_it():
    job = Job()
    for step in job.steps(20):
        with job.span("nn.Module: Body_0", "python_function"):
            for _ in range(200):
                job.run("aten::mm", 750 if step == 20 else 30)
        with job.span("nn.Module: Head_0", "python_function"):
            job.run("aten::mm", 12_000)
    (finding,) = explained(job.save())["findings"]
    assert "Body_0" in finding["message"] and "144 ms" in finding["message"] and "Head" not in finding["message"]


def test_a_fall_back_to_eager_mode_is_found_in_the_steps_after_it():
    def forward(batch, tag):
        return (batch + 1 if tag == "x" else batch).tanh()

    torch.compiler.reset()
    compiled = torch.compile(forward, backend="eager")
    with opscope.profile("run.opscope"):
        for step in range(20):
            compiled(torch.ones(4), f"run{step}")
            opscope.step()

    def at_limit(steps):
        return [f for f in explained("run.opscope", "--steps", steps)["findings"] if f["kind"] == "recompile_limit"]

    assert [(finding["function"], finding["file"]) for finding in at_limit("10-19")] == [("forward", __file__)]
    assert at_limit("1-5") == []


@pytest.mark.parametrize("by", ["op", "module", "class", "step", "function"])
def test_a_summary_sorts_by_every_column_that_it_shows(by):
    with opscope.profile("run.opscope", modules=True, shapes=True, memory=True):
        model, end = Model(), time.monotonic() + 0.1
        for _ in iter(lambda: time.monotonic() < end, False):
            model(torch.ones(32, 64)).sum().backward()
            opscope.step()
        opscope.step()
    header = cli("summary", "run.opscope", "--by", by).stdout.splitlines()[0]
    keys = {
        "FLOP/s": "flops_per_second",
        "allocated": "allocated_bytes",
        "net": "net_bytes",
        "self %": "self_ns",
        "total %": "total_ns",
    }
    for column in re.findall(r"\S+ %|in operators|\S+", header):
        sorted_rows = table("run.opscope", "--by", by, "--sort", column)
        key = keys.get(column, column if column in sorted_rows[0] else f"{column.replace(' ', '_')}_ns")
        if column not in ("name", "step", "start"):
            values = [
                row["total_ns"] - row["in_operators_ns"] if column == "outside" else row[key] for row in sorted_rows
            ]
            assert values == sorted(values, reverse=True), column


def test_a_model_that_aotinductor_compiled_is_compute_though_it_calls_no_operators():
    job = Job()
    for _ in range(20):
        job.run("AOTIModelContainerRunner::boxed_run", 9200, "user_annotation")
        job.wait(800)
    result = explained(job.save())
    assert (result["steps"]["typical"]["compute_ns"], result["steps"]["p50_ns"]) == (9_200_000, 10_000_000)
    assert result["findings"] == result["unexplained"] == []

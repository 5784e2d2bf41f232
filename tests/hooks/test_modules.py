import copy
import gc
import glob
import os
import signal
import time
import weakref
from collections import Counter

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint
from transformers import GPT2Config, GPT2LMHeadModel

import opscope
from support.commands import cli, info, python_command
from support.jobs import fork, on_thread, status_of
from support.ranks import join_group
from support.traces import exported, read_events

ENGINE = "autograd::engine::evaluate_function: "


def module_of(span):
    return span.args.get("Module Hierarchy")


def recorded(work, **options):
    with opscope.profile("run.opscope", **{"modules": True, **options}):
        work()
    return exported("run.opscope")


def modules_of(trace, name, backward=False):
    return [module_of(span) for span in trace.named(name) if span.args.get("Backward", False) == backward]


class Block(nn.Module):
    def __init__(self, activation=None):
        super().__init__()
        self.up, self.activation, self.down = nn.Linear(4, 8), activation or nn.Tanh(), nn.Linear(8, 4)

    def forward(self, x):
        return self.down(self.activation(self.up(x.sin())))


class Net(nn.Module):
    def __init__(self, activation=None):
        super().__init__()
        self.blocks = nn.ModuleList([Block(activation), Block(activation)])

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return x.cos()


LINEARS = ["blocks.0.up", "blocks.0.down", "blocks.1.up", "blocks.1.down"]


def batch():
    return torch.ones(2, 4, requires_grad=True)


def test_every_operator_of_gpt2_has_the_module_that_torchs_own_hooks_see_it_in():
    model = GPT2LMHeadModel(GPT2Config(n_layer=2, n_head=2, n_embd=16, vocab_size=64, bos_token_id=0, eos_token_id=0))
    tokens = torch.ones(1, 4, dtype=torch.long)
    scopes, classes = [], {}
    for path, module in model.named_modules():
        name = "in " + (path or "GPT2LMHeadModel")
        classes[name] = type(module).__name__
        module.register_forward_pre_hook(lambda *_, name=name: scopes.append(opscope.scope(name).__enter__()))
        module.register_forward_hook(lambda *_: scopes.pop().__exit__())
    trace = recorded(lambda: model(tokens, labels=tokens))
    operators = [span for span in trace.spans if span.category == "cpu_op"]
    assert "transformer.h.1.attn.c_attn" in map(module_of, operators)
    for span in operators:
        scope = [name for name in span.path if name.startswith("in ")][-1]
        assert (module_of(span), span.args["Module type"]) == (scope[3:], classes[scope]), span.path


def test_backward_operators_have_the_module_of_their_forward_and_an_arrow_from_it():
    model, x = Net(), batch()
    trace = recorded(lambda: model(x).sum().backward())
    for name in ("AddmmBackward0", ENGINE + "AddmmBackward0"):
        assert modules_of(trace, name, backward=True) == LINEARS[::-1]
    assert modules_of(trace, "aten::sum", backward=True) == LINEARS[::-1]  # The engine's reduction for each bias.
    assert modules_of(trace, "CosBackward0", backward=True) == ["Net"]
    assert modules_of(trace, "SumBackward0", backward=True) == [None]
    stored = Counter(modules_of(trace, "torch::autograd::AccumulateGrad", backward=True))
    assert stored == {**dict.fromkeys(LINEARS, 2), "blocks.0": 1}
    arrows = trace.arrows("fwdbwd")
    assert all(module_of(forward) == module_of(backward) for forward, backward in arrows)
    nodes = [span for span in trace.spans if span.name.endswith("Backward0") and not span.name.startswith(ENGINE)]
    assert len(arrows) == len(nodes)
    assert all(b.name == f.name.removeprefix("aten::").title() + "Backward0" for f, b in arrows)


def test_arrows_are_as_many_as_torch_profilers():
    model, x = Net(), batch()

    def work():
        torch.ones(2).neg()  # It carries the next node's number, and makes none.
        model(x).sum().backward()

    with torch.profiler.profile() as theirs:
        trace = recorded(work)
    theirs.export_chrome_trace("theirs.json")
    expected = [event for event in read_events("theirs.json") if event["ph"] == "f" and event["name"] == "fwdbwd"]
    assert len(trace.arrows("fwdbwd")) == len(expected) > 0


def test_backward_on_another_thread_and_custom_functions_are_charged_to_their_forward():
    class Double(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x * 2

        @staticmethod
        def backward(_, gradient):
            return gradient.neg()

    class Custom(nn.Module):
        def forward(self, x):
            return Double.apply(x)

    model = Net(Custom())

    trace = recorded(lambda: on_thread(model(batch()).sum().backward))
    negations = [span for span in trace.named("aten::neg") if "DoubleBackward" in span.path]
    assert [module_of(span) for span in negations] == ["blocks.1.activation", "blocks.0.activation"]
    pairs = [(forward, backward) for forward, backward in trace.arrows("fwdbwd") if forward.name == "Double"]
    assert [(b.name, b.tid == f.tid) for f, b in pairs] == [("DoubleBackward", False)] * 2


def test_the_top_level_keeps_backward_modules_and_arrows():
    model, x = Net(), batch()
    trace = recorded(lambda: model(x).sum().backward(), level="top")
    assert modules_of(trace, ENGINE + "AddmmBackward0", backward=True) == LINEARS[::-1]
    assert [f.name for f, b in trace.arrows("fwdbwd") if b.name == ENGINE + "AddmmBackward0"] == ["aten::linear"] * 4


def test_a_backward_pass_whose_forward_was_not_recorded_has_no_module():
    loss = Net()(batch()).sum()

    class Trainer(nn.Module):
        def forward(self):
            loss.backward()

    trace = recorded(Trainer())
    assert modules_of(trace, "AddmmBackward0", backward=True) == [None] * 4
    assert modules_of(trace, "aten::ones_like") == ["Trainer"]
    assert not trace.arrows("fwdbwd")


def test_a_shared_module_is_charged_under_the_parent_that_calls_it():
    model = Net(nn.Tanh())
    trace = recorded(lambda: model(batch()).sum().backward())
    assert modules_of(trace, "aten::tanh") == ["blocks.0.activation", "blocks.1.activation"]
    assert modules_of(trace, "TanhBackward0", backward=True) == ["blocks.1.activation", "blocks.0.activation"]


@pytest.mark.parametrize("reentrant", [False, True])
def test_what_a_checkpoint_recomputes_belongs_to_its_own_module(reentrant):
    class Saving(Block):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=reentrant)

    shared = nn.Tanh()
    model = nn.Sequential(Saving(shared), Saving(shared))
    trace = recorded(lambda: model(batch()).sum().backward())
    assert modules_of(trace, "aten::tanh", backward=True) == ["1.activation", "0.activation"]
    assert modules_of(trace, "aten::sin", backward=True) == ["1", "0"]
    assert modules_of(trace, "AddmmBackward0", backward=True) == ["1.down", "1.up", "0.down", "0.up"]


def test_a_known_slow_layer_leads_the_summary_in_both_passes():
    class Stall(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            time.sleep(0.2)
            return x.clone()

        @staticmethod
        def backward(_, gradient):
            time.sleep(0.4)
            return gradient

    class Slow(nn.Module):
        def forward(self, x):
            return Stall.apply(x)

    model = Net()
    model(batch()).sum().backward()  # The first pass in a process loads libraries, which can take longer still.
    model.blocks[1].activation = Slow()
    with opscope.profile("run.opscope", modules=True) as profile:
        model(batch()).sum().backward()
    rows = {row["name"]: row for row in profile.summary(by="module").rows}
    assert max(rows.values(), key=lambda row: row["self_ns"])["name"] == "blocks.1.activation"
    for name in ("blocks", "blocks.1", "blocks.1.activation"):
        assert rows[name]["forward_ns"] >= 0.2e9 and rows[name]["backward_ns"] >= 0.4e9


def test_a_module_that_only_calls_others_has_its_class_in_the_summary():
    class Stage(nn.Sequential):
        pass

    class Listed(nn.Module):
        def __init__(self):
            super().__init__()
            self.add_module("0", nn.ModuleList([nn.Linear(4, 4)]))

        def forward(self, x):
            return self.get_submodule("0.0")(x)

    # The process remembers the earlier models, which had another class at the same path.
    for make, expected in [
        (lambda: nn.Sequential(nn.Sequential(nn.Linear(4, 4))), "Sequential"),
        (lambda: nn.Sequential(Stage(nn.Linear(4, 4))), "Stage"),
        (lambda: nn.Sequential(nn.Sequential(nn.Linear(4, 4))), "Sequential"),
        (Listed, None),
    ]:
        with opscope.profile("run.opscope", modules=True) as profile:
            make()(batch())
        classes = {row["name"]: row.get("class") or None for row in profile.summary(by="module").rows}
        assert (classes["0"], classes["0.0"]) == (expected, "Linear")


def test_models_that_are_built_copied_or_changed_during_the_run_are_named():
    def work():
        model = copy.deepcopy(Net())
        model(batch())
        model.blocks.append(Block(nn.Sigmoid()))
        on_thread(model, batch())

    trace = recorded(work)
    assert modules_of(trace, "aten::linear") == [*LINEARS, *LINEARS, "blocks.2.up", "blocks.2.down"]


def test_a_model_is_found_when_it_is_entered_by_another_method_or_overrides_call():
    class Typed(nn.Tanh):
        def __call__(self, x):
            return super().__call__(x)

    trace = recorded(lambda: Net(Typed()).forward(batch()))
    assert modules_of(trace, "aten::linear") == LINEARS
    assert modules_of(trace, "aten::tanh") == ["blocks.0.activation", "blocks.1.activation"]


def test_live_models_with_the_same_paths_stay_apart():
    first, second, lone = Net(), Net(), nn.Linear(4, 4)
    trace = recorded(lambda: lone(second(first(batch()))))
    assert modules_of(trace, "aten::linear") == [*LINEARS, *("Net#2." + path for path in LINEARS), "Linear"]


def test_helpers_that_forward_makes_count_as_their_caller():
    class Slicing(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.Sequential(nn.Tanh(), nn.Sigmoid())

        def forward(self, x):
            return nn.Softmax(0)(self.layers[1:](x))

    trace = recorded(lambda: nn.Sequential(Slicing())(batch()))
    assert (modules_of(trace, "aten::sigmoid"), modules_of(trace, "aten::softmax")) == (["0.layers.1"], ["0"])


def test_wrappers_leave_the_paths_as_they_are():
    def job():
        join_group(0, 1)
        model = Net()
        model.blocks[1] = torch.compiler.disable(model.blocks[1])
        wrapped = nn.parallel.DistributedDataParallel(model)
        with opscope.profile("run.opscope", modules=True):
            wrapped(batch())

    assert status_of(fork(job)) == 0
    trace = exported("run.opscope")
    assert (modules_of(trace, "aten::linear"), modules_of(trace, "aten::cos")) == (LINEARS, ["Net"])


def test_a_module_is_not_kept_alive_and_its_address_does_not_keep_its_name():
    addresses, references = [], []

    def work():
        for kind in (nn.Tanh, nn.Sigmoid) * 20:
            module = kind()
            module(torch.ones(1))
            addresses.append(id(module))
            references.append(weakref.ref(module))
            del module
        assert not any(reference() for reference in references)

    trace = recorded(work)
    assert set(addresses[::2]) & set(addresses[1::2])
    assert modules_of(trace, "aten::tanh") + modules_of(trace, "aten::sigmoid") == ["Tanh"] * 20 + ["Sigmoid"] * 20


def test_an_exception_leaves_the_module_and_a_cycle_of_modules_is_safe():
    model = Net()
    model.blocks[0].owner = model

    def work():
        with pytest.raises(RuntimeError):
            model(torch.ones(3))
        gc.collect()
        torch.ones(1).neg()

    trace = recorded(work)
    assert (modules_of(trace, "aten::linear"), modules_of(trace, "aten::neg")) == (["blocks.0.up"], [None])


@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_modules_and_stacks_survive_a_kill_and_a_ring(mode):
    steps = 400 if mode == "flight" else 1

    def job():
        model, x = Net(), batch()
        opscope.start("run.opscope", mode=mode, modules=True, stacks=True, buffer="1MB" if mode == "flight" else None)
        for _ in range(steps):
            opscope.step()
            model(x).sum().backward()
        os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(fork(job)) == -signal.SIGKILL
    assert not info("run.opscope")["complete"]
    cli("export", "run.opscope", "-o", "end.json", "--steps", steps)
    last = [event for event in read_events("end.json") if event.get("name") == "AddmmBackward0" and event["ph"] == "B"]
    assert last[-1]["args"]["Module Hierarchy"] == "blocks.0.up"
    assert "test_modules.py" in last[-1]["args"]["Call stack"]


def test_a_job_that_is_run_unchanged_has_modules_and_stacks_in_its_children_too():
    script = """
        import os, sys, threading, torch
        model = torch.nn.Sequential(torch.nn.Tanh())
        model(torch.ones(1))
        if os.fork() == 0:
            model(torch.ones(1))
            sys.exit()
        os.wait()
        started = threading.Event()
        class Server(torch.nn.Module):
            def forward(self):  # Python ends its thread by unwinding through this call.
                while True:
                    started.set()
        threading.Thread(target=Server(), daemon=True).start()
        started.wait()
    """
    cli("run", "--modules", "--stacks", "-o", "run.opscope", "--", *python_command(script))
    spans = exported(*glob.glob("*.opscope")).named("aten::tanh")
    assert [module_of(span) for span in spans] == ["0", "0"]
    assert sorted(span.args["Call stack"].split(";")[-2] for span in spans) == [
        f"<string>({n}): <module>" for n in (4, 6)
    ]

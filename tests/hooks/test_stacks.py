import gc
import os
import re
import sys
import threading
import time
import traceback

import pytest
import torch

import opscope
from opscope import _context, _interpreter
from support.commands import ROOT, pythons, run
from support.jobs import on_thread
from support.traces import exported


def stack_of(span):
    return re.findall(r"(.*?)\((\d+)\): (.*?);", span.args.get("Call stack", ""))


def stack_here():
    frames = traceback.walk_stack(sys._getframe(1))
    return [(frame.f_code.co_filename, str(line), frame.f_code.co_name) for frame, line in frames]


def test_each_operator_has_the_stack_that_python_reports():
    x, expected = torch.ones(1), []

    def leaf(_=None):
        x.neg(), expected.append(stack_here())

    def generator():
        yield leaf()

    class Built:
        def __init__(self):
            leaf()

    def work():
        for _ in range(3):
            leaf()
            leaf()
            list(generator()), list(map(leaf, [0])), Built()

    with opscope.profile("run.opscope", stacks=True):
        work()
        on_thread(work)
    spans = sorted(exported("run.opscope").named("aten::neg"), key=lambda span: span.begin_ns)
    assert [stack_of(span) for span in spans] == expected


def test_a_new_function_at_a_dead_ones_address_has_its_own_name():
    x, addresses = torch.ones(1), set()
    with opscope.profile("run.opscope", stacks=True):
        for number in range(50):
            code = compile("\n" * number + "x.neg()", f"fïle 文{number:02}.py", "eval")
            eval(code, {"x": x})
            addresses.add(id(code))
            del code
    assert len(addresses) < 50
    innermost = [stack_of(span)[0] for span in exported("run.opscope").named("aten::neg")]
    assert innermost == [(f"fïle 文{number:02}.py", str(number + 1), "<module>") for number in range(50)]


def test_a_very_deep_stack_keeps_its_innermost_frames_and_says_so():
    def descend(depth):
        return descend(depth - 1) if depth else torch.ones(1)

    with opscope.profile("run.opscope", stacks=True):
        descend(400)
    with pytest.warns(RuntimeWarning, match="1 stack lost the outermost frames"):
        stack = stack_of(exported("run.opscope").only("aten::ones"))
    assert [name for *_, name in stack] == ["descend"] * 256 + ["..."]


def test_the_slow_line_leads_the_summary_and_has_its_backward_too():
    class Stall(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x.clone()

        @staticmethod
        def backward(_, gradient):
            time.sleep(0.3)
            return gradient

    layer, x = torch.nn.Linear(2, 2), torch.ones(2)
    layer(x).sum().backward()  # The first pass in a process loads libraries, which can take longer still.
    with opscope.profile("run.opscope", stacks=True) as profile:
        x, quick_line = layer(x), sys._getframe().f_lineno
        x, slow_line = Stall.apply(x), sys._getframe().f_lineno
        x.sum().backward()
    first, *others = profile.summary(by="line").rows
    assert f"test_stacks.py:{slow_line}" in first["name"] and first["self_ns"] >= 0.3e9
    assert any(f"test_stacks.py:{quick_line}" in row["name"] for row in others)
    trace = exported("run.opscope")
    assert stack_of(trace.only("AddmmBackward0")) == stack_of(trace.only("aten::linear")) != []


def test_python_that_runs_in_a_backward_pass_stands_on_the_forward_stack():
    class Flip(torch.autograd.Function):
        @staticmethod
        def forward(_, x):
            return x.clone()

        @staticmethod
        def backward(_, gradient):
            return gradient.neg()

    with opscope.profile("run.opscope", stacks=True):
        y = Flip.apply(torch.ones(1, requires_grad=True))
        y.backward()
    trace = exported("run.opscope")
    forward, backward = stack_of(trace.only("Flip")), stack_of(trace.only("aten::neg"))
    assert backward[0][2] == "backward" and backward[-len(forward) :] == forward


def test_a_thread_without_python_has_no_stack():
    script = "def flip(x):\n  return torch.neg(x)\ndef both(x):\n  return wait(fork(flip, x))\n"
    unit = torch._C.CompilationUnit()
    unit.define(script, {"fork": torch.jit._fork, "wait": torch.jit._wait, "torch": torch}.get)
    with opscope.profile("run.opscope", stacks=True, modules=True):
        unit.both(torch.ones(1))
    span = exported("run.opscope").only("aten::neg")
    assert span.tid != threading.get_native_id() and not stack_of(span)


def test_an_interpreter_that_does_not_read_as_expected_is_refused_and_the_job_goes_on(monkeypatch, capfd):
    other_version = 12 if sys.version_info.minor < 12 else 11
    monkeypatch.setattr(_context, "adopt_layout", lambda: _interpreter.adopt_layout(other_version))
    with opscope.profile("run.opscope", modules=True):
        torch.nn.Tanh()(torch.ones(1))
    assert "recording without modules and stacks on Python" in capfd.readouterr().err
    assert "Module Hierarchy" not in exported("run.opscope").only("aten::tanh").args


@pytest.mark.parametrize("interpreter", pythons())
def test_frames_read_as_python_reports_them_on_each_version(interpreter):
    run(interpreter, ROOT / "tests/support/read_frames.py", os.path.dirname(opscope.__file__))


def test_long_collection_pauses_are_spans_on_a_track_of_their_own():
    callbacks = list(gc.callbacks)
    heap = [[] for _ in range(100_000)]
    with opscope.profile("run.opscope"):
        for _ in range(200):
            gc.collect(0)
        with opscope.scope("full"):
            gc.collect()
        opscope.disable()
        gc.collect()
    with opscope.profile("off.opscope", system=False), opscope.scope("full"):
        gc.collect()
    del heap
    trace = exported("run.opscope")
    pauses, scope = trace.named("garbage collection"), trace.only("full")
    (full,) = [span for span in pauses if span.args["generation"] == 2]
    assert (full.category, trace.thread_names[full.tid]) == ("gc", "Python GC")
    assert scope.begin_ns - 50_000 <= full.begin_ns and full.end_ns <= scope.end_ns + 50_000
    assert len(pauses) < 100 and all(span.duration_ns >= 995_000 for span in pauses)
    assert not exported("off.opscope").named("garbage collection")
    assert gc.callbacks == callbacks

"""What `explain` says about real runs of torch.compile."""

import inspect

import pytest
import torch

import opscope
from support.planted import explained


@pytest.fixture(autouse=True)
def _fresh_compiler():
    torch.compiler.reset()


def line_of(function, words):
    lines, first = inspect.getsourcelines(function)
    return first + next(index for index, line in enumerate(lines) if words in line)


def findings_of(path="run.opscope"):
    return {finding["kind"]: finding for finding in explained(path)["findings"]}


def noisy(x):
    y = x.sin()
    print(end="")
    return y.cos()


@pytest.mark.parametrize("compiles_first", [False, True])
def test_a_graph_break_has_its_line_and_its_reason(compiles_first):
    compiled = torch.compile(noisy, backend="eager")
    if compiles_first:
        compiled(torch.ones(3))
    with opscope.profile("run.opscope"):
        compiled(torch.ones(3))
    finding = findings_of()["graph_breaks"]
    assert (finding["function"], finding["line"], finding["saving_ns"]) == ("noisy", line_of(noisy, "print"), None)
    assert finding["file"] == __file__ and "print" in finding["reasons"][0]["reason"] in finding["evidence"]


def test_a_trace_of_torch_profiler_with_stacks_has_the_breaks_line():
    compiled = torch.compile(noisy, backend="eager")
    compiled(torch.ones(3))
    with torch.profiler.profile(with_stack=True) as profile:
        compiled(torch.ones(3))
    profile.export_chrome_trace("trace.json")
    assert findings_of("trace.json")["graph_breaks"]["line"] == line_of(noisy, "print")


def test_each_recompilation_has_its_guard_and_the_limit_has_the_last():
    def scale(x, mode):
        return x * len(mode)

    compiled = torch.compile(scale, backend="eager", dynamic=False)
    with opscope.profile("run.opscope"), torch._dynamo.config.patch(recompile_limit=3):
        for size, mode in ((1, "a"), (1, "a"), (2, "a"), (2, "bb"), (2, "ccc")):
            compiled(torch.ones(size), mode)
            opscope.step()
    findings = findings_of()
    guards = [note["reason"] for note in findings["recompilation"]["reasons"]]
    assert (
        "size mismatch" in guards[-1] and "mode" in guards[-2] and guards[-1] in findings["recompilation"]["evidence"]
    )
    assert "mode" in findings["recompile_limit"]["evidence"] and "eager_fallback" not in findings


@pytest.mark.parametrize("is_strict", [False, True])
def test_a_function_that_cannot_be_compiled_is_named_if_it_ran_eagerly(is_strict):
    def broken_backend(graph, inputs):
        raise RuntimeError("no kernel for sine")

    def wave(x):
        return x.sin()

    compiled = torch.compile(wave, backend=broken_backend, fullgraph=is_strict)
    with opscope.profile("run.opscope"), torch._dynamo.config.patch(suppress_errors=not is_strict):
        if is_strict:
            with pytest.raises(Exception, match="no kernel"):
                compiled(torch.ones(3))
        else:
            compiled(torch.ones(3))
    finding = findings_of().get("eager_fallback")
    assert finding is None if is_strict else finding["function"] == "wave" and "no kernel" in finding["evidence"]


def test_a_function_that_compiles_whole_gets_none_of_these_findings():
    with opscope.profile("run.opscope"):
        torch.compile(lambda x: x.sin(), backend="eager")(torch.ones(3))
    assert not findings_of().keys() & {"graph_breaks", "eager_fallback", "recompile_limit", "recompilation"}


def test_a_break_in_code_that_the_recording_never_runs_is_no_finding():
    torch.compile(noisy, backend="eager")(torch.ones(3))
    with opscope.profile("run.opscope"):
        torch.ones(3)
    assert "graph_breaks" not in findings_of()

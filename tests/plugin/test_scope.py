import asyncio
import inspect

import pytest
import torch

import opscope
from support.commands import counts, python
from support.traces import exported


def test_scopes_of_every_kind_nest_with_operators():
    @opscope.scope("decorated")
    def function(size):
        """Its documentation."""
        with torch.profiler.record_function("torch's"):
            return torch.ones(size)

    with opscope.profile("run.opscope"), opscope.scope("block"):
        assert len(function(3)) == 3
    trace = exported("run.opscope")
    assert trace.only("aten::ones").path == ("block", "decorated", "torch's", "aten::ones")
    assert {trace.only(name).category for name in ("block", "decorated", "torch's")} == {"user_annotation"}
    assert function.__doc__ == "Its documentation."


def test_a_scope_ends_when_its_block_raises():
    with opscope.profile("run.opscope"), pytest.raises(ZeroDivisionError), opscope.scope("failing"):
        raise ZeroDivisionError
    assert not exported("run.opscope").only("failing").cut


def test_a_decorated_generator_is_covered_until_it_finishes():
    @opscope.scope("generator")
    def batches():
        yield torch.ones(1)
        yield torch.zeros(1)

    with opscope.profile("run.opscope"):
        with opscope.scope("first"):
            source = batches()
            next(source)
        list(source)
    trace = exported("run.opscope")
    assert trace.only("generator").end_ns > trace.only("aten::zeros").end_ns > trace.only("first").end_ns


def test_a_decorated_async_generator_still_streams_and_closes():
    closed = []

    @opscope.scope("stream")
    async def tokens():
        try:
            yield (yield 1) + 1
        finally:
            closed.append(True)

    async def consume():
        source = tokens()
        assert [await anext(source), await source.asend(5)] == [1, 6]
        await source.aclose()
        assert closed

    with opscope.profile("run.opscope"):
        asyncio.run(consume())
    assert inspect.isasyncgenfunction(tokens)
    assert not exported("run.opscope").only("stream").cut


def test_tasks_that_share_one_scope_object_each_get_their_own_span():
    shared = opscope.scope("request")

    @opscope.scope("handler")
    async def handle(turns):
        with shared:
            for _ in range(turns):
                await asyncio.sleep(0)

    async def serve():
        await asyncio.gather(handle(1), handle(5), handle(3))

    with opscope.profile("run.opscope"):
        asyncio.run(serve())
    for name in ("request", "handler"):
        first, second, third = sorted(exported("run.opscope").named(name), key=lambda span: span.begin_ns)
        assert third.begin_ns < first.end_ns < third.end_ns < second.end_ns


def test_a_scope_without_a_name_says_how_to_give_one():
    with pytest.raises(TypeError, match="needs a name"):
        opscope.scope(len)


def test_more_distinct_names_than_the_table_holds_all_keep_their_text():
    python("""
        import opscope, torch
        with opscope.profile("run.opscope", system=False):  # Keeps a slow garbage collection from adding a span.
            for number in range(40_000):
                with opscope.scope(f"request {number}"):
                    pass
            torch.empty(1)
    """)
    assert counts("run.opscope") == {f"request {number}": 1 for number in range(40_000)} | {"aten::empty": 1}


def test_overlapping_tasks_are_not_taken_for_recursion():
    @opscope.scope("request")
    async def handle(turns):
        for _ in range(turns):
            await asyncio.sleep(0)

    async def serve():
        await asyncio.gather(*map(handle, range(10, 0, -1)))  # The newest ends first, as if they were nested.

    with opscope.profile("run.opscope") as profile:
        asyncio.run(serve())
    durations = [span.duration_ns for span in exported("run.opscope").named("request")]
    assert len(durations) == 10 and profile.summary().rows[0]["total_ns"] == sum(durations)


def test_a_scope_and_a_step_do_not_break_a_compiled_graph():
    def function(x):
        with opscope.scope("inside"):
            x = x + 1
        opscope.step()
        return x

    with opscope.profile("run.opscope"):
        assert torch.compile(function, backend="eager", fullgraph=True)(torch.ones(1)).item() == 2


@pytest.mark.skipif(torch.__version__ < "2.16", reason="needs torch 2.16, whose Dynamo can resume there")
def test_a_graph_break_inside_a_scope_leaves_both_halves_compiled():
    graphs = []

    def function(x):
        with opscope.scope("inside"):
            x = x + 1
            torch._dynamo.graph_break()
            return x * 3

    assert torch.compile(function, backend=lambda graph, _: graphs.append(graph) or graph.forward)(torch.ones(1)) == 6
    assert len(graphs) == 2

"""Code that takes turns on one thread: greenlets, coroutines and generators."""

import asyncio
import importlib

import pytest
import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

import opscope
from support.commands import cli, info
from support.jobs import fork, status_of
from support.traces import exported

pytestmark = pytest.mark.filterwarnings("ignore:.*(greenlet was suspended|generator or a coroutine):RuntimeWarning")

X = torch.ones(1, requires_grad=True)


def gevent():
    """Imports gevent inside the job, and so after the recording starts, unless another test has imported it."""
    return importlib.import_module("gevent")


def recorded(work):
    def job():
        with opscope.profile("run.opscope", modules=True, stacks=True):
            work()

    assert status_of(fork(job)) == 0
    return exported("run.opscope")


def modules_of(trace, name):
    return [span.args.get("Module Hierarchy") for span in trace.named(name)]


class Sine(nn.Module):
    def forward(self, x):
        gevent().sleep(0)
        return x.sin()


class Cosine(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = Sine()

    def forward(self, x):
        x = self.inner(x)
        gevent().sleep(0)
        return x.cos()


class Exponent(nn.Module):
    def forward(self, x):
        gevent().sleep(0)
        return x.exp()


@pytest.mark.parametrize(
    "wrap", [lambda module: module, lambda module: lambda x: module(x).neg()], ids=["bare", "called"]
)
def test_each_greenlet_has_its_own_module_and_stack(wrap):
    def work():
        first, second = Exponent(), Cosine()
        jobs = [gevent().spawn(wrap(module), X) for module in (first, second, first, second)]
        while not all(job.ready() for job in jobs):
            X.tan()
            gevent().sleep(0)
        X.tan()
        assert all(job.successful() for job in jobs)

    trace = recorded(work)
    assert modules_of(trace, "aten::exp") == ["Exponent"] * 2
    assert modules_of(trace, "aten::sin") == ["inner"] * 2
    assert modules_of(trace, "aten::cos") == ["Cosine"] * 2
    assert set(modules_of(trace, "aten::tan") + modules_of(trace, "aten::neg")) == {None}
    for name, forwards in (("aten::exp", 1), ("aten::sin", 2), ("aten::cos", 1), ("aten::tan", 0)):
        for span in trace.named(name):
            assert span.args["Call stack"].count(": forward;") == forwards
            assert (": work;" in span.args["Call stack"]) == (name == "aten::tan")
    assert cli("summary", "run.opscope", "--by", "module").stderr == ""


def test_a_greenlet_that_is_killed_inside_a_module_leaves_nothing_behind():
    def work():
        job = gevent().spawn(Cosine(), X)
        gevent().sleep(0)
        job.kill()
        X.tan()

    assert modules_of(recorded(work), "aten::tan") == [None]


def test_the_backward_pass_and_checkpoints_keep_their_modules_with_greenlets():
    class Saver(nn.Module):
        def forward(self, x):
            return checkpoint(lambda y: y.tanh().tanh(), x, use_reentrant=False)

    trace = recorded(lambda: gevent().spawn(lambda: Exponent()(Saver()(X)).backward()).get())
    assert modules_of(trace, "aten::tanh") == ["Saver"] * 4
    assert modules_of(trace, "ExpBackward0") == ["Exponent"]


def test_a_switch_inside_an_operator_is_counted():
    class Remote(torch.autograd.Function):
        @staticmethod
        def forward(_, x, waits):
            x.abs()
            if waits:
                gevent().sleep(0)
            return x

    def work(waits):
        gevent().joinall([gevent().spawn(lambda: Remote.apply(X, waits)), gevent().spawn(lambda: (X.neg(), X.neg()))])

    for waits, hits in ((False, {}), (True, {"greenlet_switches": 2})):
        recorded(lambda waits=waits: work(waits))
        assert info("run.opscope")["limit_hits"] == hits


def test_tasks_that_call_modules_are_right_and_a_forward_that_is_resumed_later_is_counted():
    class Waiter(nn.Module):
        async def forward(self, x):
            await asyncio.sleep(0)
            return x.cos()

    class Yielder(nn.Module):
        def forward(self, x):
            yield x.cos()

    async def serve(module):
        await asyncio.sleep(0)
        module(X)
        await Waiter()(X)

    async def main():
        await asyncio.gather(serve(nn.Tanh()), serve(nn.Sigmoid()))

    trace = recorded(lambda: (asyncio.run(main()), list(Yielder()(X))))
    assert modules_of(trace, "aten::tanh") + modules_of(trace, "aten::sigmoid") == ["Tanh", "Sigmoid"]
    assert "3 module calls returned a generator or a coroutine" in cli("summary", "run.opscope").stderr

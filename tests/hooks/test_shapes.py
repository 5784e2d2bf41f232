import ast
import math
import os
import signal
import weakref

import pytest
import torch
from torch._dispatch.python import enable_python_dispatcher
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.fx.experimental.symbolic_shapes import ShapeEnv

import opscope
from support import models
from support.jobs import fork, status_of
from support.traces import exported, kineto_spans

pytestmark = pytest.mark.filterwarnings("ignore")  # torch warns of each prototype that is used here.


def recorded(work):
    with opscope.profile("run.opscope", shapes=True):
        work()
    return exported("run.opscope")


def outermost(work, name):
    return next(span.args for span in recorded(work).named(name) if len(span.path) == 1)


def both_profilers(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
        work()
    profile.export_chrome_trace("kineto.json")
    theirs = sorted(kineto_spans("kineto.json"), key=lambda span: (span.begin_ns, len(span.path)))
    ours = [span for span in recorded(work).spans if span.category in ("cpu_op", "user_annotation")]
    assert [span.name for span in ours] == [span.name for span in theirs]
    return list(zip(ours, theirs, strict=True))


def scalars(span):
    return [text if text in ("", "inf", "-inf") else ast.literal_eval(text) for text in span.args["Concrete Inputs"]]


@pytest.mark.parametrize("workload", [models.gpt2_decoding, models.gpt2_training, models.resnet_training])
def test_sizes_strides_dtypes_and_scalars_equal_torch_profilers(workload):
    work = workload()
    work()
    pairs = [(ours, theirs) for ours, theirs in both_profilers(work) if theirs.args.get("Input Dims")]
    assert len(pairs) > 1000
    for ours, theirs in pairs:
        assert ours.args["Input Dims"] == theirs.args["Input Dims"], ours.name
        assert ours.args["Input type"] == theirs.args["Input type"], ours.name
        assert ours.args.get("Input Strides", ours.args["Input Dims"]) == theirs.args["Input Strides"], ours.name
        assert scalars(ours) == scalars(theirs), ours.name


def test_every_dtype_is_spelt_as_torch_profiler_spells_it():
    dtypes = {value for value in vars(torch).values() if isinstance(value, torch.dtype)}
    tensors = [torch.empty(2, dtype=dtype) for dtype in dtypes]
    pairs = both_profilers(lambda: [torch.ops.aten.alias(tensor) for tensor in tensors])
    assert len({ours.args["Input type"][0] for ours, _ in pairs}) == len(dtypes) > 40
    assert [ours.args["Input type"] for ours, _ in pairs] == [theirs.args["Input type"] for _, theirs in pairs]


def test_outputs_devices_and_lists_are_recorded():
    x, meta = torch.ones(6, 4), torch.ones(3, device="meta")
    trace = recorded(lambda: (x.split(4), x.max(1), torch.cat([x, x[:1]]), meta.relu()))
    assert trace.only("aten::split").args["Output Dims"] == [[[4, 4], [2, 4]]]
    assert trace.only("aten::max").args["Output Dims"] == [[6], [6]]
    assert trace.only("aten::max").args["Output type"] == ["float", "long int"]
    assert trace.only("aten::cat").args["Input Dims"] == [[[6, 4], [1, 4]], []]
    assert trace.only("aten::cat").args["Input devices"] == ["cpu", ""]
    assert trace.named("aten::relu")[0].args["Input devices"] == ["meta"]


def test_scalars_read_as_python_prints_them():
    values = [0, -1, 2**63 - 1, -(2**63), 1.0, 0.1, -2.5e-300, 1e22, math.inf, math.nan, True, False, 1.5 - 2j]
    trace = recorded(lambda: [torch.full((), value) for value in values])
    assert [span.args["Concrete Inputs"][1] for span in trace.named("aten::full")] == [repr(value) for value in values]


@pytest.mark.parametrize(
    ("make", "sizes"),
    [
        (lambda x: x.to_sparse(), [2, 3]),
        (lambda x: x.to_sparse_csr(), [2, 3]),
        (lambda x: x.to_mkldnn(), [2, 3]),
        (lambda x: torch.nested.nested_tensor([x, x[:1]]), [-1, -1, -1]),
    ],
    ids=["coo", "csr", "mkldnn", "nested"],
)
def test_a_tensor_without_strides_gives_what_it_has(make, sizes):
    tensor = make(torch.ones(2, 3))
    args = outermost(tensor.clone, "aten::clone")
    assert args["Input Dims"][0] == args["Output Dims"][0] == sizes
    assert args["Input type"][0] == "float"
    assert "Input Strides" not in args


def test_a_ragged_size_is_unknown_and_the_others_are_kept():
    jagged = torch.nested.nested_tensor([torch.ones(2, 3), torch.ones(1, 3)], layout=torch.jagged)
    assert outermost(jagged.relu, "aten::relu")["Input Dims"] == [[2, -1, 3]]


def test_functional_and_batched_tensors_have_their_own_sizes():
    x = torch.ones(5, 2, 3)
    assert outermost(lambda: torch.func.functionalize(torch.sin)(x), "aten::sin")["Input Dims"] == [[5, 2, 3]]
    assert outermost(lambda: torch.vmap(torch.sin)(x), "aten::sin")["Input Dims"] == [[2, 3]]


def test_an_undefined_tensor_is_no_tensor():
    x, weight = torch.ones(1, 2, 5, requires_grad=True), torch.ones(3, 2, 2)
    args = recorded(lambda: torch.conv1d(x, weight).sum().backward()).only("aten::convolution_backward").args
    assert args["Output Dims"] == [[1, 2, 5], [], []]
    assert args["Output type"] == ["float", "", ""]


def test_symbolic_sizes_are_unknown_and_add_no_guard():
    def work():
        shapes = ShapeEnv()
        with FakeTensorMode(shape_env=shapes) as mode, enable_python_dispatcher():
            fake = mode.from_tensor(real, static_shapes=False)
            fake.view(fake.shape[0] * fake.shape[2], 1).mul(fake.shape[0])
        guards.append([str(guard.expr) for guard in shapes.guards])

    real, guards = torch.ones(5, 1, 7), []
    work()
    view = recorded(work).named("aten::view")[0].args
    assert guards[0] == guards[1]
    assert (view["Input Dims"][0], view["Concrete Inputs"][1]) == ([-1, 1, -1], "[?, 1]")


def test_a_subclass_is_asked_nothing():
    asked = []

    class Nosy(torch.Tensor):
        @classmethod
        def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
            asked.append(function)
            return args[0]

    policy = {"dispatch_sizes_strides_policy": "sizes", "dispatch_device": True, "dispatch_layout": True}
    tensor = torch.Tensor._make_wrapper_subclass(Nosy, (2, 3), **policy)
    with torch._C._AutoDispatchBelowADInplaceOrView():
        args = outermost(lambda: torch.ops.aten.relu.default(tensor), "aten::relu")
    assert asked == [torch.ops.aten.relu.default]
    assert args["Input Dims"] == [[-1, -1]]


def test_dynamic_shapes_compile_once_and_into_one_graph():
    graphs = []
    compiled = torch.compile(
        lambda x: (x @ x.T).relu().view(-1), backend=lambda graph, _: graphs.append(graph) or graph, dynamic=True
    )
    trace = recorded(lambda: [compiled(torch.ones(rows, 3)) for rows in (4, 5, 6)])
    assert len(graphs) == 1
    real = [span.args["Input Dims"][0] for span in trace.named("aten::mm") if span.args["Input devices"][0] == "cpu"]
    assert real == [[4, 3], [5, 3], [6, 3]]


def test_torchscript_operators_show_only_their_own_arguments():
    scripted = torch.jit.CompilationUnit("def f(a, b):\n  return a + torch.neg(b)\n").f
    a, b = torch.ones(2, 3), torch.ones(3)
    args = recorded(lambda: scripted(a, b)).only("aten::neg").args
    assert args["Input Dims"] == args["Output Dims"] == [[3]]


def test_a_huge_list_is_cut_and_says_so_and_what_follows_it_is_kept():
    pieces = [torch.ones(2, 3)] * 20_000
    args = outermost(lambda: torch.cat(pieces, 1), "aten::cat")
    *kept, mark = args["Input Dims"][0]
    assert len(kept) > 300
    assert kept == [[2, 3]] * len(kept)
    assert mark == [-1]
    assert args["Concrete Inputs"] == [f"... and {20_000 - len(kept)} more", "1"]
    assert args["Output Dims"] == [[2, 60_000]]


def test_an_operator_that_throws_has_inputs_and_no_outputs():
    def work():
        with pytest.raises(RuntimeError):
            torch.mm(x, x)

    x = torch.ones(2, 3)
    args = outermost(work, "aten::mm")
    assert args["Input Dims"] == [[2, 3], [2, 3]]
    assert "Output Dims" not in args


def test_no_tensor_is_kept_alive():
    with opscope.profile("run.opscope", shapes=True):
        x = torch.ones(4)
        y = torch.cat([x, x])
        references = [weakref.ref(each) for each in (x, y, x.untyped_storage(), y.untyped_storage())]
        del x, y
        assert [reference() for reference in references] == [None] * 4


def test_results_are_bit_identical_with_shapes_and_memory():
    plain = models.resnet_training()()
    with opscope.profile("run.opscope", shapes=True, memory=True):
        profiled = models.resnet_training()()
    assert all(torch.equal(a, b) for a, b in zip(plain, profiled, strict=True))


@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_shapes_and_memory_survive_a_kill(mode):
    def job():
        opscope.start("run.opscope", mode=mode, shapes=True, memory=True)
        _held = torch.ones(7, 11)
        os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(fork(job)) == -signal.SIGKILL
    trace = exported("run.opscope")
    assert trace.only("aten::ones").args["Output Dims"] == [[7, 11]]
    assert trace.counter("memory cpu")[-1][1]["live bytes"] == 7 * 11 * 4


def test_calls_that_differ_in_one_respect_never_share_their_shapes():
    square = torch.ones(2, 2)
    tensors = [square, square.t(), square.double(), square.to("meta"), square[:1], square.view(4), square[None]]
    numbers = [0, 1, -1, True, False, 0.0, 1.0, 1j, 1 + 1j]

    def work():
        for _ in range(2):  # The second time, each shape is already stored.
            for tensor in tensors:
                torch.neg(tensor)
            for number in numbers:
                torch.full((2,), number)
            for sizes in ((1, 4), (4, 1), (4,), (1, 1, 4)):
                square.view(sizes)

    described = [repr(span.args) for span in recorded(work).spans if len(span.path) == 1]
    assert len(set(described)) == len(tensors) + len(numbers) + 4
    assert described[: len(described) // 2] == described[len(described) // 2 :]


def test_shapes_stay_right_after_endless_new_ones_have_used_up_their_room():
    def job():  # In a child, since the room lasts as long as the process.
        with opscope.profile("run.opscope", shapes=True):
            for size in [*range(20_000), 0, 19_999]:
                torch.empty(size, device="meta")

    assert status_of(fork(job)) == 0
    sizes = [scalars(span)[0] for span in exported("run.opscope").named("aten::empty")]
    assert sizes == [[size] for size in [*range(20_000), 0, 19_999]]


def test_a_later_recording_holds_only_its_own_shapes():
    def size_after(distinct):
        with opscope.profile("run.opscope", shapes=True, system=False, stack_rate=0):  # A sample adds kilobytes.
            for size in range(distinct):
                torch.empty(size, device="meta")
        assert scalars(exported("run.opscope").named("aten::empty")[0])[0] == [0]
        return os.path.getsize("run.opscope")

    small, large, small_again = size_after(1), size_after(2000), size_after(1)
    assert large > small + 50_000 and small_again < small + 1000

import contextlib
import json
import random

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.flop_counter import FlopCounterMode, sdpa_backward_flop_count, sdpa_flop_count

import opscope
from support import models
from support.commands import cli
from support.planted import Job


def shape_rows(path):
    return json.loads(cli("summary", path, "--by", "shape", "--json").stdout)["rows"]


def recorded_rows(work):
    with opscope.profile("run.opscope", shapes=True):
        work()
    return shape_rows("run.opscope")


def total(rows):
    return sum(row["self_flops"] for row in rows)


def counted_by_torch(work):
    aten = torch.ops.aten
    # Older versions do not count the CPU's attention, so they are given their own formulas for it.
    attention = {
        aten._scaled_dot_product_flash_attention_for_cpu: lambda *shapes, **_: sdpa_flop_count(*shapes[:3]),
        aten._scaled_dot_product_flash_attention_for_cpu_backward: lambda *shapes, **_: sdpa_backward_flop_count(
            *shapes[:4]
        ),
    }
    with FlopCounterMode(display=False, custom_mapping=attention) as counter:
        work()
    return counter.get_total_flops()


@pytest.mark.parametrize(
    "workload",
    [models.gpt2_decoding, models.gpt2_training, lambda: models.gpt2_training("eager"), models.resnet_training],
    ids=["decoding", "training", "eager", "resnet"],
)
def test_flops_equal_the_flop_counters_from_our_recording_and_from_torch_profilers(workload):
    work = workload()
    expected = counted_by_torch(work)
    assert total(recorded_rows(work)) == expected > 1_000_000
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
        work()
    profile.export_chrome_trace("kineto.json")
    assert total(shape_rows("kineto.json")) == expected


def random_convolution(draw):
    """Returns a function that runs a random convolution, and the bytes of its operands and its result."""
    axes, transposed, groups = draw.randint(1, 3), draw.random() < 0.5, draw.randint(1, 3)

    def each(low, high):
        return [draw.randint(low, high) for _ in range(axes)]

    inward, outward = draw.randint(1, 3), draw.randint(1, 3)
    image = torch.ones(draw.randint(1, 2), groups * inward, *each(6, 9), requires_grad=True)
    weight = torch.ones(*((groups * inward, outward) if transposed else (groups * outward, inward)), *each(1, 3))
    stride = each(1, 3)
    extra = [draw.randrange(step) if transposed else 0 for step in stride]
    arguments = (image, weight.requires_grad_(groups == 1), None, stride, each(0, 2), each(1, 2), transposed, extra)
    result = torch.convolution(*arguments, groups)
    return lambda: torch.convolution(*arguments, groups).sum().backward(), image.nbytes + weight.nbytes + result.nbytes


def test_convolutions_of_every_kind_equal_the_flop_counters_and_move_their_tensors_bytes():
    draw = random.Random(5)
    convolutions, sizes = zip(*(random_convolution(draw) for _ in range(40)), strict=True)

    def work():
        for convolution in convolutions:
            convolution()

    rows = recorded_rows(work)
    assert total(rows) == counted_by_torch(work)
    assert sum(row["bytes_moved"] for row in rows if row["op"] == "aten::convolution") == sum(sizes)


def test_the_convolution_that_a_traced_model_calls_is_counted():
    def work():
        settings = ([1, 1], [0, 0], [1, 1], False, [0, 0], 1, False, False, True, True)
        torch._convolution(torch.ones(1, 3, 8, 8), torch.ones(4, 3, 3, 3), None, *settings)

    assert total(recorded_rows(work)) == counted_by_torch(work) > 0


def test_each_gradient_of_a_grouped_convolution_costs_what_its_forward_does():
    layer, image = torch.nn.Conv2d(8, 8, 3, groups=8), torch.ones(2, 8, 6, 6, requires_grad=True)
    assert total(recorded_rows(lambda: layer(image).sum().backward())) == 3 * counted_by_torch(lambda: layer(image))


@pytest.mark.parametrize(
    ("function", "sizes", "flops"),
    [
        (torch.mm, [(3, 5), (5, 7)], 2 * 3 * 5 * 7),
        (torch.addmm, [(7,), (3, 5), (5, 7)], 2 * 3 * 5 * 7),
        (torch.bmm, [(2, 30, 50), (2, 50, 70)], 2 * 2 * 30 * 50 * 70),
        (torch.addbmm, [(3, 7), (2, 3, 5), (2, 5, 7)], 2 * 2 * 3 * 5 * 7),
        (torch.mv, [(3, 5), (5,)], 2 * 3 * 5),
        (torch.dot, [(5,), (5,)], 2 * 5),
        (functional.scaled_dot_product_attention, [(2, 3, 5, 8), (2, 3, 7, 8), (2, 3, 7, 8)], 2 * 2 * 6 * 5 * 7 * 8),
    ],
)
def test_a_product_moves_its_operands_and_its_result_once(function, sizes, flops):
    operands = [torch.ones(size, dtype=torch.float64) for size in sizes]
    (row,) = [row for row in recorded_rows(lambda: function(*operands)) if row["self_flops"]]
    assert row["flops"] == flops
    assert row["bytes_moved"] == sum(tensor.nbytes for tensor in [*operands, function(*operands)])
    assert row["flops_per_second"] == pytest.approx(flops / row["total_ns"] * 1e9, rel=1e-3)


def test_sparse_and_meta_products_are_not_counted_as_dense_work():
    dense = torch.eye(8)
    sparse, meta = dense.to_sparse(), dense.to("meta")
    assert total(recorded_rows(lambda: (torch.mm(sparse, dense), torch.mm(meta, meta)))) == 0


def profiled_rows(work):
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU], record_shapes=True) as profile:
        work()
    profile.export_chrome_trace("kineto.json")
    return shape_rows("kineto.json")


def counted_in_plain_products(work):
    """Without oneDNN, a recurrent layer is made of matrix products, which torch's counter knows."""
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        return counted_by_torch(work)


def test_an_lstm_costs_its_two_products_for_each_gate_and_token():
    layer, sequence = nn.LSTM(16, 32), torch.ones(10, 4, 16)
    assert total(recorded_rows(lambda: layer(sequence))) == 2 * (10 * 4) * (4 * 32) * (16 + 32) == 491_520


RECURRENT = [
    (nn.LSTM, {"num_layers": 5, "bidirectional": True, "batch_first": True}),
    (nn.LSTM, {"bias": False}),
    (nn.LSTM, {"num_layers": 2, "proj_size": 3}),
    (nn.GRU, {"num_layers": 2, "bidirectional": True}),
    (nn.RNN, {"num_layers": 3}),
]


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(("kind", "options"), [*RECURRENT, (nn.LSTMCell, {}), (nn.GRUCell, {}), (nn.RNNCell, {})])
def test_recurrent_layers_equal_their_plain_products_forward_and_backward(kind, options):
    layer = kind(6, 8, **options)
    is_cell = isinstance(layer, nn.RNNCellBase)
    sequence = torch.ones((4, 6) if is_cell else (4, 4, 6), requires_grad=True)
    # A first state that needs its gradient, since the fused kernels compute that in any case.
    shape = (4,) if is_cell else (layer.num_layers * (1 + layer.bidirectional), 4)
    state = torch.ones(*shape, options.get("proj_size", 8), requires_grad=True)
    state = (state, torch.ones(*shape, 8, requires_grad=True)) if "LSTM" in kind.__name__ else state

    for work in (lambda: layer(sequence, state), lambda: layer(sequence, state)[0].sum().backward()):
        assert total(recorded_rows(work)) == total(profiled_rows(work)) == counted_in_plain_products(work) > 0


@pytest.mark.parametrize(("kind", "options"), RECURRENT)
def test_the_recurrent_kernels_of_cudnn_and_miopen_equal_the_plain_products(kind, options):
    layer, x = kind(6, 8, **options), torch.ones(5, 4, 6)
    forward = counted_in_plain_products(lambda: layer(x))
    mode = ["RNN_RELU", "RNN_TANH", "LSTM", "GRU"].index(layer.mode)
    weights, aten = list(layer.parameters()), torch.ops.aten
    settings = (layer.num_layers, layer.batch_first, 0.0, True, layer.bidirectional, [], None)
    cudnn, miopen = (mode, 8, layer.proj_size, *settings), (mode, 8, *settings)
    gradients = (x, weights, 4, x, x, x, x, x, x, x)
    calls = [
        (1, lambda: aten._cudnn_rnn(x, weights, 4, x, x, x, *cudnn)),
        (2, lambda: aten._cudnn_rnn_backward(*gradients, *cudnn, x, [True] * 4)),
        (1, lambda: aten._cudnn_rnn_backward(*gradients, *cudnn, x, [True, True, True, False])),
        (1, lambda: aten.miopen_rnn(x, weights, 4, x, x, *miopen)),
        (2, lambda: aten.miopen_rnn_backward(*gradients, *miopen, x, [True] * 4)),
    ]
    for passes, call in calls[: 3 if layer.proj_size else None]:
        # With no GPU there is no kernel, but the call is recorded with its real arguments before that shows.
        def work(call=call):
            with contextlib.suppress(NotImplementedError):
                call()

        assert total(recorded_rows(work)) == total(profiled_rows(work)) == passes * forward


@pytest.mark.filterwarnings("ignore")
def test_packed_quantized_and_grouped_products_cost_what_the_plain_ones_do():
    x, weight, aten = torch.ones(8, 32), torch.ones(16, 32), torch.ops.aten
    int4 = aten._convert_weight_to_int4pack_for_cpu(weight.int(), 1)
    quantized = torch.ao.nn.quantized.dynamic.Linear(32, 16)
    works = [
        lambda: aten.mkldnn_linear(x.to_mkldnn(), weight.to_mkldnn()),
        lambda: aten._weight_int8pack_mm(x, weight.to(torch.int8), torch.ones(16)),
        lambda: aten._weight_int4pack_mm_for_cpu(x, int4, 32, torch.ones(1, 16, 2)),
        lambda: quantized(x),
        lambda: torch.ones(2, 4, 16).baddbmm_(x.view(2, 4, 32), torch.ones(2, 32, 16)),
    ]
    expected = counted_by_torch(lambda: functional.linear(x, weight))
    assert [total(recorded_rows(work)) for work in works] == [expected] * len(works)

    # Two groups, split along the rows, the inner dimension or the columns, or in batches. A GPU runs one kernel.
    for left, right in ([8, 32], [2, 32, 16]), ([8, 32], [32, 16]), ([2, 8, 32], [32, 16]), ([2, 4, 32], [2, 32, 16]):
        job = Job()
        job.run("aten::_grouped_mm", 10, **{"Input Dims": [left, right], "Input type": ["float"] * 2})
        assert total(shape_rows(job.save())) == expected

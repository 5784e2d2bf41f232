"""The kinds of memory at a peak, against the sizes of the tensors themselves."""

import json
import time
import weakref
from collections import OrderedDict

import pytest
import torch
from torch import nn

import opscope
from support.commands import cli, info

WIDTH, BATCH = 256, 4096
ACTIVATION = 4 * WIDTH * BATCH


def new_model():
    layers = OrderedDict(frozen=nn.Linear(WIDTH, WIDTH), first=nn.Linear(WIDTH, WIDTH), act=nn.Tanh())
    model = nn.Sequential(OrderedDict(**layers, last=nn.Linear(WIDTH, 2 * WIDTH, bias=False)))
    model.frozen.requires_grad_(False)
    return model


def size_of(tensors):
    return sum(tensor.nbytes for tensor in tensors)


def train(model, optimizer, data):
    """The peak is in the last forward pass, which also holds the gradients of the pass before."""
    for _ in range(3):
        optimizer.zero_grad()
        model(data[:8]).sum().backward()
        optimizer.step()
    loss = model(data).sum()
    torch.empty(64 << 20, dtype=torch.uint8)
    loss.backward()
    optimizer.step()


def peak_of(path="run.opscope"):
    (peak,) = json.loads(cli("summary", path, "--json").stdout)["memory"]
    assert sum(peak["bytes_by_kind"].values()) == peak["peak_bytes"]
    return peak, {row["module"]: row for row in peak["by_module"]}


def test_each_kind_has_the_size_of_its_tensors_in_each_module():
    with opscope.profile("run.opscope", memory=True, modules=True):
        model, data = new_model(), torch.randn(BATCH, WIDTH)
        optimizer = torch.optim.Adam(model.parameters())
        train(model, optimizer, data)
    peak, modules = peak_of()
    for name, module in model.named_children():
        own, row = list(module.parameters()), modules[name]
        assert row["parameters"] == size_of(own)
        assert row["gradients"] == size_of(one for one in own if one.requires_grad)
        assert row["optimizer_state"] == sum(size_of(optimizer.state.get(one, {}).values()) for one in own)
    assert [modules[name]["activations"] for name in ("frozen", "first", "act")] == [ACTIVATION, 0, ACTIVATION]
    assert peak["bytes_by_kind"]["other"] >= data.nbytes
    assert "Optimizer state" in cli("summary", "run.opscope").stdout


def test_what_a_module_keeps_for_many_steps_is_no_activation():
    class Caching(nn.Linear):
        def forward(self, x):
            if not hasattr(self, "cache"):
                self.cache = torch.zeros(8 << 20)
            return super().forward(x)

    with opscope.profile("run.opscope", memory=True, modules=True):
        model = Caching(WIDTH, WIDTH)
        train(model, torch.optim.SGD(model.parameters()), torch.randn(BATCH, WIDTH))
    assert peak_of()[1]["Caching"]["other"] == model.cache.nbytes


def test_looking_for_the_parameters_keeps_no_tensor_alive():
    model = new_model()
    torch.optim.SGD([torch.ones(1)]).step()  # The first optimizer imports much, and that keeps its frames alive.
    optimizer = torch.optim.SGD(model.parameters())
    with opscope.profile("run.opscope", memory=True):
        model(torch.ones(1, WIDTH)).sum().backward()
        tensors = [weakref.ref(one) for one in (model.last.weight, model.last.weight.grad)]
        optimizer.step()
        del model, optimizer
        assert [tensor() for tensor in tensors] == [None, None]
    assert "tensors.0" in info("run.opscope")["metadata"]


def test_a_model_that_is_older_than_the_recording_is_said_to_be_left_out():
    model, data = new_model(), torch.randn(BATCH, WIDTH)
    with opscope.profile("run.opscope", memory=True):
        train(model, torch.optim.SGD(model.parameters()), data)
    peak, _ = peak_of()
    assert peak["bytes_by_kind"]["parameters"] == 0 and peak["uncounted_bytes"] >= size_of(model.parameters())
    assert "The peak leaves out" in cli("summary", "run.opscope").stdout


def test_a_trace_of_torch_profiler_has_gradients_and_state_by_their_lifetimes():
    model, data = new_model(), torch.randn(BATCH, WIDTH)
    optimizer = torch.optim.Adam(model.parameters())
    with torch.profiler.profile(profile_memory=True) as profile:
        train(model, optimizer, data)
    profile.export_chrome_trace("trace.json")
    kinds = peak_of("trace.json")[0]["bytes_by_kind"]
    assert kinds["gradients"] == size_of(one for one in model.parameters() if one.requires_grad)
    state_bytes = sum(size_of(state.values()) for state in optimizer.state.values())
    assert kinds["optimizer_state"] == pytest.approx(state_bytes, abs=64) and kinds["activations"] >= 2 * ACTIVATION


def test_listing_the_tensors_is_not_charged_to_the_optimizer(monkeypatch):
    lines = opscope._tensors._lines
    monkeypatch.setattr(opscope._tensors, "_lines", lambda: time.sleep(0.3) or lines())
    optimizer = torch.optim.SGD(torch.nn.Linear(2, 2).parameters())
    with opscope.profile("run.opscope", memory=True) as profile:
        optimizer.step()
        optimizer.step()
    rows = {row["name"]: row for row in profile.summary().rows}
    step = rows["Optimizer.step#SGD.step"]
    assert rows["opscope: listing the job's tensors"]["count"] == 1
    assert step["total_ns"] - step["self_ns"] > 0.29e9

"""Findings in real jobs. A loaded machine adds outlier steps of its own, so the faults are large."""

import gc
import os
import signal
import time
from collections import OrderedDict

import pytest
import torch

import opscope
from support.commands import ROOT
from support.jobs import fork, status_of
from support.planted import explained
from support.toy import in_child, toy_device


def findings_in(path="run.opscope"):
    return {finding["kind"]: finding for finding in opscope.load(path).explain().findings}


def training():
    model = torch.nn.Sequential(torch.nn.Linear(256, 512), torch.nn.ReLU(), torch.nn.Linear(512, 256))
    optimizer = torch.optim.Adam(model.parameters())

    def step(batch):
        optimizer.zero_grad()
        loss = model(batch).square().mean()
        loss.backward()
        optimizer.step()
        return loss.item()

    return step


class SlowData(torch.utils.data.Dataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        time.sleep(0.05)
        return torch.ones(256)


@pytest.mark.parametrize("mode", ["trace", "stats"])
def test_a_plain_training_loop_is_healthy(mode):
    step, batch = training(), torch.randn(256, 256)
    with opscope.profile("run.opscope", mode=mode):
        for _ in range(20):
            step(batch)
    assert findings_in().keys() <= {"outlier_step"}
    assert explained("run.opscope")["split"]["compute_ns"] > 0


@pytest.mark.parametrize(("mode", "trains"), [("trace", True), ("trace", False), ("stats", True)])
def test_a_slow_data_loader_is_found_with_and_without_steps(mode, trains):
    step = training() if trains else torch.sin
    with opscope.profile("run.opscope", mode=mode):
        began_ns = time.monotonic_ns()
        for batch in torch.utils.data.DataLoader(SlowData()):
            step(batch)
        length_ns = time.monotonic_ns() - began_ns
    # With a timeline, the first of the six batches may be a part of the start-up.
    least_ns = 0.29e9 if mode == "stats" else 0.24e9
    assert least_ns < findings_in()["data_loading"]["cost_ns"] < length_ns


@pytest.mark.parametrize("mode", ["flight", "stats"])
def test_a_loop_over_single_numbers_has_many_tiny_operators(mode):
    """Uses stored recordings, because a live loop that shares its core spends most of its time waiting instead."""
    assert "aten::neg (" in findings_in(ROOT / f"tests/data/format-1-{mode}.opscope")["tiny_operators"]["evidence"]


def test_a_step_that_saves_a_checkpoint_is_an_outlier_and_the_warm_up_is_not():
    step, batch = training(), torch.randn(64, 256)
    with opscope.profile("run.opscope"):
        with opscope.scope("other"):
            time.sleep(0.7)
        step(batch)
        warm_at = time.monotonic()
        for number in range(1, 8):
            with opscope.scope("checkpoint" if number == 7 else "other"):
                if number == 7:  # Far longer than the others together, however the machine has held them up.
                    time.sleep(0.2 + 2 * (time.monotonic() - warm_at))
            step(batch)
    message = findings_in()["outlier_step"]["message"]
    assert message.startswith("Step 7 ")
    assert "checkpoint" in message


def test_garbage_collection_is_found():
    with opscope.profile("run.opscope"):
        for _ in range(3):
            torch.ones(1)
            gc.collect()
    assert "3 pauses" in findings_in()["garbage_collection"]["evidence"]


@pytest.mark.parametrize("mode", ["trace", "stats"])
def test_each_new_shape_of_a_static_function_is_a_recompilation(mode):
    def backend(graph, inputs):
        time.sleep(0.05)
        return graph

    torch.compiler.reset()
    compiled = torch.compile(lambda values: values.sin(), backend=backend, dynamic=False)
    with opscope.profile("run.opscope", mode=mode):
        for size in (2, 2, 3, 3, 4):
            compiled(torch.ones(size))
    finding = findings_in()["recompilation"]
    assert "2 times" in finding["message"]
    assert finding["cost_ns"] > 0.1e9


def test_the_evidence_names_the_module_and_the_line():
    model = torch.nn.Sequential(OrderedDict(head=torch.nn.Linear(1000, 1000)))
    with opscope.profile("run.opscope", modules=True, stacks=True, shapes=True), torch.no_grad():
        for number in range(8):
            model(torch.ones(8000 if number == 5 else 1, 1000))
            opscope.step()
    message = findings_in()["outlier_step"]["message"]
    assert all(words in message for words in ("head, test_explain_jobs.py:", "[8000, 1000]", "instead of [1"))


@in_child
def test_a_device_timed_by_events_idles_while_data_loads():
    with toy_device() as toy, opscope.profile("run.opscope"):
        for _ in torch.utils.data.DataLoader(SlowData()):
            toy.spin(toy.tensor(), 2000)
    assert "left the device idle" in findings_in()["data_loading"]["message"]
    assert explained("run.opscope")["split"]["compute_ns"] > 11e6


def test_only_recorded_steps_count():
    with opscope.profile("run.opscope", steps="1-2/4"):
        for number in range(12):
            torch.ones(100).sin()
            time.sleep(0.3 if number == 4 else 0)
            opscope.step()
    result = explained("run.opscope")
    assert result["steps"]["count"] == 6
    assert result["split"]["total_ns"] == pytest.approx(6 * result["steps"]["mean"]["total_ns"], abs=0.1e9)
    assert explained("run.opscope", "--steps", "5")["steps"]["typical"]["number"] == 5


def test_a_killed_job_is_explained_by_what_was_in_flight():
    def job():
        opscope.start("run.opscope")
        with opscope.scope("epoch"), opscope.scope("validate"):
            torch.ones(1)
            os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(fork(job)) == -signal.SIGKILL
    (finding,) = explained("run.opscope")["findings"]
    assert finding["kind"] == "in_flight"
    assert "validate" in finding["message"]
    assert "epoch > validate" in finding["evidence"]


@pytest.mark.filterwarnings("ignore:.*incomplete")
@pytest.mark.parametrize("mode", ["trace", "stats"])
def test_the_batch_that_a_job_died_in_is_not_slow_data_loading(mode):
    class Fatal(SlowData):
        def __getitem__(self, index):
            super().__getitem__(index)
            torch.ones(1)
            os.kill(os.getpid(), signal.SIGKILL)

    def job():
        opscope.start("run.opscope", mode=mode)
        next(iter(torch.utils.data.DataLoader(Fatal())))

    assert status_of(fork(job)) == -signal.SIGKILL
    assert findings_in().keys() == {"in_flight"}


def test_an_empty_recording_has_no_finding():
    with opscope.profile("run.opscope"):
        pass
    assert findings_in() == {}

import json
import time
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import cli, counts, info, steps_of
from support.jobs import on_thread
from support.traces import Chrome, exported


def numbered_steps(count, operators=1):
    for number in range(count):
        with opscope.scope(str(number)):
            for _ in range(operators):
                torch.empty(1)
        opscope.step()


def numbers(spans):
    return [int(span.name) for span in spans if span.name.isdigit()]


def optimizer():
    weight = torch.ones(1, requires_grad=True)
    weight.grad = torch.ones(1)
    return torch.optim.SGD([weight], lr=0.1)


@pytest.mark.parametrize(
    ("window", "expected"),
    [
        ("10-12", [10, 11, 12]),
        (0, [0]),
        ("8-9/10", [8, 9, 18, 19]),
        ("99-100", []),
        ("9-11, 4-6,20", [4, 5, 6, 9, 10, 11, 20]),
        ("1,3-4/10", [1, 3, 4, 11, 13, 14, 21, 23, 24]),
        ([2, "4-5"], [2, 4, 5]),
    ],
)
def test_only_the_steps_in_the_window_are_recorded(window, expected):
    with opscope.profile("run.opscope", steps=window):
        numbered_steps(25)
    assert numbers(exported("run.opscope").spans) == expected


@pytest.mark.parametrize(("skip", "wait", "warmup", "active"), [(3, 1, 1, 2), (11, 0, 1, 3)])
def test_a_schedule_of_torch_can_be_written_as_steps(skip, wait, warmup, active):
    schedule = torch.profiler.schedule(skip_first=skip, wait=wait, warmup=warmup, active=active)
    period = wait + warmup + active
    with opscope.profile("run.opscope", steps=f"{wait + warmup}-{period - 1}/{period}+{skip}"):
        numbered_steps(25)
    assert numbers(exported("run.opscope").spans) == [n for n in range(25) if "RECORD" in schedule(n).name]


def test_a_single_step_between_two_recorded_ones_is_no_step():
    with opscope.profile("run.opscope", steps="2,4-5,7"):
        numbered_steps(10)
    assert [row["step"] for row in steps_of("run.opscope")] == [2, 4, 5, 7]


@pytest.mark.parametrize("window", ["4-6+10", "1/5,2/7", "12-10", "a", "10-12/12", "-3", "1.5", "1,x"])
def test_a_window_that_makes_no_sense_is_refused(window):
    with pytest.raises(ValueError, match=r"steps cannot be.*10-12"):
        opscope.start(steps=window)


@pytest.mark.parametrize("cut_when", ["recording", "exporting"])
def test_one_optimizer_marks_the_steps_and_its_own_span_stays_whole(cut_when):
    first, second = optimizer(), optimizer()
    with opscope.profile("run.opscope", steps="3-4" if cut_when == "recording" else None):
        for number in range(8):
            with opscope.scope(str(number)):
                pass
            first.step()
            second.step()
    opscope.load("run.opscope").export("part.json", steps="3-4")
    trace = Chrome("part.json")
    assert numbers(trace.spans) == [3, 4] and len(trace.named("Optimizer.step#SGD.step")) == 4
    assert not any(span.cut for span in trace.spans)


def test_the_jobs_own_steps_take_over_from_the_optimizers():
    sgd = optimizer()
    with opscope.profile("run.opscope"):
        for number in range(5):
            with opscope.scope(str(number)):
                sgd.step(), sgd.step(), sgd.step()
            opscope.step()
    assert info("run.opscope")["steps"] == {"first": 0, "last": 5}
    for number in range(5):
        seen = counts("run.opscope", "--steps", number)
        assert seen[str(number)] == 1 and seen["Optimizer.step#SGD.step"] == 3


@pytest.fixture
def recording():
    with opscope.profile("run.opscope"), opscope.scope("epoch"):
        outlived, generator = opscope.scope("outlived").__enter__(), opscope.scope("generator").__enter__()
        outlived.__exit__()
        numbered_steps(40, operators=1500)
        generator.__exit__()
    return "run.opscope"


def test_a_part_by_time_is_the_whole_trace_cut_at_its_edges(recording):
    whole = exported(recording)
    start, end = whole.only("17").begin_ns + 100_001, whole.only("21").end_ns - 100_001
    cli("export", recording, "--from", f"{start}ns", "--to", f"{end / 1000}us", "-o", "part.json")
    expected = [
        (span.path, max(span.begin_ns, start), min(span.end_ns, end), span.begin_ns < start or span.end_ns > end)
        for span in whole.spans
        if (span.end_ns > start or span.begin_ns >= start) and span.begin_ns < end
    ]
    assert sorted((s.path, s.begin_ns, s.end_ns, s.cut) for s in Chrome("part.json").spans) == sorted(expected)


def test_a_part_by_steps_does_not_decode_the_rest(recording):
    damaged = bytearray(Path(recording).read_bytes())
    for share in (0.2, 0.9):
        # Damage a block's first zstd frame. Its last frames can be so short that the next block's header would be hit.
        block = damaged.index(b"\xb7BLK", int(len(damaged) * share))
        damaged[damaged.index(b"\x28\xb5\x2f\xfd", block) + 20] ^= 1
    Path(recording).write_bytes(damaged)
    assert info(recording)["damaged_chunks"] == 2

    assert cli("export", recording, "--steps", "20-22", "-o", "part.json").stderr == ""
    trace = Chrome("part.json")
    assert numbers(trace.spans) == [20, 21, 22] and len(trace.named("aten::empty")) == 4500
    assert sorted(span.name for span in trace.spans if span.cut) == ["epoch", "generator"]
    assert [args["number"] for _, args in trace.counter("step")] == [20, 21, 22]
    assert json.loads(Path("part.json").read_text())["opscope"]["spans"] == len(trace.spans)


def test_a_negative_time_counts_from_the_end():
    with opscope.profile("run.opscope") as profile:
        torch.zeros(1)
        time.sleep(0.1)
        torch.ones(1)
    ones_ns = exported("run.opscope").only("aten::ones").begin_ns
    back = f"{ones_ns - 10_000_000 - info('run.opscope')['duration_ns']}ns"
    assert "aten::zeros" not in counts("run.opscope", f"--from={back}")
    assert "aten::ones" in profile.summary(from_=back) and "aten::ones" not in profile.summary(to=back)


def test_a_part_that_is_not_there_is_an_error_that_says_what_is(recording):
    assert "between 0 and 40" in cli("export", recording, "--steps", "50-60", "-o", "x.json", status=1).stderr
    assert "the trace lasts" in cli("export", recording, "--from", "1h", "-o", "x.json", status=2).stderr
    assert "such as 500ms" in cli("export", recording, "--from", "5", "-o", "x.json", status=2).stderr


def test_steps_that_a_ring_has_overwritten_are_named_as_missing():
    with opscope.profile("run.opscope", mode="flight", buffer="256KiB"):
        numbered_steps(40, operators=1500)
    first = info("run.opscope")["steps"]["first"]
    assert f"left out the steps before {first}" in cli("summary", "run.opscope", "--steps", "0-39").stderr
    assert counts("run.opscope", "--steps", "0-39")["aten::empty"] == (40 - first) * 1500
    assert "older spans not kept" in cli("summary", "run.opscope", "--from", "1us").stdout


def test_a_step_whose_thread_the_ring_has_wholly_overwritten_is_missing_too():
    with opscope.profile("run.opscope", mode="flight", buffer="256KiB"):
        for _ in range(30):
            on_thread(torch.empty, 1)
            opscope.step()
    assert "has no step from 5 to 9" in cli("summary", "run.opscope", "--steps", "5-9", status=1).stderr


def test_an_optimizer_that_calls_its_base_class_marks_one_step():
    class Subclass(torch.optim.SGD):
        def step(self):
            return super().step()

    derived = Subclass(optimizer().param_groups)
    with opscope.profile("run.opscope"):
        for _ in range(10):
            derived.step()
    assert info("run.opscope")["steps"]["last"] == 10


def test_a_window_that_is_never_reached_is_explained(capfd):
    with opscope.profile("run.opscope", steps="10-12"):
        torch.ones(1)
    assert "ended in step 0, before the first step that `steps` selects; call opscope.step()" in capfd.readouterr().err

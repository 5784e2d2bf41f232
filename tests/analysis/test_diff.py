import json
import random
from pathlib import Path

import pytest

import opscope
from support.commands import cli
from support.planted import Job, explained

LAYERS_US = {"embed": 300, "attention": 2500, "mlp": 4000, "norm": 150, "head": 1200, "loss": 80}


def write_run(path, seed, *, slower=None, machine=1.0, steps=20, marked=True, noise=0.03):
    """A run with jitter, a slow first step and now and then a stall, as on a shared machine."""
    chance, events, now = random.Random(seed), [], 0.0
    for step in range(steps):
        start = now
        for name, length in LAYERS_US.items():
            length *= machine * (slower or {}).get(name, 1) * chance.lognormvariate(0, noise) * (3 if step == 0 else 1)
            length += 5000 if chance.random() < 0.02 else 0
            events.append({"cat": "cpu_op", "name": name, "ts": round(now + 1, 3), "dur": round(length, 3)})
            now += length + 2
        if marked:
            events.append(
                {
                    "cat": "user_annotation",
                    "name": f"ProfilerStep#{step}",
                    "ts": round(start, 3),
                    "dur": round(now - start - 0.5, 3),
                }
            )
    Path(path).write_text(json.dumps({"traceEvents": [{"ph": "X", "pid": 1, "tid": 1, **event} for event in events]}))
    return opscope.load(path)


def changed(before, after):
    return [row["name"] for row in before.diff(after).rows if row["significant"]]


@pytest.mark.parametrize("marked", [True, False])
def test_the_same_code_shows_nothing_though_the_machine_drifts(marked):
    for seed in range(40):
        before = write_run("a.json", seed, marked=marked)
        assert changed(before, write_run("b.json", seed + 100, marked=marked, machine=0.9 + seed / 200)) == []


@pytest.mark.parametrize("marked", [True, False])
def test_one_layer_that_is_a_fifth_slower_is_the_one_change(marked):
    for seed in range(20):
        before = write_run("a.json", seed, marked=marked)
        assert changed(before, write_run("b.json", seed + 100, marked=marked, slower={"attention": 1.2})) == [
            "attention"
        ]


def test_runs_of_different_lengths_are_compared_per_step():
    rows = write_run("a.json", 1, steps=10).diff(write_run("b.json", 2, steps=3000, slower={"head": 1.2})).rows
    assert rows[0]["name"] == "head"
    assert (rows[0]["before_ns"], rows[0]["after_ns"]) == pytest.approx((1_200_000, 1_440_000), rel=0.03)


def test_a_run_that_is_twice_as_slow_everywhere_is_no_drift():
    assert set(changed(write_run("a.json", 1), write_run("b.json", 2, machine=2))) >= {"attention", "mlp", "head"}


def test_fail_above_is_a_gate_on_the_whole_step():
    write_run("a.json", 1)
    write_run("b.json", 2, slower={"mlp": 1.2})  # 4,000 of 8,230 us, so 10% in all.
    done = cli("diff", "a.json", "b.json", "--fail-above", "5%", status=3)
    assert done.stdout.splitlines()[1].split()[-2:] == ["slower", "mlp"]
    assert "b.json is more than 5% slower" in done.stderr
    cli("diff", "a.json", "b.json", "--fail-above", "15%")
    cli("diff", "b.json", "a.json", "--fail-above", "5%")
    assert "as in 5%" in cli("diff", "a.json", "b.json", "--fail-above", "0.05", status=2).stderr


def test_a_gate_does_not_pass_a_run_that_recorded_nothing():
    write_run("a.json", 1)
    with opscope.profile("empty.opscope", paused=True):
        pass
    assert (
        "empty.opscope: has no recorded time"
        in cli("diff", "a.json", "empty.opscope", "--fail-above", "5%", status=1).stderr
    )


def test_a_recording_is_compared_over_its_whole_steps_alone():
    for path, names in (("a.opscope", ["kept"]), ("b.opscope", ["kept", "added"])):
        with opscope.profile(path, system=False):
            with opscope.scope("set-up"):
                pass
            opscope.step()
            for _ in range(6):
                for name in names:
                    with opscope.scope(name):
                        pass
                opscope.step()
            with opscope.scope("shutdown"):
                pass
    result = json.loads(cli("diff", "a.opscope", "b.opscope", "--json").stdout)
    assert (result["steps_before"], result["steps_after"]) == (6, 6)
    assert {row["name"]: row["before_ns"] > 0 for row in result["rows"]} == {"kept": True, "added": False}


def write_kernels(path, lengths_us, *, steps, step_name="ProfilerStep"):
    job = Job()
    for number in range(max(steps, 1)):
        with job.span(f"{step_name}#{number}" if steps else "all"):
            for name, lengths in lengths_us.items():
                for length in lengths:
                    job.launch(name, length)
            job.drain()
    return job.save(path)


@pytest.mark.parametrize("steps", [0, 2, 3])
def test_a_slower_kernel_fails_the_gate_in_a_trace_of_few_steps_and_calls_of_many_sizes(steps):
    sizes = [100, 900, 40, 3000, 250, 1200]
    write_kernels("a.json", {"gemm": sizes, "relu": [50]}, steps=steps)
    write_kernels("b.json", {"gemm": [size * 1.25 for size in sizes], "relu": [50]}, steps=steps)
    result = json.loads(cli("diff", "a.json", "b.json", "--by=kernel", "--fail-above=5%", "--json", status=3).stdout)
    assert result["steps_before"] == steps
    assert [(row["name"], row["before_ns"]) for row in result["rows"] if row["significant"]] == [("gemm", 5_490_000)]


def test_paddles_step_spans_are_steps_and_not_rows():
    path = write_kernels("a.json", {"gemm": [100]}, steps=3, step_name="ProfileStep")
    result = json.loads(cli("diff", path, path, "--json").stdout)
    assert result["steps_before"] == 3
    assert not [row for row in result["rows"] if "Step" in row["name"]]
    assert explained(path)["steps"]["slowest"]["total_ns"] == 110_000
    assert explained(path)["steps"]["count"] == 2


def test_one_slow_rank_is_not_hidden_by_the_others():
    for run, slower in (("a", 1), ("b", 2)):
        Path(run).mkdir()
        write_run(f"{run}/0.json", 1)
        write_run(f"{run}/1.json", 2, slower={"mlp": slower})
    first = opscope.load("a").diff(opscope.load("b")).rows[0]
    assert (first["name"], first["significant"]) == ("mlp", True)
    assert first["after_ns"] == pytest.approx(6_000_000, rel=0.04)


@pytest.mark.parametrize("marked", [True, False])
def test_a_stray_garbage_collection_is_no_change_but_one_in_every_step_is(marked):
    def run(path, collecting):
        job = Job()
        for step in job.steps(10) if marked else range(10, 20):
            job.run("aten::mm", 1000)
            if step in collecting:
                job.run("garbage collection", 2000, "gc")
        return opscope.load(job.save(path))

    assert changed(run("a.json", []), run("b.json", [12, 17])) == []
    assert changed(run("a.json", []), run("b.json", range(20))) == ["garbage collection"]

import json
import random
from pathlib import Path

import pytest

import opscope
from support.commands import cli, compared
from support.planted import Job, explained

LAYERS_US = {"embed": 300, "attention": 2500, "mlp": 4000, "norm": 150, "head": 1200, "loss": 80}


def write_run(path, seed, *, slower=None, machine=1.0, steps=20, marked=True, noise=0.03, stalls=0.02):
    """A run with jitter, a slow first step and now and then a stall, as on a shared machine."""
    chance, events, now = random.Random(seed), [], 0.0
    for step in range(steps):
        start = now
        for name, length in LAYERS_US.items():
            length *= machine * (slower or {}).get(name, 1) * chance.lognormvariate(0, noise) * (3 if step == 0 else 1)
            length += 5000 if chance.random() < stalls else 0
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
    before = write_run("a.json", 1, steps=10, stalls=0)
    rows = before.diff(write_run("b.json", 2, steps=3000, slower={"head": 1.2}, stalls=0)).rows
    assert rows[0]["name"] == "head"
    assert (rows[0]["before_ns"], rows[0]["after_ns"]) == pytest.approx((1_200_000, 1_440_000), rel=0.03)


def test_a_run_that_is_twice_as_slow_everywhere_is_no_drift():
    assert set(changed(write_run("a.json", 1), write_run("b.json", 2, machine=2))) >= {"attention", "mlp", "head"}


def test_fail_above_is_a_gate_on_the_whole_step():
    write_run("a.json", 1)
    write_run("b.json", 2, slower={"mlp": 1.2})  # 4,000 of 8,230 us, so 10% in all.
    done = cli("diff", "a.json", "b.json", "--fail-above", "5%", status=3)
    assert done.stdout.splitlines()[2].split()[-2:] == ["slower", "mlp"]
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
    presence = {row["name"]: row["presence"] for row in result["rows"]}
    assert presence == {"kept": "both", "added": "new", "(outside operators)": "both"}


def write_kernels(path, lengths_us, *, steps, step_name="ProfilerStep"):
    job = Job()
    for number in range(1, max(steps, 1) + 1):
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
    assert explained(path)["steps"]["count"] == 3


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


def write_loop(path, step_us, *, steps=6, python_us=1000, extra=lambda step: 0):
    job = Job()
    for step in job.steps(steps):
        job.run("aten::mm", step_us)
        if extra(step):
            job.run("aten::bmm", extra(step))
        job.wait(python_us)
    return job.save(path)


def test_time_outside_operators_is_a_row_and_fails_the_gate():
    before, after = write_loop("a.json", 10_000), write_loop("b.json", 10_000, python_us=40_000)
    result = compared(before, after, "--fail-above", "5%", status=3)
    assert (result["verdict"], result["step_time"]) == ("slower", {"before_ns": 11_000_000, "after_ns": 50_000_000})
    changes = {row["name"]: row["after_ns"] - row["before_ns"] for row in result["rows"]}
    assert changes == {"(outside operators)": 39_000_000, "aten::mm": 0}
    assert compared(after, before, "--fail-above", "5%")["verdict"] == "faster"


@pytest.mark.parametrize("period", [2, 8, 10])
def test_no_period_makes_a_longer_run_look_different(period):
    def validate(step):
        return 30_000 * (step % period == 0)

    before = write_loop("a.json", 2000, steps=1000, extra=validate)
    result = compared(before, write_loop("b.json", 2000, steps=1280, extra=validate))
    mean_ns = pytest.approx(3_000_000 + 30_000_000 / period, abs=1)
    assert (result["verdict"], result["step_time"]) == ("same", {"before_ns": mean_ns, "after_ns": mean_ns})


def test_work_that_only_some_steps_gain_fails_the_gate_and_its_row_is_new():
    before = write_loop("a.json", 2000, steps=200)
    after = write_loop("b.json", 2000, steps=200, extra=lambda step: 30_000 * (step % 10 == 0))
    first = compared(before, after, "--fail-above", "5%", status=3)["rows"][0]
    assert (first["name"], first["presence"], first["after_ns"]) == ("aten::bmm", "new", 3_000_000)
    assert compared(after, before)["rows"][0]["presence"] == "gone"
    assert "noise" not in cli("diff", after, before).stdout.splitlines()[2]


def test_many_more_copies_of_changing_sizes_are_slower():
    chance = random.Random(1)
    for path, numbers in (("a.json", [3] * 6), ("b.json", [630, 770, 940, 600, 770, 950])):
        job = Job()
        for step in job.steps(6):
            number = numbers[step - 10]
            for length in [8, 430, 12] if number == 3 else chance.sample([740] * 14 + [4] * (number - 14), number):
                job.launch("Memcpy DtoD (Device -> Device)", length, "gpu_memcpy")
            job.drain()
        job.save(path)
    result = compared("a.json", "b.json", "--by", "kernel", "--fail-above", "5%", status=3)
    assert (result["total"]["before_ns"], result["total"]["after_ns"]) == (450_000, pytest.approx(13.5e6, rel=0.02))


def test_a_large_change_that_one_run_cannot_tell_from_noise_is_unsure():
    write_run("a.json", 1, noise=0.2)
    write_run("b.json", 2, noise=0.2, machine=1.25)
    done = cli("diff", "a.json", "b.json", "--fail-above", "5%", "--fail-unsure", status=4)
    assert "Verdict: unsure" in done.stdout and "--before RUN... --after RUN..." in done.stdout
    assert compared("a.json", "b.json", "--fail-above", "5%")["verdict"] == "unsure"


def test_a_step_that_is_half_as_long_again_is_never_the_same():
    for seed in range(30):
        before = write_run("a.json", seed, noise=seed / 100, steps=4 + seed)
        after = write_run("b.json", seed, noise=seed / 100, steps=4 + seed, machine=1.5)
        assert before.diff(after).verdict in ("slower", "unsure")


def test_several_runs_a_side_show_the_noise_between_runs():
    def side(name, machines):
        for seed, machine in enumerate(machines):
            write_run(f"{name}{seed}.json", seed, machine=machine)
        return [f"{name}{seed}.json" for seed in range(len(machines))]

    steady, slower = side("a", [1, 1.01, 0.99, 1.02, 1]), side("b", [1.1, 1.11, 1.09, 1.1, 1.6])
    result = compared("--before", *steady, "--after", *slower, "--fail-above", "5%", status=3)
    assert (result["runs_before"], result["runs_after"], result["steps_after"]) == (5, 5, 5 * 19)
    assert opscope.diff(steady, side("c", [1.01, 1, 1.7, 0.99, 1])).verdict == "same"
    assert opscope.diff(side("d", [0.7, 1.3, 1, 0.8, 1.2]), side("e", [1.6, 0.9, 1.25, 1.5, 1])).verdict == "unsure"
    in_turns = side("f", [2, 2.02, 1, 1.01, 1]), side("g", [2.2, 2.2, 1.1, 1.1, 1.11])
    assert opscope.diff(*in_turns).verdict == "slower"
    assert "--before and --after" in cli("diff", "--before", *steady, status=2).stderr


def test_top_folds_the_other_rows_so_that_the_table_still_adds_up():
    write_run("a.json", 1)
    write_run("b.json", 2, slower={"mlp": 1.5})
    result = compared("a.json", "b.json", "--top", "2")
    assert (len(result["rows"]), result["rows_left_out"]) == (2, len(LAYERS_US) + 1 - 2)
    assert "(5 other rows)" in cli("diff", "a.json", "b.json", "--top", "2").stdout


def test_more_calls_are_a_real_change_however_noisy_the_machine_is():
    for path, repeats in (("a.json", 3), ("b.json", 4)):
        chance, job = random.Random(repeats), Job()
        for _ in job.steps(10):
            speed = chance.uniform(0.8, 1.2)
            for name in [*LAYERS_US] * repeats:
                job.run(name, round(LAYERS_US[name] * speed))
        job.save(path)
    assert compared("a.json", "b.json", "--fail-above", "5%", status=3)["verdict"] == "slower"


def test_runs_whose_steps_differ_in_kind_are_compared_without_their_start_up():
    eager, compiled = Job(), Job()
    compiled.run("torch.compile: compile forward (0/0)", 5_000_000, "user_annotation")
    for _ in range(60):
        with compiled.span("forward"):
            compiled.run("cpp_fused_0", 3990)
            compiled.wait(10)
        for name in ["aten::mm", "aten::relu"] * 4:
            eager.run(name, 500)
    result = compared(eager.save("a.json"), compiled.save("b.json"), "--fail-above", "5%")
    assert (result["per_step"], result["verdict"], result["step_time"]["after_ns"]) == (False, "same", 240_000_000)

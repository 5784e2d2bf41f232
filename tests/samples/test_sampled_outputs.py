"""Python's functions in the exports and in diff, and those of an imported trace in every answer."""

import contextlib
import json
import time
from pathlib import Path

import pytest
import torch

import opscope
from support import perfetto
from support.commands import ROOT, cli, counts, rows
from support.planted import LOADER, Job, explained
from support.traces import exported

STORED = ROOT / "tests/data/format-1-samples.opscope"  # It slept for 0.3 s in rest(), and counted for 0.2 s in work().


@pytest.mark.parametrize("output", ["run.json", "run.pftrace"])
def test_perfetto_shows_the_functions_on_a_track_of_their_own(output):
    cli("export", STORED, "-o", output)
    sleeps = "select p.name, p.dur from slice s join slice p on s.parent_id = p.id where s.name = '[sleeping]'"
    names = "select name from track union select name from thread"
    found, tracks, errors = perfetto.query(output, sleeps, names, perfetto.ERRORS)
    assert (found, errors) == ([["rest (<stdin>:2)", pytest.approx(0.3e9, abs=0.02e9)]], [])
    assert any(name and name.startswith("Python samples (estimated): MainThread") for (name,) in tracks)


def test_readers_of_a_chrome_export_do_not_take_samples_for_measured_spans():
    assert {span.name for span in exported(STORED).spans} == counts(STORED).keys()
    assert counts("exported.json") == counts(STORED)


def test_folded_stacks_keep_the_samples_under_a_root_of_their_own():
    lines = cli("export", STORED, "--format", "folded", "-o", "-").stdout.splitlines()
    (line,) = [line for line in lines if "rest (" in line]
    assert line.startswith("[Python samples, estimated];<module> (<stdin>:")
    assert int(line.split()[-1]) == pytest.approx(0.3e9, abs=0.02e9)


def test_a_window_has_only_its_own_samples():
    found = rows(STORED, "--by", "function", "--from", "50ms", "--to", "150ms")
    assert "work" not in found and found["rest"]["total_ns"] == 100_000_000


@contextlib.contextmanager
def call(job, function, line=1):
    place = len(job.events)
    with job.span(f"{function[0]}({line}): {function[1]}", "python_function"):
        yield
    job.events.insert(place, job.events.pop())  # Of two calls with the same times, the outer one is listed first.


def planted(metrics_us, path="trace.json"):
    job = Job()
    with call(job, ("train.py", "main")):
        for _ in job.steps(20):
            with call(job, ("train.py", "forward"), 10):
                job.run("aten::mm", 6000)
                job.wait(50)
            with call(job, ("train.py", "metrics"), 20), call(job, ("json/__init__.py", "dumps"), 183):
                job.wait(metrics_us)
    return job.save(path)


def test_an_imported_traces_calls_give_exact_times():
    found = rows(planted(4000), "--by", "function")
    assert (found["forward"]["in_operators_ns"], found["forward"]["outside_operators_ns"]) == (120_000_000, 1_000_000)
    assert (found["metrics"]["self_ns"], found["metrics"]["total_ns"]) == (0, 80_000_000)
    assert not found["metrics"]["estimated"]
    (finding,) = explained("trace.json")["findings"]
    assert (finding["function"], finding["file"], finding["line"]) == ("metrics", "train.py", 20)
    assert finding["cost_ns"] == 80_000_000 and "dumps" in finding["message"] and not finding["estimated"]
    assert "nothing stands out" in cli("explain", planted(300)).stdout


def test_diff_names_the_function_that_changed():
    before, after = planted(1000, "before.json"), planted(5000, "after.json")
    Path(before).write_text(Path(before).read_text().replace("train.py", "old_train.py"))
    (changed,) = [
        row for row in json.loads(cli("diff", before, after, "--json").stdout)["functions"] if row["significant"]
    ]
    assert (changed["name"], changed["before_ns"], changed["after_ns"]) == ("metrics (train.py)", 1_000_000, 5_000_000)
    assert "metrics (train.py)" in cli("diff", before, after).stdout
    cli("diff", before, after, "--by", "function", "--fail-above", "5%", status=3)


def test_an_idle_device_is_blamed_on_the_function_that_the_host_was_in():
    job = Job()
    with call(job, ("train.py", "main")):
        for _ in job.steps(10):
            job.launch("gemm", 5000)
            with call(job, ("train.py", "hidden_by_the_kernel"), 5):
                job.wait(4900)
            with call(job, ("train.py", "augment"), 9):
                job.wait(3000)
    finding = explained(job.save())["findings"][0]
    assert (finding["kind"], finding["function"], finding["line"]) == ("host_bound", "augment", 9)


def test_a_library_transform_is_named_beneath_the_dataset():
    job = Job()
    fetch, transforms = "torch/utils/data/_utils/fetch.py", "torchvision/transforms/transforms.py"
    with call(job, ("train.py", "main")):
        for _ in job.steps(10):
            job.run("aten::mm", 3000)
            with job.span(LOADER), call(job, (fetch, "fetch")), call(job, ("data.py", "__getitem__")):  # noqa: SIM117
                with call(job, (transforms, "__call__")), call(job, ("torchvision/color.py", "adjust_hue")):
                    job.wait(9000)
    message = explained(job.save())["findings"][0]["message"]
    assert "__getitem__ (data.py:1)" in message and "adjust_hue" in message


def test_torch_profilers_own_trace_names_the_function_and_its_wait():
    def waits():
        time.sleep(0.3)

    with torch.profiler.profile(with_stack=True) as profile:
        for _ in range(3):
            torch.ones(1)
            waits()
    profile.export_chrome_trace("trace.json")
    (finding,) = [one for one in opscope.load("trace.json").explain().findings if one["kind"] == "slow_function"]
    assert (finding["function"], finding["state"]) == ("waits", "sleeping")
    assert Path(finding["file"]).name == Path(__file__).name

"""A profile beside opscope's own recording, its files, and what goes to the real profiler."""

import functools
import gc
import gzip
import inspect
import json
import os
import tempfile
import threading
import warnings
from pathlib import Path

import pytest
import torch
import zstandard
from torch._C._profiler import _ExperimentalConfig
from torch.profiler import profile as imported_early

import opscope
from cupti.stand_in import StandIn
from opscope import torch_profiler
from support import perfetto
from support.commands import OPSCOPE, cli, counts, info, python, python_command, rows, run
from support.jobs import fork, status_of
from support.toy import events_part, in_child, toy_device  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "error::RuntimeWarning")


@pytest.fixture(autouse=True)
def temporary(tmp_path, monkeypatch):
    (folder := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def count(profile, key="aten::empty"):
    return sum(row.count for row in profile.key_averages() if row.key == key)


def empties(number):
    for _ in range(number):
        torch.empty(3, 5)


def is_opscopes(profile):
    profile.export_chrome_trace("whose.json")
    return "opscope" in json.loads(Path("whose.json").read_text())


def test_it_has_torchs_names_and_signature():
    assert set(torch.profiler.__all__) == set(torch_profiler.__all__)
    assert all(getattr(torch_profiler, name) for name in torch.profiler.__all__)
    assert inspect.signature(torch_profiler.profile.__init__) == inspect.signature(torch.profiler.profile.__init__)


@pytest.mark.usefixtures("hook")
def test_a_window_gets_its_options_and_the_recording_around_it_stays_whole():
    with opscope.profile("run.opscope"), opscope.scope("epoch"):
        empties(30_000)
        with torch_profiler.profile(record_shapes=True, profile_memory=True, with_stack=True) as profile:
            kept = torch.zeros(10, 10)
            empties(20_000)
        empties(7)
    os.rename("run.opscope", "moved.opscope")
    by_shape = {(row.key, str(row.input_shapes)): row for row in profile.key_averages(True)}
    assert by_shape["aten::zero_", "[[10, 10]]"].count == 1
    assert next(row for row in by_shape.values() if row.key == "aten::zeros").cpu_memory_usage == kept.nbytes
    assert count(profile) == 20_001 and count(profile, "epoch") == 0
    whole = rows("moved.opscope")
    assert (whole["aten::empty"]["count"], whole["epoch"]["cut"]) == (50_008, 0)
    facts = info("moved.opscope")
    assert facts["complete"] and facts["dropped"] == facts["damaged_chunks"] == 0
    assert "(memory, shapes, stacks) only for" in cli("summary", "moved.opscope").stderr


def test_windows_open_and_close_while_other_threads_run():
    stop = threading.Event()

    def work():
        while not stop.is_set():
            torch.ones(8, 8).mm(torch.ones(8, 8))

    with opscope.profile("run.opscope"):
        (thread := threading.Thread(target=work)).start()
        for _ in range(10):
            with torch_profiler.profile(record_shapes=True, profile_memory=True, with_stack=True) as profile:
                empties(50)
            assert count(profile) == 50
        stop.set(), thread.join()
    facts = info("run.opscope")
    assert facts["complete"] and facts["dropped"] == facts["damaged_chunks"] == 0


def test_a_paused_recording_runs_only_for_the_window():
    with opscope.profile("run.opscope", paused=True):
        empties(1)
        with torch_profiler.profile():
            empties(2)
        assert not opscope.is_enabled()
        empties(4)
    assert counts("run.opscope") == {"aten::empty": 2}


def test_profiles_nest():
    with torch_profiler.profile() as outer:
        empties(1)
        with torch_profiler.profile() as inner:
            empties(2)
        empties(4)
    assert (count(outer), count(inner)) == (7, 2)


def test_a_window_says_what_it_lacks():
    with opscope.profile("run.opscope", mode="flight", buffer="200KB"):
        with torch_profiler.profile() as long:
            empties(40_000)
        with torch_profiler.profile() as short:
            empties(10)
        with torch_profiler.profile() as interrupted:
            empties(3)
            opscope.stop()
            empties(1)
    assert count(short) == 10
    with pytest.warns(RuntimeWarning, match="lacks its start.*buffer"):
        assert count(long) < 40_000
    with pytest.warns(RuntimeWarning, match="lacks its end"):
        assert count(interrupted) == 3


def test_nothing_is_left_behind_by_workers_or_by_a_dropped_profile(temporary):
    loader = torch.utils.data.DataLoader(torch.ones(4, 2), num_workers=1, persistent_workers=True, collate_fn=len)
    with torch_profiler.profile() as profile:
        assert len(list(loader)) == 4
        assert len(list(temporary.rglob("*.opscope"))) == 1
        with pytest.raises(opscope.Error, match="start opscope before"):
            opscope.start()
    assert len(list(loader)) == 4 and "enumerate(DataLoader)" in profile.key_averages().table()
    torch_profiler.profile().start()
    gc.collect()
    assert not opscope.is_enabled() and not list(temporary.glob("opscope*"))
    torch.autograd.profiler._run_on_profiler_stop()


def test_stop_leaves_a_profile_alone_if_nothing_else_is_recorded():
    with torch_profiler.profile() as profile:
        empties(2)
        assert opscope.stop() is None
        empties(3)
    assert count(profile) == 5


def test_a_forked_child_has_profiles_of_its_own():
    def job():
        with torch_profiler.profile() as own:
            empties(2)
        assert count(own) == 2

    with torch_profiler.profile() as profile:
        assert status_of(fork(job)) == 0
        empties(1)
    assert count(profile) == 1


@pytest.mark.parametrize("ending", ["", ".gz", ".zst"])
def test_a_file_is_whole_at_once_and_metadata_stays_text(ending):
    if ending == ".zst" and torch.__version__ < "2.16":
        pytest.skip("needs torch 2.16")
    text = 'a "quote", a \\ and a\nnew line \u00e9'
    with torch_profiler.profile(with_stack=True) as profile:
        profile.add_metadata(text, text)
        profile.add_metadata_json("list", "[1, 2]")
        profile.add_metadata_json("broken", "{")
        with torch_profiler.record_function(text):
            empties(100)
    with pytest.warns(UserWarning, match="not valid JSON"):
        profile.export_chrome_trace(path := Path("trace.json" + ending))
    with {"": open, ".gz": gzip.open, ".zst": zstandard.open}[ending](path, "rb") as file:
        trace = json.load(file)
    assert (trace[text], trace["list"], trace["broken"], trace["with_stack"]) == (text, [1, 2], "{", 1)
    assert counts(path) == {text: 1, "aten::empty": 100}
    if not ending:
        assert perfetto.query(path, "select count(*) n from slice where name = 'aten::empty'") == [[[100]]]


def test_the_option_reaches_a_class_that_was_imported_earlier_and_ends_with_the_recording():
    class Derived(imported_early):
        pass

    def recorded(kind):
        with kind() as profile:
            empties(2)
        assert count(profile) == 2
        return profile

    with opscope.profile("run.opscope", replace_torch_profiler=True):
        assert all(is_opscopes(recorded(kind)) for kind in (imported_early, torch.profiler.profiler.profile, Derived))
    assert not is_opscopes(recorded(imported_early))
    assert counts("run.opscope")["aten::empty"] == 6


JOB = """
    import multiprocessing, torch
    from torch.profiler import profile, tensorboard_trace_handler

    profiler = profile(record_shapes=True, with_stack=True, on_trace_ready=tensorboard_trace_handler("out", "w", True))
    for size in (1, 2):  # vLLM enters one object for each request to profile.
        profiler.start()
        for _ in range(size):
            torch.ones(size).exp()
        profiler.stop()
"""


@pytest.mark.parametrize("recording", [True, False])
def test_the_flag_and_the_variable_serve_an_unchanged_job(recording):
    if recording:
        run(OPSCOPE, "run", "-o", "run.opscope", "--replace-torch-profiler", "--", *python_command(JOB))
        assert counts("run.opscope")["aten::exp"] == 3
    else:
        assert python(JOB, env={"OPSCOPE_REPLACE_TORCH_PROFILER": 1}).stderr == ""
    files = sorted(Path("out").iterdir())
    assert [counts(path)["aten::exp"] for path in files] == [1, 2]
    assert all("opscope" in json.loads(gzip.decompress(path.read_bytes())) for path in files)


class Layerwise(torch_profiler.profile):
    def __exit__(self, *exception):
        super().__exit__(*exception)
        self.tree = self.profiler.kineto_results.experimental_event_tree()


def reader(profile):
    assert profile.profiler.kineto_results.events()


def observer():
    return torch.profiler.ExecutionTraceObserver().register_callback("execution.json")


@pytest.mark.parametrize(
    ("outer", "make", "reason"),
    [
        (None, Layerwise, "kineto_results"),
        (None, lambda: torch_profiler.profile(on_trace_ready=functools.partial(lambda p: reader(p))), "kineto_results"),
        (None, lambda: torch_profiler.profile(execution_trace_observer=observer()), "execution trace"),
        (
            None,
            lambda: torch_profiler.profile(experimental_config=_ExperimentalConfig(capture_overload_names=True)),
            "capture_overload_names",
        ),
        ({"mode": "stats"}, torch_profiler.profile, "stats mode"),
        ({"level": "top"}, torch_profiler.profile, "leaves out operators"),
    ],
)
def test_what_opscope_cannot_serve_goes_to_the_real_profiler_with_a_warning(outer, make, reason):
    if outer:
        opscope.start("run.opscope", **outer)
    with pytest.warns(RuntimeWarning, match=f"real torch.profiler.*{reason}"), make() as profile:
        profile.add_metadata("mine", "kept")
        torch.ones(1)
    assert count(profile) == 1 and not is_opscopes(profile)
    assert json.loads(Path("whose.json").read_text())["mine"] == "kept"


def test_what_cannot_be_known_in_advance_raises_a_clear_error():
    with torch_profiler.profile(record_shapes=True, profile_memory=True, with_stack=True) as profile:
        empties(1)
        with pytest.raises(opscope.Error, match="stop it first"):
            profile.export_chrome_trace("early.json")
    with pytest.raises(RuntimeError, match="cannot write"):
        profile.export_chrome_trace("no/folder.json")
    with pytest.raises(opscope.Error, match=r"no kineto_results; use torch\.profiler"):
        profile.profiler.kineto_results.events()
    with pytest.raises(opscope.Error, match="no kineto_results"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        profile.export_memory_timeline("memory.json")


@pytest.mark.usefixtures("events_part")
@pytest.mark.parametrize("in_recording", [False, True])
@in_child
def test_device_time_belongs_to_the_operator_that_launched_it(in_recording):
    with toy_device() as toy:
        tensor = toy.tensor(0)
        torch.toy.synchronize = lambda: torch._C._accelerator_synchronizeDevice(0)
        if in_recording:
            opscope.start("run.opscope")
        activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.PrivateUse1]
        with torch_profiler.profile(activities=activities) as profile, torch_profiler.record_function("all"):
            for _ in range(3):
                torch.ops.toy.spin(tensor, 2000)
        opscope.stop()
    on_host = {row.key: row for row in profile.key_averages() if row.device_type == torch_profiler.DeviceType.CPU}
    assert on_host["toy::spin"].self_device_time_total == on_host["all"].device_time_total >= 6000
    assert on_host["all"].self_device_time_total == 0


@pytest.mark.parametrize("in_recording", [False, True])
def test_kernels_get_rows_of_their_own(monkeypatch, in_recording):
    gpu = StandIn(monkeypatch)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda: None)
    monkeypatch.setattr(torch.autograd.profiler, "_supported_activities", lambda: activities)
    activities = [torch.profiler.ProfilerActivity.CPU, torch.profiler.ProfilerActivity.CUDA]
    if in_recording:
        opscope.start("run.opscope")
        gpu.launch(b"earlier")
    with torch_profiler.profile(activities=activities) as profile, torch_profiler.record_function("all"):
        gpu.launch(b"gemm"), gpu.launch(b"gemm")
    for averages in (profile.key_averages(), profile.events().key_averages()):
        by_key = {row.key: row for row in averages}
        assert set(by_key) == {"all", "cudaLaunchKernel", "gemm"}
        assert (by_key["gemm"].count, by_key["gemm"].device_type) == (2, torch_profiler.DeviceType.CUDA)
        assert by_key["all"].self_device_time_total == pytest.approx(by_key["gemm"].self_device_time_total)
        assert by_key["gemm"].self_device_time_total > 0 == by_key["cudaLaunchKernel"].device_time_total
        assert "Self CUDA time total" in averages.table(sort_by="self_cuda_time_total")

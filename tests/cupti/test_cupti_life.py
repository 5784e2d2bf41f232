"""Starting, switching, stopping and declining, on the stand-in and on the real library."""

import os
import signal
from pathlib import Path

import pytest
import torch

import opscope
from cupti.stand_in import NVIDIA, TOOLKIT, StandIn, kernels, profile
from support.commands import cli, counts, info, python_command, run
from support.jobs import fork, running, status_of, threads_named, wait_for
from support.traces import exported

without_gpu = pytest.mark.skipif(Path("/dev/nvidiactl").exists(), reason="this machine has an NVIDIA driver")


@pytest.fixture
def gpu(monkeypatch):
    return StandIn(monkeypatch)


def reason_for_declining():
    with profile():
        torch.ones(2)
    metadata = info("run.opscope")["metadata"]
    assert metadata["device"] != "cupti"
    assert counts("run.opscope")["aten::ones"] == 1
    return metadata["device_reason"]


def is_left_alone(gpu):
    knobs = ("switches_on", "subscribed", "thread_id_type", "queue_times", "held_bytes", "contexts_retained")
    harms = ("contexts_created", "unsafe_finalisations", "broken_captures", "risky_calls")
    return not any(gpu[knob] for knob in knobs + harms) and (gpu["all_sync_records"], gpu["pool_limit"]) == (1, 250)


@pytest.fixture
def teardown(gpu, monkeypatch):
    monkeypatch.setenv("TEARDOWN_CUPTI", "1")


def test_auto_takes_cupti_and_the_recording_says_so(gpu):
    with opscope.profile("run.opscope"):
        gpu.launch(b"kernel")
    metadata = info("run.opscope")["metadata"]
    assert (metadata["device"], metadata["cupti_library"]) == ("cupti", str(gpu.path))
    assert kernels() == {"kernel": 1}


@pytest.mark.parametrize("finalises", [False, True])
def test_while_disabled_cupti_is_off_and_it_starts_again(gpu, monkeypatch, finalises):
    gpu.set(version=26)
    if finalises:
        monkeypatch.setenv("TEARDOWN_CUPTI", "1")
    for _ in range(2):
        with profile(paused=True, device_queue_times=True):
            for round in range(3):
                assert is_left_alone(gpu)
                gpu.launch(b"unseen")
                opscope.enable()
                assert threads_named("opscope-cupti")
                gpu.launch(b"round %d" % round)
                opscope.disable()
        assert kernels() == {"round 0": 1, "round 1": 1, "round 2": 1}
    assert is_left_alone(gpu)
    assert gpu["finalised"] == gpu["synchronisations"] == 6 * finalises
    wait_for(lambda: not threads_named("opscope-cupti"))


@pytest.mark.parametrize(("version", "variable"), [(22, "1"), (26, "0"), (130202, "")])
def test_cupti_is_not_finalised_unasked_or_where_that_is_unsafe(gpu, monkeypatch, version, variable):
    gpu.set(version=version)
    monkeypatch.setenv("TEARDOWN_CUPTI", variable)
    with profile():
        gpu.launch(b"kernel")
    assert (kernels(), gpu["finalised"], is_left_alone(gpu)) == ({"kernel": 1}, 0, True)


def test_a_job_that_never_uses_cuda_is_not_disturbed_and_one_that_starts_late_is_seen(gpu, capfd):
    gpu.set(initialised=0)
    with profile():
        flushes = gpu["flushes"]
        opscope.snapshot("now.opscope")
        assert gpu["flushes"] == flushes
    assert (gpu["synchronisations"], is_left_alone(gpu)) == (0, True)
    with profile():
        gpu.launch(b"first")
    assert kernels() == {"first": 1}
    assert "opscope:" not in capfd.readouterr().err


@pytest.mark.parametrize("begins_inside", [False, True])
def test_a_stop_during_a_graph_capture_does_not_break_it(gpu, teardown, begins_inside):
    gpu.launch(b"earlier")
    if begins_inside:
        gpu.capture(1)
    with profile():
        if not begins_inside:
            gpu.launch(b"kernel")
            gpu.capture(1)
        gpu.launch(b"captured")
    assert is_left_alone(gpu)
    assert kernels() == ({} if begins_inside else {"kernel": 1})


@pytest.mark.parametrize("captures_again", [False, True])
def test_a_capture_that_began_before_the_start_hides_no_later_one_and_ends_as_any_other(gpu, teardown, captures_again):
    gpu.capture(1)
    with profile():
        gpu.capture(0)
        gpu.launch(b"kernel")
        if captures_again:
            gpu.capture(1)
    assert (is_left_alone(gpu), gpu["finalised"]) == (True, 0 if captures_again else 1)


def test_the_stop_of_a_run_that_was_never_enabled_spares_a_capture_that_it_cannot_see(gpu, teardown):
    with profile(paused=True):
        gpu.capture(1)
    assert (is_left_alone(gpu), gpu["finalised"], gpu["call_records"]) == (True, 0, 0)


def test_a_stop_synchronises_the_gpu_only_for_the_sake_of_a_graphs_late_records(gpu):
    for work, synchronisations in [(lambda: gpu.launch(b"kernel"), 0), (lambda: gpu.launch_graph(1, 1), 1)]:
        with profile():
            work()
        assert gpu["synchronisations"] == synchronisations
    with profile():
        gpu.launch_graph(1, 1)
        gpu.capture(1)
    assert (gpu["synchronisations"], is_left_alone(gpu)) == (1, True)


def test_each_enable_gets_correlation_ids_of_its_own(gpu):
    with profile(paused=True):
        for _ in range(3):
            opscope.enable()
            gpu.launch(b"kernel")
            gpu.record_event(5)
            gpu.make_stream_wait(5)
            opscope.disable()
    trace = exported("run.opscope")

    def ids(name, key="correlation"):
        return sorted(span.args[key] for span in trace.named(name))

    assert ids("kernel") == ids("cudaLaunchKernel")
    assert ids("Stream Wait Event", "wait_on_cuda_event_record_corr_id") == ids("cudaEventRecord")
    assert len({*ids("cudaLaunchKernel"), *ids("cudaEventRecord"), *ids("cudaStreamWaitEvent")}) == 9


@pytest.mark.parametrize("honoured", [0, 1])
def test_queue_times_that_cupti_withholds_are_owned_up_to(gpu, honoured):
    script = f"""
        import ctypes, opscope
        gpu = ctypes.CDLL("{gpu.path}")
        with opscope.profile("run.opscope", device_queue_times=True):
            gpu.stand_in_set(b"queue_times", ctypes.c_int64({honoured}))
            gpu.job_launch(b"kernel")
    """
    assert ("some kernels have no queue times" in run(*python_command(script)).stderr) != honoured


@pytest.mark.parametrize("captures", [False, True])
def test_launches_without_any_work_are_owned_up_to_unless_they_were_captured(gpu, captures):
    gpu.set(blind=1)  # As when CUPTI starts before CUDA, and then finds that it may not trace this GPU.
    with profile():
        if captures:
            gpu.capture(1)
        gpu.launch(b"kernel")
        if captures:
            gpu.capture(0)
    assert ("none of their work" in info("run.opscope")["metadata"].get("device_warning", "")) != captures


def test_a_hung_gpu_cannot_hang_the_stop_and_its_kernel_is_counted(gpu, teardown):
    with profile():
        gpu.launch(b"done")
        gpu.set(hung=1)
        gpu.launch(b"hung")
    assert (kernels(), info("run.opscope")["dropped"]) == ({"done": 1}, 1)
    assert (gpu["finalised"], is_left_alone(gpu)) == (0, True)


def test_a_snapshot_of_a_ring_holds_the_latest_kernels(gpu):
    with profile(mode="flight"):
        gpu.launch(b"kernel")
        opscope.snapshot("now.opscope")
    assert kernels("now.opscope") == {"kernel": 1}


def test_a_killed_job_keeps_its_kernels_and_one_that_exits_keeps_its_last(gpu):
    script = f"""
        import ctypes, sys, opscope
        gpu = ctypes.CDLL("{gpu.path}")
        opscope.start("killed.opscope")
        gpu.job_launch(b"kernel")
        print(flush=True)
        sys.stdin.readline()
        gpu.job_launch(b"last")
    """
    with running(*python_command(script)) as job:
        wait_for(lambda: kernels("killed.opscope"))
        os.kill(job.pid, signal.SIGSTOP)  # The files are now as a kill would leave them.
        os.waitpid(job.pid, os.WUNTRACED)
        for suffix in ("", ".live"):
            Path(f"copy.opscope{suffix}").write_bytes(Path(f"killed.opscope{suffix}").read_bytes())
        os.kill(job.pid, signal.SIGCONT)
        job.communicate("\n")
    assert (kernels("copy.opscope"), info("copy.opscope")["complete"]) == ({"kernel": 1}, False)
    assert (job.returncode, kernels("killed.opscope")) == (0, {"kernel": 1, "last": 1})


def test_a_forked_child_declines_and_runs_on_while_its_parent_records(gpu):
    def child():
        opscope.stop()
        gpu.launch(b"of the child")
        gpu.return_buffers()
        with opscope.profile("child.opscope", device="cupti"):
            gpu.launch(b"of the child")

    gpu.set(initialised=0)
    with profile():
        assert status_of(fork(child)) == 0
        gpu.launch(b"of the parent")
    assert kernels() == {"of the parent": 1}
    assert "forked" in info("child.opscope")["metadata"]["device_reason"]


def test_a_forked_child_that_uses_the_gpu_holds_bounded_memory(gpu):
    def child():
        gpu.flood_with_untimed_kernels(170_000)  # 35 MiB, which no thread of the child collects.
        assert gpu["held_bytes"] <= 32 << 20

    gpu.set(initialised=0)
    with profile():
        assert status_of(fork(child)) == 0


def test_torch_profiler_borrows_cupti_and_the_recording_owns_up(gpu):
    with profile():
        gpu.launch(b"before")
        with torch.profiler.profile() as theirs:
            assert is_left_alone(gpu)
            gpu.set(other_subscriber=1)  # Up to some version, it never unsubscribes.
            torch.ones(2)
        gpu.launch(b"after")
    assert "aten::ones" in [event.name for event in theirs.events()]
    assert kernels() == {"before": 1, "after": 1}
    assert "torch.profiler" in cli("summary", "run.opscope").stderr


def test_cupti_is_not_taken_back_from_a_torch_profiler_that_is_about_to_finalise_it(gpu, teardown):
    with profile():
        with torch.profiler.profile():
            gpu.set(other_subscriber=1)  # Until the job's next call, in which Kineto finalises CUPTI.
        assert is_left_alone(gpu)
        gpu.set(other_subscriber=0)
        opscope.disable()
        opscope.enable()
        gpu.launch(b"later")
    assert kernels() == {"later": 1}


def test_a_torch_profiler_that_took_over_unannounced_keeps_cupti_at_our_stop(gpu, teardown):
    theirs = torch.autograd.profiler.profile(use_kineto=True)
    with profile():
        torch.autograd._prepare_profiler(theirs.config(), theirs.kineto_activities)  # As a C++ program does.
        torch.autograd._enable_profiler(theirs.config(), theirs.kineto_activities)
    torch.autograd._disable_profiler()
    assert (gpu["switches_on"] > 0, gpu["finalised"], gpu["subscribed"]) == (True, 0, 0)
    assert "took CUPTI over" in info("run.opscope")["metadata"]["device_warning"]


def test_a_client_that_came_and_went_is_noticed(gpu):
    with profile():
        gpu.launch(b"kernel")
        gpu.reset()
    assert "took CUPTI over" in info("run.opscope")["metadata"]["device_warning"]


def test_it_declines_while_torch_profiler_warms_up_or_records(gpu):
    with torch.profiler.profile(schedule=torch.profiler.schedule(wait=0, warmup=1, active=1)) as theirs:
        assert "torch.profiler" in reason_for_declining()
        theirs.step()
        assert "torch.profiler" in reason_for_declining()
    assert is_left_alone(gpu)


@pytest.mark.parametrize(
    ("knobs", "words"),
    [
        ({"nsight": 1}, "another CUPTI client"),
        ({"forbidden": 1}, "no permission"),
        ({"version": 18}, "version 18"),
        ({"version": 140000}, "version 140000"),
    ],
)
def test_it_declines_with_the_reason(gpu, knobs, words):
    gpu.set(**knobs)
    assert words in reason_for_declining()
    assert is_left_alone(gpu)


def test_it_declines_a_wrong_path_hidden_gpus_and_a_driver_that_is_too_old(gpu, monkeypatch):
    Path("libcupti.so.13").symlink_to(gpu.path)
    gpu.set(driver_version=12040)
    for path, words in [("absent.so", "OPSCOPE_CUPTI"), ("libm.so.6", "has no"), ("./libcupti.so.13", "is for 12.4")]:
        monkeypatch.setenv("OPSCOPE_CUPTI", path)
        assert words in reason_for_declining()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES" in reason_for_declining()


@without_gpu
def test_without_a_driver_auto_declines_in_silence(capfd):
    with opscope.profile("run.opscope"):
        torch.ones(2)
    assert capfd.readouterr().err == ""
    assert "no NVIDIA driver" in info("run.opscope")["metadata"]["device_reason"]


@without_gpu
def test_the_toolkits_stub_of_the_driver_is_declined(monkeypatch):
    stub = next(TOOLKIT.glob("lib*/stubs/libcuda.so"), None) or pytest.skip(f"{TOOLKIT} has no stub of the driver")
    monkeypatch.setenv("OPSCOPE_CUDA_DRIVER", str(stub))
    assert "only a stub" in reason_for_declining()


@without_gpu
def test_the_real_library_loads_with_all_its_functions_and_declines(gpu, monkeypatch):
    # Not torch's own from CUDA 13.2 on, which crashes without the driver that the stand-in here pretends to be.
    copies = [
        *NVIDIA.glob("cuda_cupti/lib/libcupti.so.12"),
        *NVIDIA.parent.glob("triton/backends/nvidia/lib/cupti/libcupti.so.12"),
    ]
    real = next(iter(copies), None) or pytest.skip("there is no libcupti of CUDA 12")
    monkeypatch.setenv("OPSCOPE_CUPTI", str(real))
    assert "cannot trace here (CUPTI_ERROR_" in reason_for_declining()

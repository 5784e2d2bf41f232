"""What device tracing must never do to a job, and how `device` is chosen."""

import ctypes
import os
import signal
import time

import pytest
import torch

import opscope
from support.commands import TORCH, info
from support.jobs import fork, status_of, wait_for
from support.toy import Toy, events_part, in_child, toy_device  # noqa: F401
from support.traces import exported

pytestmark = pytest.mark.usefixtures("events_part")
needs_no_gpu = pytest.mark.skipif(os.path.exists("/dev/nvidiactl"), reason="this machine has an NVIDIA driver")


class MakeBelieve(torch.Tensor):
    """Like torch.compile's fake tensors, it names a device and has no memory there."""

    @classmethod
    def __torch_dispatch__(cls, function, types, arguments=(), keywords=None):
        return arguments[0]


def timed(path="run.opscope"):
    return sum(span.category == "device_op" for span in exported(path).spans)


def choice(path="run.opscope"):
    metadata = info(path)["metadata"]
    return metadata["device"], metadata["device_reason"]


@in_child
def test_no_device_is_touched_until_the_job_uses_it():
    with toy_device() as toy:
        with opscope.profile("run.opscope"):
            torch.ones(3).neg()
            torch.Tensor._make_wrapper_subclass(MakeBelieve, (3,), device="toy:0").neg()
            assert not toy.driver.toy_is_initialised()
            with pytest.raises(RuntimeError, match="invalid device ordinal"):
                torch.ones(3, device="toy:7")
            toy.tensor(1).fill_(1)  # The current device is 0, on this thread and on any new one.
            opscope.disable()
            opscope.enable()
        assert toy.truth()["contexts"] == 0b10
    assert timed() == 1


@in_child
def test_a_graph_capture_survives_reading_switching_and_snapshots():
    with toy_device() as toy:
        x = toy.tensor()
        with opscope.profile("run.opscope"):
            toy.spin(x, 50_000)
            with toy.capture(stream=3):
                opscope.snapshot("now.opscope")
                toy.spin(x, 0)
                opscope.disable()
                opscope.enable()
                toy.spin(x, 0)
            with toy.stream(3):
                toy.spin(x, 0)
    assert timed() == 2
    assert info("run.opscope")["metadata"]["device_untimed"] == "2 captured into a graph"


@pytest.mark.skipif(torch.__version__ < "2.16", reason="needs torch 2.16, whose device guards report a capture")
@in_child
def test_a_backend_with_only_a_guard_is_left_alone_once_a_capture_shows():
    with toy_device("plain") as toy:
        x = toy.tensor()
        with opscope.profile("run.opscope"), toy.capture(stream=3):
            toy.spin(x, 0)
            with toy.stream(1):
                toy.spin(x, 0)
            time.sleep(0.1)
    assert timed() == 1


@in_child
def test_a_hung_stream_holds_up_no_operator_no_other_stream_and_no_stop_and_events_stay_bounded(capfd):
    with toy_device() as toy:
        x = toy.tensor()
        with toy.held(stream=0), opscope.profile("run.opscope"):
            with toy.stream(1):
                toy.spin(x, 0)
            wait_for(lambda: timed(opscope.snapshot("now.opscope")) == 1)
            for _ in range(20_000):
                toy.spin(x, 0)
        assert toy.truth()["most_events"] <= 2 * 16384 + 2
        wait_for(lambda: toy.truth()["events"] <= 2)
    assert (timed(), info("run.opscope")["dropped"]) == (1, 20_000)
    assert "toy:0 did not finish its work in time" in capfd.readouterr().err


@in_child
def test_a_driver_that_hangs_cannot_hang_the_stop_and_serves_again_when_it_recovers():
    with toy_device() as toy:
        x = toy.tensor()
        toy.driver.toy_freeze_driver(1)
        with opscope.profile("hung.opscope"):
            toy.spin(x, 0)
        toy.driver.toy_freeze_driver(0)
        wait_for(lambda: toy.truth()["events"] <= 2)
        assert (timed("hung.opscope"), info("hung.opscope")["dropped"]) == (0, 1)
        with opscope.profile("run.opscope"):
            toy.spin(x, 0)
    assert (timed(), info("run.opscope")["dropped"]) == (1, 0)


@in_child
def test_a_start_waits_for_the_work_that_was_queued_before_it():
    with toy_device() as toy, opscope.profile("run.opscope"):
        x = toy.tensor()
        opscope.disable()
        toy.spin(x, 100_000)
        opscope.enable()
        assert [one.kernel for one in toy.log() if one.kernel] == ["toy::spin"]


@in_child
def test_a_backend_without_events_gets_one_warning_and_a_count(capfd):
    with toy_device() as toy:
        toy.driver.toy_remove_events()
        with opscope.profile("run.opscope"):
            for _ in range(100):
                toy.spin(toy.tensor(), 0)
    assert capfd.readouterr().err.count("toy:0: cannot time operators (toy has no events)") == 1
    assert info("run.opscope")["dropped"] == 100


@pytest.mark.filterwarnings("ignore:.*incomplete")
@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_device_time_survives_a_kill(mode):
    def job():
        toy = Toy()
        opscope.start("run.opscope", mode=mode)
        toy.spin(toy.tensor(), 1000)
        wait_for(lambda: timed(opscope.snapshot("now.opscope")) == 1)
        os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(fork(job)) == -signal.SIGKILL
    assert timed() == 1


@pytest.mark.parametrize("device", ["auto", "events"])
@in_child
def test_a_forked_child_leaves_its_parents_device_alone(device, capfd):
    def child():
        x.view(16), torch.ones(3).neg()
        opscope.stop()

    with toy_device() as toy:
        x = toy.tensor()
        with opscope.profile("run.opscope", device=device):
            toy.spin(x, 20_000)
            assert status_of(fork(child)) == 0
    assert timed() == 1
    assert capfd.readouterr().err == ""


@needs_no_gpu
@in_child
def test_auto_without_an_accelerator_says_nothing_and_builds_nothing(capfd, tmp_path):
    os.environ["OPSCOPE_CACHE"] = str(tmp_path / "cache")
    with opscope.profile("run.opscope"):
        torch.ones(3)
    assert capfd.readouterr().err == ""
    assert not list(tmp_path.glob("cache/events*"))
    assert choice()[0] == "off"
    assert choice()[1].startswith("no accelerator was found")


@needs_no_gpu
@in_child
def test_cupti_that_cannot_serve_warns_and_falls_back(capfd):
    with opscope.profile("off.opscope", device="cupti"):
        pass
    with toy_device() as toy, opscope.profile("run.opscope", device="cupti"):
        toy.spin(toy.tensor(), 0)
    without, with_backend = capfd.readouterr().err.splitlines()
    assert without.startswith("opscope: cannot use device=cupti: ") and without.endswith("device=off")
    assert with_backend.endswith("device=events")
    assert (choice("off.opscope")[0], choice()[0], timed()) == ("off", "events", 1)


@needs_no_gpu
@pytest.mark.parametrize(("device", "spans", "reason"), [("events", 1, "as asked"), ("auto", 0, "after the start")])
@in_child
def test_a_backend_that_comes_after_the_start_is_served_by_events_and_reported_by_auto(device, spans, reason, capfd):
    with opscope.profile("run.opscope", device=device), toy_device() as toy:
        toy.spin(toy.tensor(), 0)
    assert timed() == spans
    assert reason in choice()[1]
    assert ("set device=events" in capfd.readouterr().err) == (device == "auto")


@in_child
def test_off_records_no_event():
    with toy_device() as toy:
        with opscope.profile("run.opscope", device="off"):
            toy.spin(toy.tensor(), 0)
        assert toy.truth()["most_events"] == 0
    assert choice() == ("off", "as asked")


@pytest.mark.skipif(not torch.version.cuda, reason="this torch is built without CUDA")
def test_torchs_cuda_library_leads_to_the_functions_that_keep_captures_safe():
    library = ctypes.CDLL(str(TORCH / "lib/libc10_cuda.so"))
    for name in ("StreamIsCapturing", "ThreadExchangeStreamCaptureMode", "StreamCreateWithFlags", "GetLastError"):
        assert hasattr(library, "cuda" + name)
    assert hasattr(library, "_ZNK3c104cuda10CUDAStream6streamEv")

"""The faults of real CUPTI versions, known from NVIDIA's release notes and headers, and from logs of hardware."""

import pytest

import opscope
from cupti.stand_in import StandIn, in_operator, kernels, launches, profile, warning_of
from support.commands import cli, info, python
from support.jobs import wait_for
from support.traces import exported

IN_ITS_OPERATOR = ("kernel", ("stand_in::run", "cudaLaunchKernel"))


@pytest.fixture
def gpu(monkeypatch):
    return StandIn(monkeypatch)


def test_launches_are_recorded_after_kineto_has_disabled_their_kind(gpu):
    gpu.set(version=130202)
    gpu.run_kineto(False)
    gpu.set(other_subscriber=0)
    with profile():
        in_operator(lambda: gpu.launch(b"kernel"))
    assert launches(exported("run.opscope")) == [IN_ITS_OPERATOR]


@pytest.mark.parametrize("version", [22, 26, 130001, 130202])
def test_no_enable_costs_a_kernel_and_kineto_finds_cupti_as_it_expects(gpu, monkeypatch, version):
    monkeypatch.setenv("TEARDOWN_CUPTI", "0")
    gpu.set(version=version)
    with profile(paused=True):
        for _ in range(3):
            opscope.enable()
            in_operator(lambda: gpu.launch(b"kernel"))
            opscope.disable()
    assert launches(exported("run.opscope")) == [IN_ITS_OPERATOR] * 3
    assert gpu["clocks_registered"] == 0  # A clock cannot be unregistered, and other clients expect nanoseconds.
    gpu.run_kineto(False)
    assert (gpu["kineto_lost_kernels"], gpu["kineto_saw_launches"], gpu["kineto_saw_queries"]) == (0, 1, 1)


@pytest.mark.parametrize(("host_clock", "is_odd"), [("", False), ("monotonic", False), ("", True)])
def test_times_are_right_on_the_clock_that_an_earlier_client_left(gpu, host_clock, is_odd):
    script = f"""
        import ctypes, time, opscope
        gpu = ctypes.CDLL("{gpu.path}")
        gpu.stand_in_set(b"version", ctypes.c_int64({130202 if is_odd else 130001}))
        gpu.stand_in_run_kineto({is_odd})
        gpu.stand_in_set(b"other_subscriber", ctypes.c_int64(0))
        gpu.stand_in_set(b"duration_us", ctypes.c_int64(20_000))
        with opscope.profile("run.opscope"), opscope.scope("around"):
            time.sleep(0.001)
            gpu.job_launch(b"kernel")
            time.sleep(0.001)
    """
    python(script, env={"OPSCOPE_CLOCK": host_clock})
    trace = exported("run.opscope")
    assert launches(trace) == [("kernel", ("around", "cudaLaunchKernel"))]
    assert 19_900_000 <= trace.only("kernel").duration_ns <= trace.only("around").duration_ns - 1_900_000


def test_kernels_that_cupti_mistimes_after_repeated_runs_of_kineto_are_counted(gpu):
    for _ in range(3):
        gpu.run_kineto(False)
    gpu.set(other_subscriber=0)
    with profile():
        for _ in range(5):
            gpu.launch(b"kernel")
    assert (kernels(), info("run.opscope")["dropped"]) == ({"kernel": 3}, 2)


@pytest.mark.parametrize(("version", "is_faulty"), [(26, True), (130100, True), (130101, False)])
def test_a_graph_with_the_id_of_another_call_is_not_charged_to_that_call(gpu, version, is_faulty):
    gpu.set(version=version, graph_id_error=-1)
    with profile():
        opscope.disable()
        opscope.enable()
        in_operator(lambda: gpu.launch(b"kernel"))
        gpu.launch_graph(6, 2)
    trace = exported("run.opscope")
    nodes = [path for name, path in launches(trace) if name == "node"]
    assert (kernels()["node"], nodes) == (2, [] if is_faulty else [("cudaGraphLaunch",)] * 2)
    launch_id = trace.only("cudaLaunchKernel").args["correlation"]
    assert all(node.args.get("correlation") != launch_id for node in trace.named("node"))
    assert ("13.1 Update 1" in cli("summary", "run.opscope").stderr) == is_faulty


def test_graphs_are_doubted_from_the_second_profile_of_a_process_on(gpu):
    script = f"""
        import ctypes, opscope
        gpu = ctypes.CDLL("{gpu.path}")
        gpu.stand_in_set(b"version", ctypes.c_int64(130001))
        for name in ("first", "second"):
            with opscope.profile(f"{{name}}.opscope"):
                for _ in range(2):
                    gpu.job_launch_graph(6, 2)
                    if name == "second":
                        opscope.disable()
                        opscope.enable()
    """
    assert python(script).stderr.count("13.1 Update 1") == 1
    assert (warning_of("first.opscope"), "13.1 Update 1" in warning_of("second.opscope")) == ("", True)


def test_a_pool_that_leaks_takes_little_of_the_gpu_and_the_job_is_told_while_it_runs(gpu, capfd):
    gpu.set(work_per_pool_buffer=10)
    with profile():
        gpu.launch_graph(6, 2997)
        wait_for(lambda: "stopped timing" in warning_of())
    assert gpu["pool_bytes"] <= 64 << 20
    assert sum(kernels().values()) + info("run.opscope")["dropped"] == 3000
    assert capfd.readouterr().err.count("stopped timing") == 1


def test_a_few_untimed_kernels_are_no_cause_for_a_warning(gpu):
    with profile():
        for _ in range(3):
            gpu.flood_with_untimed_kernels(400)
            gpu.launch(b"kernel")
            opscope.snapshot("now.opscope")
    assert (info("run.opscope")["dropped"], warning_of()) == (1200, "")


def test_a_later_warning_does_not_hide_an_earlier_one(gpu):
    with profile():
        gpu.flood_with_untimed_kernels(1000)
        wait_for(warning_of)
        gpu.reset()
    assert "stopped timing" in warning_of()
    assert "took CUPTI over" in warning_of()


def test_polling_an_unfinished_event_makes_no_records(gpu):
    with profile():
        gpu.query_event(False, 100)
    assert gpu["query_records"] == 0


def test_queries_of_a_finished_event_do_not_part_a_kernel_from_its_late_call(gpu):
    with profile():
        gpu.set(hold_calls=1)
        in_operator(lambda: gpu.launch(b"kernel"))
        opscope.snapshot("now.opscope")
        gpu.query_event(True, 40_000)
        opscope.snapshot("now.opscope")
        gpu.set(hold_calls=0)
    assert launches(exported("run.opscope")) == [IN_ITS_OPERATOR]
    assert info("run.opscope")["dropped"] == 0


@pytest.mark.parametrize("version", [26, 130001])
def test_the_jobs_events_are_not_timed_on_the_gpu(gpu, version):
    gpu.set(version=version, event_times=1)  # As Kineto leaves it after a profile with waits.
    with profile():
        gpu.record_event(5)
    assert gpu["timed_events"] == 0


def test_auto_declines_the_version_that_can_crash_and_cupti_takes_it_with_a_warning(gpu, capfd):
    gpu.set(version=130000)
    with opscope.profile("run.opscope"):
        gpu.launch(b"kernel")
    metadata = info("run.opscope")["metadata"]
    assert (metadata["device"] != "cupti", gpu["risky_calls"]) == (True, 0)
    assert "13.0 Update 1" in metadata["device_reason"]
    with profile():
        gpu.launch(b"kernel")
    assert kernels() == {"kernel": 1}
    assert "13.0 Update 1" in capfd.readouterr().err

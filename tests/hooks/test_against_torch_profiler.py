import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import opscope
from support import models
from support.hooks import both_hooks
from support.traces import call_tree, exported, kineto_spans

pytestmark = both_hooks

WORKLOADS = [models.gpt2_decoding, models.resnet_training]


def torch_profiler_tree(work):
    config = torch._C._profiler._ExperimentalConfig(profile_all_threads=True)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], experimental_config=config
    ) as profile:
        work()
    profile.export_chrome_trace("kineto.json")
    return call_tree(kineto_spans("kineto.json"))


def opscope_tree(work):
    with opscope.profile("run.opscope"):
        work()
    return call_tree(exported("run.opscope").spans)


@pytest.mark.parametrize("workload", WORKLOADS)
def test_names_counts_and_nesting_equal_torch_profilers(workload):
    work = workload()
    work()
    ours = opscope_tree(work)
    assert ours.total() > 1000
    assert ours == torch_profiler_tree(work)


def test_a_four_thread_server_matches_thread_by_thread():
    decode = models.gpt2_decoding()
    decode()
    together = threading.Barrier(4)

    def request(number):
        together.wait()  # So that each thread takes exactly one.
        with torch.profiler.record_function("request"):
            decode()

    with ThreadPoolExecutor(4) as pool:

        def serve():
            list(pool.map(request, range(4)))

        serve()  # The threads now exist before either profiler starts.
        ours = opscope_tree(serve)
        assert len({tid for tid, _, _ in ours}) == 4
        assert ours == torch_profiler_tree(serve)


def test_both_profilers_run_at_once_and_see_the_same():
    work = models.resnet_training()
    work()
    alone = torch_profiler_tree(work)
    with opscope.profile("run.opscope"):
        beside = torch_profiler_tree(work)
    assert call_tree(exported("run.opscope").spans) == beside == alone


@pytest.mark.parametrize("workload", WORKLOADS)
def test_results_are_bit_identical(workload):
    plain = workload()()
    with opscope.profile("run.opscope"):
        profiled = workload()()
    assert [tensor.detach().numpy().tobytes() for tensor in plain] == [t.detach().numpy().tobytes() for t in profiled]

import gc
import os
import sys

import pytest

import opscope

pytest_plugins = ["support.skips"]

# One thread per operator. Several tests run at a time, and torch.profiler, which tests compare opscope with, does not
# see an operator's worker threads.
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session", autouse=True)
def _clean_environment():
    """Removes the developer's OPSCOPE_ variables, and builds the hook so that no test sees that message on stderr."""
    for name in [name for name in os.environ if name.startswith("OPSCOPE_") and name != "OPSCOPE_CACHE"]:
        del os.environ[name]
    opscope.doctor()


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    opscope.stop()


@pytest.fixture(autouse=True)
def _no_earlier_compilations():
    """Dynamo's lists outlive a test, and each recording would note what is in them."""
    if utils := sys.modules.get("torch._dynamo.utils"):
        utils.graph_break_reasons.clear()
        utils.clear_compilation_metrics()


@pytest.fixture(params=["direct", "callback"])
def hook(request, monkeypatch):
    monkeypatch.setenv("OPSCOPE_HOOK", request.param)
    return request.param


@pytest.fixture(autouse=True)
def _no_collections():
    """A garbage collection could come at any moment, add a pause to a recording, and free other tests' tensors."""
    gc.disable()
    yield
    gc.enable()

"""Drives the device in tests/test_device. A process can register only one backend, so each test runs in a child."""

import contextlib
import ctypes
import functools
import json
import sys
import time
import types
from dataclasses import dataclass
from pathlib import Path

import pytest
import torch

import opscope
from support.jobs import fork, status_of


def library_path():
    """Finds the test device's library, beside opscope's own or in the folder where `make` builds the wheel."""
    for folder in (Path(opscope.__file__).with_name("lib"), Path(sys.prefix).parent / "wheel/lib"):
        if (folder / "libtest_device.so").exists():
            return folder / "libtest_device.so"
    raise FileNotFoundError("the test device is not built; run `make test-python`")


@dataclass
class Happening:
    """A kernel, or an event if `kernel` is empty, with its true times on the wall clock."""

    device: int
    stream: int
    kernel: str
    begin_ns: int
    end_ns: int


def wall_minus_monotonic_ns():
    tries = [(time.monotonic_ns(), time.time_ns(), time.monotonic_ns()) for _ in range(100)]
    before, wall, after = min(tries, key=lambda times: times[2] - times[0])
    return wall - (before + after) // 2


class Toy:
    """Registers the backend. As "toy" it is modelled on CUDA; under another name it has only a device guard."""

    def __init__(self, name="toy"):
        self.driver = ctypes.CDLL(str(library_path()))
        self.driver.toy_truth.restype = ctypes.c_char_p
        self.driver.toy_register()
        torch.utils.rename_privateuse1_backend(name)
        torch._register_device_module(name, types.ModuleType(name))
        self.name = name
        self.spin = torch.ops.toy.spin  # Takes a tensor and a time in microseconds.

    def tensor(self, device=0):
        """Returns a tensor on the device, without causing any device work."""
        return torch.empty(4, 4, device=f"{self.name}:{device}")

    def truth(self):
        return json.loads(self.driver.toy_truth())

    def log(self):
        offset = wall_minus_monotonic_ns()
        return [Happening(*where, begin + offset, end + offset) for *where, begin, end in self.truth()["log"]]

    @contextlib.contextmanager
    def stream(self, stream, device=0):
        self.driver.toy_set_stream(device, stream)
        yield
        self.driver.toy_set_stream(device, 0)

    @contextlib.contextmanager
    def capture(self, stream, device=0):
        with self.stream(stream, device):
            self.driver.toy_capture(device, stream, 1)
            yield
            self.driver.toy_capture(device, stream, 0)

    @contextlib.contextmanager
    def held(self, stream=0, device=0):
        """Stalls the stream for the duration of the `with` block."""
        self.driver.toy_hold(device, stream, 1)
        yield
        self.driver.toy_hold(device, stream, 0)


def in_child(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        assert status_of(fork(lambda: test(*arguments, **fixtures))) == 0, "the child's traceback is in its stderr"

    return run


@contextlib.contextmanager
def toy_device(name="toy"):
    """Yields the test device, and fails afterwards if its driver was misused."""
    toy = Toy(name)
    yield toy
    assert toy.truth()["fault"] == ""


@pytest.fixture(scope="session")
def events_part(tmp_path_factory):
    """Builds the events tracer before any test checks stderr. A child does it, so this process does not load it."""
    path = tmp_path_factory.mktemp("events") / "build.opscope"
    assert status_of(fork(lambda: (opscope.start(path, device="events"), opscope.stop()))) == 0

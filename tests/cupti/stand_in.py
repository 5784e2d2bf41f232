"""Builds and drives the stand-in for CUPTI and the driver."""

import ctypes
import functools
import os
import tempfile
from pathlib import Path

import pytest
import torch

import opscope
from support.commands import TORCH, counts, info, run

NVIDIA = TORCH.parent / "nvidia"
TRITON = TORCH.parent / "triton/backends/nvidia/include"
TOOLKIT = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
# The first folder of each set has CUPTI's headers. Triton's are those of CUDA 12.
HEADERS = {
    "triton": [TRITON],
    "torch": [NVIDIA / "cu13/include", TRITON]
    if (NVIDIA / "cu13").exists()
    else [NVIDIA / "cuda_cupti/include", NVIDIA / "cuda_runtime/include", TRITON],
    "toolkit": [TOOLKIT / "include"],
}
_folder = tempfile.TemporaryDirectory()

_library = torch.library.Library("stand_in", "DEF")
_library.define("run(Tensor x) -> ()")
_work = []


@torch.library.impl(_library, "run", "CPU")
def _run(_):
    _work.pop()()


def in_operator(work):
    """Does `work` inside the real operator stand_in::run."""
    _work.append(work)
    torch.ops.stand_in.run(torch.empty(0))


@functools.cache
def built(headers):
    folders = HEADERS[headers]
    if not (folders[0] / "cupti_activity.h").exists() or not (folders[-1] / "crt").exists():
        pytest.skip(f"NVIDIA's headers are not in {folders[0]}")
    path = Path(_folder.name) / f"{headers}.so"
    flags = ["-std=c++20", "-shared", "-fPIC", "-fno-gnu-unique", "-Wl,-Bsymbolic", "-w"]
    run("g++", *flags, *(f"-I{folder}" for folder in folders), Path(__file__).with_suffix(".cpp"), "-o", path)
    return path


class StandIn:
    """Drives the stand-in library. `gpu["name"]` reads a knob, and `gpu.name()` calls the function job_name."""

    def __init__(self, monkeypatch, headers=None):
        """Acts as the CUPTI version of its `headers`, or without them as the CUPTI of torch 2.11."""
        self.path = built(headers or "triton")
        self._library = ctypes.CDLL(str(self.path))
        self._library.stand_in_get.restype = ctypes.c_int64
        self._library.job_record_event.restype = ctypes.c_uint32
        self._library.stand_in_reset()
        if headers is None:
            self.set(version=130001)
        self.run_kineto = self._library.stand_in_run_kineto
        self.reset = self._library.stand_in_reset
        self.return_buffers = self._library.stand_in_return_buffers
        monkeypatch.setenv("OPSCOPE_CUPTI", str(self.path))
        monkeypatch.setenv("OPSCOPE_CUDA_DRIVER", str(self.path))
        for name in ("CUDA_VISIBLE_DEVICES", "TEARDOWN_CUPTI"):
            monkeypatch.delenv(name, raising=False)

    def __getattr__(self, name):
        return getattr(self._library, f"job_{name}")

    def __getitem__(self, knob):
        return self._library.stand_in_get(knob.encode())

    def set(self, **knobs):
        for knob, value in knobs.items():
            self._library.stand_in_set(knob.encode(), ctypes.c_int64(value))


def profile(**options):
    return opscope.profile("run.opscope", device="cupti", **options)


def kernels(path="run.opscope"):
    return counts(path, "--by", "kernel")


def warning_of(path="run.opscope"):
    return info(path)["metadata"].get("device_warning", "")


def launches(trace):
    """Returns each piece of device work's name, with the nested names of the spans that launched it."""
    return [(work.name, source.path) for source, work in trace.arrows()]

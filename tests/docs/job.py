"""Stands in for the docs' train.py, server.py and job.py. The variable FAULT chooses what goes wrong in the job."""

import ctypes
import os
import signal
import sys
import time
from collections import OrderedDict
from pathlib import Path

import torch
import torch.distributed as dist

import opscope

STEPS, FAULTY_STEP = 25, 22


def make_model():
    return torch.nn.Sequential(OrderedDict(encoder=torch.nn.Linear(16, 32), head=torch.nn.Linear(32, 1)))


def make_batch():
    return torch.ones(8, 16)


def until_told_to_quit(work):
    Path("ready").touch()
    while not Path("quit").exists():
        work()
        time.sleep(0.01)


def serve():
    model = make_model()
    until_told_to_quit(lambda: model(make_batch()))


def hang():
    """Hangs before the first operator, so that a stall of a busy machine cannot be mistaken for this hang."""
    with opscope.scope("planted"):
        while not Path("run.hang-1.opscope").exists():
            time.sleep(0.01)
        until_told_to_quit(lambda: None)


def train(fault=None):
    """Marks steps with opscope.step(), because creating an optimizer takes seconds of imports."""
    model = make_model()
    device = ctypes.CDLL("./toy_device.so") if Path("toy_device.so").exists() else None
    for step in range(STEPS):
        model(make_batch()).sum().backward()
        with opscope.scope("planted"):
            if dist.is_initialized():
                dist.all_reduce(model.head.weight.grad)
            if device:
                device.toy_device_run(b"toy_kernel", ctypes.c_int64(1000))
            if step == FAULTY_STEP and fault == "slow step":
                time.sleep(0.5)
            if step == FAULTY_STEP and fault == "crash":
                os.kill(os.getpid(), signal.SIGKILL)
        opscope.step()


if __name__ == "__main__":
    if "TORCHELASTIC_RUN_ID" in os.environ:
        dist.init_process_group("gloo")
        train()
        dist.destroy_process_group()
    elif Path(sys.argv[0]).name == "server.py":
        serve()
    elif os.environ.get("FAULT") == "hang":
        hang()
    else:
        train(os.environ.get("FAULT"))

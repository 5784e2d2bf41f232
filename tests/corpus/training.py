"""The training loop that the corpus's jobs plant their causes in."""

import os
import time

import torch
from torch import nn


def spin(seconds):
    """Runs Python code for this much CPU time. It is compiled as a library's, so that its caller gets the blame."""
    until = time.thread_time() + seconds
    while time.thread_time() < until:
        sum(range(200))


spin.__code__ = spin.__code__.replace(co_filename=os.path.join(os.path.dirname(os.__file__), "site-packages/busy.py"))


def new_model():
    return nn.Sequential(nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 512), nn.ReLU(), nn.Linear(512, 10))


def train(steps=100, after_step=None, batches=None, model=None, make_optimizer=torch.optim.SGD):
    """A step takes about 10 ms."""
    model = model or new_model()
    optimizer = make_optimizer(model.parameters(), 1e-4)
    for number, batch in enumerate(batches or [torch.randn(256, 512)] * steps):
        out = model(batch)
        out.square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
        if after_step:
            after_step(number, model, out)

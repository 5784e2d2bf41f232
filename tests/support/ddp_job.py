"""A job for torchrun: balanced steps, then steps with a slow layer on rank 2, then a collective that rank 1 skips."""

import time

import torch
import torch.distributed as dist

import opscope

BALANCED_STEPS, TURN_S, SLOW_STEPS, DELAY_S = 30, 0.03, 8, 0.25


class Layer(torch.nn.Module):
    delay_s = 0

    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.eye(64))

    def forward(self, x):
        x = x @ self.weight
        time.sleep(self.delay_s)
        return x.tanh()


def train(model, steps):
    for _ in range(steps):
        opscope.step()
        model(torch.ones(16, 64)).sum().backward()


if __name__ == "__main__":
    dist.init_process_group("gloo")
    rank = dist.get_rank()
    layers = torch.nn.Sequential()
    for name in ("first", "middle", "last"):
        layers.add_module(name, Layer())
    model = torch.nn.parallel.DistributedDataParallel(layers)
    # The ranks take turns at being late. Otherwise uneven scheduling could make one of the equal ranks a real
    # straggler.
    for step in range(BALANCED_STEPS):
        layers.first.delay_s = TURN_S * ((step + rank) % 2)
        train(model, 1)
    layers.first.delay_s = 0
    layers.middle.delay_s = DELAY_S if rank == 2 else 0
    train(model, SLOW_STEPS)
    opscope.step()
    if rank == 1:
        with opscope.scope("saving alone"):
            print(flush=True)
            time.sleep(600)
    dist.all_reduce(torch.ones(7))

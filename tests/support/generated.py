"""Random traces in torch.profiler's format, with the true figures of their steps. Times are in microseconds."""

import random
from dataclasses import dataclass

from support.planted import LOADER, Job

WORK = [
    ("gemm", "kernel"),
    ("relu_kernel", "kernel"),
    ("ncclDevKernel_AllReduce_Sum_f32_RING_LL", "kernel"),
    ("Memcpy HtoD (Pinned -> Device)", "gpu_memcpy"),
]


@dataclass
class Truth:
    number: int
    begin_us: int
    end_us: int = 0  # On the host.
    device_us: int = 0
    device_end_us: int = 0


def _launch(job, chance, truth, streams, scale):
    name, category = chance.choice(WORK)
    stream, length = chance.choice(streams), chance.randint(5, 40) * scale
    job.launch(name, length, category, stream)
    truth.device_us += length
    truth.device_end_us = max(truth.device_end_us, job.free_at[stream])


def training_loop(seed):
    """The device may keep up with the host or fall behind it. A second thread launches the backward pass."""
    chance, job, truths = random.Random(seed), Job(), []
    streams = [7, 8, 9][: chance.randint(1, 3)]
    scale, period = chance.choice([0, 1, 10, 60]), chance.choice([2, 3, 5, 100])
    syncs, loads = chance.random() < 0.3, chance.random() < 0.5
    for number in job.steps(chance.randint(5, 25)):
        truths.append(truth := Truth(number, job.now))
        if loads:
            job.run(LOADER, chance.randint(50, 3000), "user_annotation")
        for job.tid in (1, 2):
            for _ in range(chance.randint(3, 6) * (4 if number % period == 0 else 1)):
                job.wait(chance.randint(1, 80))
                if scale:
                    _launch(job, chance, truth, streams, scale)
                else:
                    job.run(chance.choice(["aten::mm", "aten::relu"]), chance.randint(20, 900))
        job.tid = 1
        if syncs and scale:
            job.drain()
        job.wait(chance.randint(1, 200))
        truth.end_us = job.now
    return job, truths


def server(seed):
    """Several threads serve requests at once, with pauses between them. Each request has its `id` as an argument."""
    chance, job, truths = random.Random(seed), Job(), {}
    scale = chance.choice([0, 1, 5])
    for job.tid in range(1, chance.randint(2, 4) + 1):
        job.now = 1000 + chance.randint(0, 300)
        for _ in range(chance.randint(4, 12)):
            truth = truths[len(truths)] = Truth(len(truths), job.now)
            with job.span("request", id=truth.number):
                for _ in range(chance.randint(2, 5)):
                    job.wait(chance.randint(1, 300))
                    if scale:
                        _launch(job, chance, truth, [10 + job.tid], scale)
                    else:
                        job.run("aten::mm", chance.randint(20, 900))
                job.wait(1)
            truth.end_us = job.now
            job.wait(chance.choice([1, 50, 20_000]))
    return job, truths

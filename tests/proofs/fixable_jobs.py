"""Real jobs with a planted cause. With `fixed`, each runs with the fix that opscope advises or is asked about."""

import asyncio
import dataclasses
import gc
import io
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait

import torch
import torch.distributed as dist
from torch import nn
from torch.utils.data import DataLoader

import opscope
from corpus.training import new_model, spin, train
from support.toy import Toy


@dataclasses.dataclass
class Fixable:
    run: Callable
    change: str  # A finding's kind, or PATTERN=FACTOR.
    ranks: int = 1
    on_device: bool = False
    options: dict = dataclasses.field(default_factory=dict)


JOBS = {}


def fixable(change, **more):
    def register(run):
        JOBS[run.__name__] = Fixable(run, change, **more)
        return run

    return register


@fixable("slow_function")
def slow_logging(fixed):
    def log_metrics(*_):
        spin(0.006)

    train(200, None if fixed else log_metrics)


@fixable("outlier_step")
def checkpoints(fixed):
    ballast = [torch.randn(1 << 20) for _ in range(40)]

    def save_checkpoint(number, *_):
        if number % 20 == 19 and not fixed:
            torch.save(ballast, io.BytesIO())

    train(200, save_checkpoint)


class Images:
    def __init__(self, decode, count=150):
        self.decode, self.count, self.batch = decode, count, torch.randn(256, 512)

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.decode()
        return self.batch


@fixable("data_loading")
def decoding_in_the_loop(fixed):
    train(batches=DataLoader(Images(lambda: fixed or spin(0.008)), batch_size=None))


def read_from_storage(seconds):
    time.sleep(seconds)


@fixable("read_from_storage=2")
def faster_workers(fixed):
    train(
        batches=DataLoader(Images(lambda: read_from_storage(0.03 if fixed else 0.06)), batch_size=None, num_workers=2)
    )


@fixable("augment=inf")
def work_that_the_workers_hide(fixed):
    def augment(*_):
        spin(0.005)

    batches = DataLoader(Images(lambda: read_from_storage(0.05)), batch_size=None, num_workers=2)
    train(batches=batches, after_step=None if fixed else augment)


@fixable("garbage_collection")
def collections(fixed):
    heap = [[] for _ in range(500_000)]
    if fixed:
        gc.freeze()
    train(150, lambda number, *_: number % 4 or gc.collect())
    return heap


@fixable("optimizer_step")
def unfused_optimizer(fixed):
    model = nn.Sequential(nn.Linear(512, 32), *(nn.Linear(32, 32) for _ in range(400)))
    batches = [torch.randn(8, 512)] * 60
    train(
        batches=batches,
        model=model,
        make_optimizer=lambda parameters, rate: torch.optim.Adam(parameters, rate, fused=fixed),
    )


@fixable("debug_setting")
def anomaly_detection(fixed):
    torch.autograd.set_detect_anomaly(not fixed)
    train(150, model=nn.Sequential(new_model(), *(nn.Tanh() for _ in range(20))))


@fixable("gil_contention")
def busy_thread(fixed):
    done = threading.Event()

    def tokenize():
        while not fixed and not done.wait(0.02):
            spin(0.02)

    thread = threading.Thread(target=tokenize)
    thread.start()
    train(150)
    done.set(), thread.join()


@fixable("tiny_operators")
def loop_over_rows(fixed):
    def normalize(_number, _model, out):
        out = out.detach().repeat(4, 1)
        return out / out.norm(dim=1, keepdim=True) if fixed else [row / row.norm() for row in out]

    train(150, normalize)


@fixable("recompilation")
def changing_shapes(fixed):
    torch._dynamo.config.recompile_limit = 64
    model = torch.compile(new_model(), backend="eager", dynamic=False)
    train(model=model, batches=[torch.randn(256 - (0 if fixed else number // 20), 512) for number in range(200)])


@fixable("1=2", options={"modules": True})
def half_the_blocks(fixed):
    blocks = nn.Sequential(*(nn.Linear(512, 512) for _ in range(3 if fixed else 6)))
    train(100, model=nn.Sequential(nn.Linear(512, 512), blocks, nn.Linear(512, 10)))


def fan_out(long_s):
    def fetch(name, seconds):
        with opscope.scope(name):
            time.sleep(seconds)

    model, batch = new_model(), torch.randn(256, 512)
    with ThreadPoolExecutor(2) as pool, torch.no_grad():
        for _ in range(60):
            with opscope.scope("request"):
                wait([pool.submit(fetch, "features", long_s), pool.submit(fetch, "profile", 0.025)])
                model(batch)


@fixable("features=4")
def one_of_two_futures(fixed):
    fan_out(0.01 if fixed else 0.04)


@fixable("database=2")
def requests_that_take_turns(fixed):
    model, batch = new_model().requires_grad_(False), torch.randn(256, 512)

    async def handle(number):
        await asyncio.sleep(0.02 * number)
        with opscope.scope("request"):
            with opscope.scope("database"):
                await asyncio.sleep(0.025 if fixed else 0.05)
            model(batch)

    async def serve():
        await asyncio.gather(*map(handle, range(100)))

    asyncio.run(serve())


def train_in_parallel(prepare):
    model = nn.parallel.DistributedDataParallel(new_model())
    train(150, lambda *_: prepare(), model=model)


def prepare_on_rank_1(seconds):
    if dist.get_rank() == 1:
        time.sleep(seconds)


@fixable("straggler", ranks=2)
def straggler(fixed):
    train_in_parallel(lambda: prepare_on_rank_1(0 if fixed else 0.02))


@fixable("log_on_rank_0=inf", ranks=2)
def work_that_a_straggler_hides(fixed):
    def log_on_rank_0():
        time.sleep(0.008)

    train_in_parallel(lambda: prepare_on_rank_1(0.02) if dist.get_rank() == 1 else fixed or log_on_rank_0())


@fixable("communication", ranks=2)
def large_all_reduce(fixed):
    statistics = torch.zeros(1 if fixed else 4 << 20)
    train(100, lambda *_: dist.all_reduce(statistics))


def on_the_test_device(host_ms, kernel_ms, syncs):
    toy = Toy()
    opscope.start("run/0.opscope", device="events")
    x = toy.tensor()
    for _ in range(40):
        with opscope.scope("prepare"):
            until = time.perf_counter() + host_ms / 1000
            while time.perf_counter() < until:
                pass
        with opscope.scope("model"):
            for _ in range(4):
                toy.spin(x, round(kernel_ms * 250))
        if syncs:
            toy.driver.toy_synchronize(0)
        opscope.step()
    toy.driver.toy_synchronize(0)


@fixable("toy::spin=2", on_device=True)
def faster_kernels(fixed):
    on_the_test_device(5, 15 if fixed else 30, syncs=False)


@fixable("toy::spin=4", on_device=True)
def kernels_until_the_host_bounds(fixed):
    on_the_test_device(20, 7.5 if fixed else 30, syncs=False)


@fixable("prepare=4", on_device=True)
def host_work_that_the_device_hides(fixed):
    on_the_test_device(5 if fixed else 20, 30, syncs=False)


@fixable("toy::spin=3", on_device=True)
def kernels_that_the_host_hides(fixed):
    on_the_test_device(30, 5 if fixed else 15, syncs=False)


@fixable("toy::spin=2", on_device=True)
def kernels_before_a_sync(fixed):
    on_the_test_device(10, 10 if fixed else 20, syncs=True)

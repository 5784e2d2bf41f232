"""Jobs in plain PyTorch, each with one planted cause."""

import copy
import http.server
import json
import multiprocessing
import os
import pickle
import queue
import re
import signal
import subprocess
import sys
import threading
import time
import tracemalloc
import urllib.request

import numpy
import torch

import opscope
from corpus.registry import case
from corpus.training import new_model, spin, train

# ---- Time outside operators ----


@case("slow_function", "slow_metrics", "running")
def python_loop():
    def slow_metrics(*_):
        return sum(i * i for i in range(200_000))

    train(80, slow_metrics)


@case("slow_function", "sort_scores", "running")
def numpy_call():
    values = numpy.random.default_rng(0).random(300_000)

    def sort_scores(*_):
        numpy.argsort(values, kind="stable")

    train(50, sort_scores)


@case("slow_function", "keep_best", "deepcopy")
def deep_copy():
    history = [{"loss": [0.1] * 20, "name": "step"} for _ in range(700)]

    def keep_best(_, model, __):
        return copy.deepcopy((model, history))

    train(80, keep_best)


@case("slow_function", "back_up", "copying")
def tensor_copy():
    table = torch.randn(6000, 2000)

    def back_up(*_):
        return table.t().contiguous()

    train(30, back_up)


@case("slow_function", "wait_for_quota", "sleeping")
def sleep():
    def wait_for_quota(*_):
        time.sleep(0.012)

    train(80, wait_for_quota)


class SlowServer(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        time.sleep(0.015)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@case("slow_function", "report_metrics", "socket")
def socket():
    server = http.server.HTTPServer(("127.0.0.1", 0), SlowServer)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def report_metrics(*_):
        opener.open(f"http://127.0.0.1:{server.server_port}/").close()

    train(70, report_metrics)


@case("slow_function", "update_shared", "lock")
def lock():
    shared = threading.Lock()

    def flush():
        while True:
            with shared:
                time.sleep(0.03)
            time.sleep(0.001)

    def update_shared(*_):
        with shared:
            pass

    threading.Thread(target=flush, daemon=True).start()
    train(60, update_shared)


@case("slow_function", "check_temperature", "child process")
def child_process():
    def check_temperature(*_):
        subprocess.run(["sleep", "0.02"], check=True)

    train(50, check_temperature)


@case("slow_function", "log_step", "dumps")
def library_call():
    state = {f"key {number}": list(range(30)) for number in range(500)}

    def log_step(*_):
        json.dumps(state, indent=2)

    train(80, log_step)


@case("slow_function", "clean_text")
def many_small_helpers():
    helpers = []
    for number in range(12):
        scope = {"spin": spin}
        exec(compile(f"def helper_{number}():\n    spin(0.0015)", __file__, "exec"), scope)
        helpers.append(scope[f"helper_{number}"])

    def clean_text(*_):
        for helper in helpers:
            helper()

    train(70, clean_text)


@case("slow_function", "backward", "running")
def python_in_a_custom_backward():
    class Clip(torch.autograd.Function):
        @staticmethod
        def forward(_, rows):
            return rows.clone()

        @staticmethod
        def backward(_, gradient):
            spin(0.012)
            return gradient

    class Clipped(torch.nn.Module):
        def forward(self, rows):
            return Clip.apply(rows)

    train(80, model=new_model().append(Clipped()))


@case("slow_function", "tokenize")
def inference_without_steps():
    model, text = new_model(), "lorem ipsum dolor sit amet " * 4000

    def tokenize():
        return [word.lower() for word in re.split(r"(\W+)", text)]

    with torch.no_grad():
        for _ in range(120):
            tokenize()
            model(torch.randn(256, 512))


@case("slow_function", "next_batch", "lock", also="gil_contention")
def slow_producer_thread():
    ready = queue.Queue(2)
    values = numpy.random.default_rng(0).random(300_000)

    def produce():
        while True:
            ready.put(numpy.argsort(values, kind="stable"))

    def next_batch(*_):
        ready.get()

    threading.Thread(target=produce, daemon=True).start()
    train(50, next_batch)


def score_answer(_):
    spin(0.03)


@case("slow_function", "collect_rewards")
def pool_of_processes():
    with multiprocessing.get_context("fork").Pool(1) as pool:

        def collect_rewards(*_):
            pool.map(score_answer, [0])

        train(50, collect_rewards)


@case("slow_function", "log_spectral_norms", "in operators")
def costly_operators_for_logging():
    def log_spectral_norms(_, model, __):
        return torch.linalg.svdvals(model[0].weight.detach())

    train(50, log_spectral_norms)


# ---- Slow steps now and then ----


@case("outlier_step", "upload_logs", "sleeping")
def one_slow_step():
    def upload_logs():
        time.sleep(0.5)

    train(80, lambda number, *_: number == 41 and upload_logs())


@case("outlier_step", "save_checkpoint")
def checkpoints():
    extra = [{"id": number, "text": str(number)} for number in range(400_000)]

    def save_checkpoint(model):
        torch.save(model.state_dict(), "model.pt")
        with open("extra.pickle", "wb") as file:
            pickle.dump(extra, file)

    train(100, lambda number, model, _: number % 25 == 12 and save_checkpoint(model))


def evaluate(model, batches):
    with torch.no_grad():
        return sum(model(torch.randn(256, 512)).mean().item() for _ in range(batches))


@case("outlier_step", "evaluate")
def evaluation():
    train(100, lambda number, model, _: number % 20 == 10 and evaluate(model, 40))


@case("occasional_work outlier_step", "evaluate")
def evaluation_in_every_other_step():
    train(80, lambda number, model, _: number % 2 == 0 and evaluate(model, 5))


# ---- Data loading ----


class Photos(torch.utils.data.Dataset):
    def __init__(self, prepare, size=60):
        self.prepare, self.size = prepare, size

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        self.prepare()
        return torch.randn(256, 512)


def jitter_colors():
    spin(0.04)


def download_photo():
    time.sleep(0.06)


@case("data_loading", "jitter_colors", "workers", also="core_contention")
def loader_with_a_slow_transform():
    train(batches=torch.utils.data.DataLoader(Photos(jitter_colors), batch_size=None, num_workers=1))


@case("data_loading", "download_photo", "workers", also="outlier_step")
def loader_that_waits():
    train(batches=torch.utils.data.DataLoader(Photos(download_photo), batch_size=None, num_workers=2))


@case("worker_restarts data_loading", "starting", also="data_loading worker_restarts")
def loader_that_restarts_its_workers():
    loader = torch.utils.data.DataLoader(range(3), batch_size=None, num_workers=2)
    train(batches=(torch.randn(256, 512) for _ in range(15) for _ in loader))


@case("data_loading", "jitter_colors")
def loader_without_workers():
    train(batches=torch.utils.data.DataLoader(Photos(jitter_colors, 40), batch_size=None))


# ---- Threads and cores ----


@case("gil_contention", "parse_logs", also="outlier_step")
def busy_background_thread():
    def parse_logs():
        while True:
            sum(i for i in range(10_000))

    threading.Thread(target=parse_logs, daemon=True).start()
    train(25)


@case("core_contention", "other processes", also="outlier_step")
def shared_cores():
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as neighbour:
        train(100)
        neighbour.kill()


@case("core_contention", "OpenMP threads", also="outlier_step")
def too_many_threads():
    torch.set_num_threads(8 * len(os.sched_getaffinity(0)))
    train(100)


# ---- Tiny operators and debug settings ----


@case("tiny_operators", "count_matches")
def tiny_operators():
    def count_matches(_, __, out):
        return sum(int(out[row, 0] > 0) for row in range(256) for _ in range(6))

    train(60, count_matches)


@case("debug_setting", "anomaly")
def anomaly_detection():
    with torch.autograd.set_detect_anomaly(True):
        train(100)


@case("debug_setting", "tracemalloc", also="slow_function")
def tracemalloc_left_on():
    tracemalloc.start(10)
    train(60, lambda *_: [str(number) for number in range(2000)])


# ---- Growth ----


@case("slowdown", "average_loss")
def growing_python_work():
    history = []

    def average_loss(*_):
        history.extend([0.5] * 4000)
        return sum(value for value in history) / len(history)

    train(120, average_loss)


@case("slowdown", "aten::cat", also="memory_growth")
def growing_operator():
    seen = []

    def gather_outputs(*_):
        seen.append(torch.ones(60_000))
        return torch.cat(seen).shape

    train(120, gather_outputs)


def keep_outputs(kept, out):
    kept.append(out.detach().repeat(400, 1))


@case("memory_growth", "MiB a step", "until it reaches", also="slow_function slowdown")
def leak():
    kept = []
    train(120, lambda _, __, out: keep_outputs(kept, out))


@case("memory_growth", "keep_outputs", "3.9 MiB a step", also="slow_function slowdown", options={"memory": True})
def leak_with_its_line():
    kept = []
    train(120, lambda _, __, out: keep_outputs(kept, out))


# ---- Hangs and deaths ----


@case("in_flight", "wait_for_teacher", "SIGKILL", "lock")
def deadlock_then_killed():
    def wait_for_teacher():
        threading.Timer(1, lambda: os.kill(os.getpid(), signal.SIGKILL)).start()
        threading.Event().wait()

    train(50, lambda number, *_: number == 40 and wait_for_teacher())


@case("in_flight", "hung", "poll_for_file", options={"hang": "500ms"}, reads="run.hang-1.opscope")
def hang():
    def poll_for_file():
        for _ in range(30):
            time.sleep(0.05)

    train(50, lambda number, *_: number == 40 and poll_for_file())


@case("in_flight", "check_loss", "ValueError")
def exception():
    def check_loss(number, *_):
        if number == 40:
            raise ValueError("the loss is NaN")

    try:
        train(50, check_loss)
    except ValueError:
        sys.excepthook(*sys.exc_info())


# ---- Ranks ----


def run_rank(rank):
    def log_to_dashboard(*_):
        if rank == 1:
            spin(0.03)

    opscope.start(f"ranks/{rank}.opscope")
    torch.distributed.init_process_group("gloo", store=torch.distributed.FileStore("store", 2), rank=rank, world_size=2)
    train(50, log_to_dashboard, model=torch.nn.parallel.DistributedDataParallel(new_model()))
    opscope.stop()


@case("straggler", "rank 1", "log_to_dashboard", also="communication core_contention", reads="ranks")
def late_rank():
    opscope.stop()
    os.mkdir("ranks")
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.multiprocessing.start_processes(run_rank, nprocs=2, start_method="fork")

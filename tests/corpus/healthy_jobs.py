"""Jobs in plain PyTorch that have nothing to fix."""

import asyncio
import concurrent.futures
import http.server
import logging
import queue
import threading
import time

import torch
from torch import nn

import opscope
from corpus.registry import case
from corpus.training import new_model, train


@case()
def plain_training():
    train(150)


@case()
def adam():
    train(150, make_optimizer=torch.optim.AdamW)


@case()
def convolutions():
    layers = [nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.Conv2d(32, 32, 3), nn.AdaptiveAvgPool2d(1)]
    train(batches=[torch.randn(16, 3, 32, 32)] * 80, model=nn.Sequential(*layers))


@case()
def attention():
    train(batches=[torch.randn(8, 64, 128)] * 60, model=nn.TransformerEncoderLayer(128, 4, 512, batch_first=True))


@case()
def idle_threads():
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        list(pool.map(time.sleep, [0.01] * 20))
        server = http.server.HTTPServer(("127.0.0.1", 0), http.server.BaseHTTPRequestHandler)
        for target in (threading.Event().wait, server.serve_forever):
            threading.Thread(target=target, daemon=True).start()
        train(150)


@case()
def heartbeat_thread():
    def heartbeat():
        while True:
            torch.ones(1000).sum().item()
            time.sleep(0.05)

    threading.Thread(target=heartbeat, daemon=True).start()
    train(150)


@case()
def loader_that_keeps_up():
    loader = torch.utils.data.DataLoader(range(100), batch_size=None, num_workers=1)
    train(batches=(torch.randn(512, 512) for _ in range(2) for _ in loader))


@case()
def small_model_with_a_scheduler():
    model = nn.Sequential(nn.Linear(256, 256), nn.ReLU(), nn.Linear(256, 10))
    optimizer = torch.optim.AdamW(model.parameters())
    scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 600)
    for _ in range(600):
        model(torch.randn(256, 256)).square().mean().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1), optimizer.step(), scheduler.step(), optimizer.zero_grad()


@case()
def light_logging():
    logging.basicConfig(filename="log.txt", level=logging.INFO, force=True)
    train(150, lambda number, _, out: logging.info("step %d: %f", number, out.mean().item()))


@case()
def inference():
    model = new_model()
    with torch.inference_mode():
        for _ in range(400):
            model(torch.randn(256, 512))


@case()
def idle_asyncio_server():
    model = new_model()

    async def serve():
        for _ in range(40):
            await asyncio.sleep(0.03)
            with opscope.scope("request"), torch.no_grad():
                model(torch.randn(256, 512))

    asyncio.run(serve())


@case()
def idle_server_with_a_queue():
    model, requests = new_model(), queue.Queue()

    def send():
        for number in range(40, -1, -1):
            time.sleep(0.03)
            requests.put(number)

    threading.Thread(target=send).start()
    while requests.get():
        with torch.no_grad():
            model(torch.randn(256, 512))


@case()
def cache_that_fills_and_stays():
    cache = {}
    train(150, lambda number, _, out: cache.setdefault(number % 20, out.detach().repeat(300, 1)))


@case()
def reads_through_a_mapped_file():
    with open("data.bin", "wb") as file:
        for _ in range(150):
            file.write(bytes(1 << 20))
    data = torch.from_file("data.bin", size=150 << 18).view(150, -1)
    train(150, lambda number, *_: data[number, ::256].sum())


@case(options={"mode": "flight", "memory": True})
def flight_mode_with_memory():
    train(150)

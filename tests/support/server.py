"""A FastAPI server in which one request in a hundred is slow, and three clients that use it at once."""

import asyncio
import http.client
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import fastapi
import torch
import uvicorn

import opscope
from support.jobs import wait_for

STYLES = ("threads", "async", "executor")
ROWS = torch.ones(128, 128)


def read_from_disk():
    time.sleep(0.4)


def rerank():
    end = time.thread_time() + 0.4
    while time.thread_time() < end:
        sum(range(2000))


def long_prompt():
    end, rows = time.thread_time() + 0.4, torch.ones(700, 700)
    while time.thread_time() < end:
        rows @ rows


CAUSES = (read_from_disk, rerank, long_prompt)


def cause_of(number):
    return CAUSES[number // 100 % len(CAUSES)] if number % 100 == 50 else None


def answer(number):
    if cause := cause_of(number):
        cause()
    return float((ROWS @ ROWS).relu().sum())


def make_app():
    app = fastapi.FastAPI()

    @app.middleware("http")
    async def trace(request, call_next):
        with opscope.scope("request", id=int(request.query_params["number"])):
            return await call_next(request)

    @app.get("/threads")
    def on_a_worker_thread(number: int):
        return answer(number)

    @app.get("/async")
    async def on_the_event_loop(number: int):
        await asyncio.sleep(0.001)
        return answer(number)

    @app.get("/executor")
    async def handed_to_a_thread(number: int):
        return await asyncio.to_thread(answer, number)

    return app


def ask(port, style, numbers):
    client = http.client.HTTPConnection("127.0.0.1", port)
    for number in numbers:
        client.request("GET", f"/{style}?number={number}")
        assert float(client.getresponse().read()) == 128**3
    client.close()


def serve(style, requests):
    """Serves the requests numbered from 0, and returns the causes of the slow ones by their numbers."""
    server = uvicorn.Server(uvicorn.Config(make_app(), log_level="error", timeout_keep_alive=600))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=[[listener]])
        thread.start()
        try:
            wait_for(lambda: server.started)
            port, numbers = listener.getsockname()[1], iter(range(requests))
            with ThreadPoolExecutor(3) as clients:
                list(clients.map(lambda _: ask(port, style, numbers), range(3)))
        finally:
            server.should_exit = True
            thread.join()
    return {number: cause_of(number).__name__ for number in range(requests) if cause_of(number)}


def named_in(findings):
    """Returns the function that `explain` blames for each slow request, by the request's id."""
    return {step["args"]["id"]: finding.get("function") for finding in findings for step in finding.get("steps", [])}

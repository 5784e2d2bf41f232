"""Requests as steps: their arguments, the slow ones and their causes, and a server that is idle."""

import asyncio
import shlex
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

import opscope
from support import server
from support.commands import ROOT, cli, counts, info, steps_of
from support.jobs import wait_for
from support.planted import Job, explained
from support.traces import exported


class Unprintable:
    def __str__(self):
        raise RuntimeError


def test_a_scopes_arguments_reach_every_output_and_do_not_split_its_row():
    given = {"id": 41, "tenant": 'a"<b>\x1b[2J', "share": 0.25, "cached": True, "huge": 2**70, "path": Path("a/b")}
    with opscope.profile("run.opscope"):
        for arguments in (given, {"id": -1, "bad": Unprintable(), "nan": float("nan"), "long": "é" * 9000}):
            with opscope.scope("request", **arguments):
                torch.ones(1)
    stored = {**given, "huge": str(2**70), "path": "a/b"}
    first, second = steps_of("run.opscope", "--unit", "request")
    assert first["args"] == stored
    assert second["args"]["bad"] == "<Unprintable>" and second["args"]["long"] == "é" * 500 + "..."
    assert exported("run.opscope").named("request")[0].args.items() >= stored.items()
    assert counts("run.opscope")["request"] == 2
    assert "\x1b" not in cli("summary", "run.opscope", "--unit", "request", "--by", "step").stdout


@pytest.mark.parametrize("mode", ["flight", "stats"])
def test_scopes_with_arguments_in_tasks_are_counted_in_every_mode(mode):
    @opscope.scope("request", kind="decorated")
    async def handle():
        await asyncio.sleep(0)
        torch.ones(1)

    async def main():
        await asyncio.gather(*[handle() for _ in range(50)])

    with opscope.profile("run.opscope", mode=mode):
        asyncio.run(main())
    assert counts("run.opscope").items() >= {"request": 50, "aten::ones": 50}.items()
    assert info("run.opscope")["warnings"] == []


def on_threads(count):
    def handle(number):
        with opscope.scope("handle", id=number):
            for _ in range(number + 1):
                time.sleep(0.001)
                torch.ones(1)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(handle, range(count)))


def in_tasks(count):
    async def work():
        await asyncio.sleep(0.001)
        torch.ones(1)

    async def handle(number):
        with opscope.scope("handle", id=number):
            for turn in range(number + 1):
                await [work, lambda: asyncio.create_task(work()), lambda: asyncio.to_thread(torch.ones, 1)][turn % 3]()

    async def main():
        await asyncio.gather(*map(handle, range(count)))

    asyncio.run(main())


@pytest.mark.parametrize("serve", [on_threads, in_tasks])
def test_each_of_several_overlapping_calls_owns_only_its_own_operators(serve):
    with opscope.profile("run.opscope"):
        serve(8)
    rows = steps_of("run.opscope", "--unit", "handle")
    assert sorted(row["args"]["id"] for row in rows) == list(range(8))
    for row in rows:
        own = counts("run.opscope", "--unit", "handle", "--steps", row["step"])
        assert (own["handle"], own["aten::ones"]) == (1, row["args"]["id"] + 1)


def test_a_stored_recording_keeps_its_requests_and_their_owners():
    """It was made by in_tasks(4)."""
    path = ROOT / "tests/data/format-1-requests.opscope"
    assert [row["args"] for row in steps_of(path, "--unit", "handle")] == [{"id": number} for number in range(4)]
    assert counts(path, "--unit", "handle", "--steps", 2)["aten::ones"] == 3


def test_following_tasks_leaves_asyncio_as_it_was():
    async def fail():
        with opscope.scope("request"):
            await asyncio.sleep(0)
            await asyncio.to_thread(divmod, 1, 0)

    before = dict(vars(asyncio.SelectorEventLoop))
    with opscope.profile("run.opscope"), pytest.raises(ZeroDivisionError):
        asyncio.run(fail())
    assert dict(vars(asyncio.SelectorEventLoop)) == before


def test_the_slow_request_is_found_though_the_job_marks_steps_from_two_threads():
    lengths_ns = {}

    def handle(number):
        begin_ns = time.perf_counter_ns()
        with opscope.scope("request", id=number):
            torch.ones(1)
            time.sleep(1 if number == 50 else 0.005)
        lengths_ns[number] = time.perf_counter_ns() - begin_ns
        opscope.step()

    with opscope.profile("run.opscope"), ThreadPoolExecutor(2) as pool:
        list(pool.map(handle, range(150)))
    result = explained("run.opscope")
    assert 1e9 <= result["steps"]["slowest"]["total_ns"] <= max(lengths_ns.values())
    assert 5e6 <= result["steps"]["p50_ns"] <= result["steps"]["p99_ns"] <= sorted(lengths_ns.values())[-2]
    assert server.named_in(result["findings"])[50].endswith("handle")


@pytest.mark.parametrize("style", server.STYLES)
def test_each_slow_request_of_a_fastapi_server_is_named_with_its_cause(style):
    """A stalled machine makes other requests slow too, so only `make test-requests` checks that no other is named."""
    with opscope.profile("run.opscope"):
        planted = server.serve(style, 300)
    assert len(steps_of("run.opscope")) == 300
    named = server.named_in(explained("run.opscope")["findings"])
    assert planted.keys() <= named.keys()
    assert all(number in planted for number, function in named.items() if function in planted.values())


def test_an_idle_server_is_neither_slow_nor_hung():
    lengths_s = []
    with opscope.profile("run.opscope", mode="flight", hang="400ms", slow_step="400ms"):
        for number in range(30):
            time.sleep(1 if number in (10, 20) else 0)
            begin = time.monotonic()
            with opscope.scope("request", id=number):
                torch.ones(1)
            opscope.step()
            lengths_s.append(time.monotonic() - begin)
    result = explained("run.opscope")
    assert result["between_steps"]["idle_ns"] > 2e9 and result["split"]["total_ns"] < 1e9 * sum(lengths_s)
    assert all(lengths_s[number] > 0.002 for number in server.named_in(result["findings"]))
    assert [path.name for path in Path().iterdir()] == ["run.opscope"] or max(lengths_s) > 0.2


def test_a_request_that_hangs_is_still_a_hang():
    with opscope.profile("run.opscope", hang="100ms"):
        with opscope.scope("request", id=1):
            torch.ones(1)
        with opscope.scope("request", id=2):
            wait_for(Path("run.hang-1.opscope").exists)
    assert [span["name"] for span in info("run.hang-1.opscope")["in_flight"]] == ["request"]


@pytest.mark.parametrize("limit", ["300ms", "20x"])
def test_a_slow_call_of_a_scope_is_caught_in_a_snapshot(limit):
    lengths_s = []
    with opscope.profile("run.opscope", mode="flight", slow_scope=f"db:query:{limit}"):
        for number in range(10):
            with opscope.scope("other"):
                time.sleep(0.4 if number == 7 else 0)
            begin = time.monotonic()
            with opscope.scope("db:query", id=number):
                time.sleep(max(0.4, 21 * sorted(lengths_s)[5]) if number == 9 else 0.015)
            lengths_s.append(time.monotonic() - begin)
    snapshots = sorted(Path().glob("run.slow-scope-*.opscope"))
    assert 1 <= len(snapshots) <= sum(length > 0.3 for length in lengths_s)
    assert "db:query was slow" in info(snapshots[-1])["metadata"]["snapshot"]
    assert steps_of(snapshots[-1], "--unit", "db:query")[-1]["args"] == {"id": 9}


@pytest.mark.parametrize("value", ["request", "200ms", ":3x", "request:fast"])
def test_a_slow_scope_that_makes_no_sense_is_refused(value):
    with pytest.raises(ValueError, match=r"slow_scope cannot be.*request:"):
        opscope.start("run.opscope", slow_scope=value)


def test_a_servers_routes_are_all_requests_and_each_is_judged_among_its_own_kind():
    job = Job()
    for number in range(90):
        route, length_us = [("GET /health", 100), ("POST /embed", 4000), ("POST /chat", 300_000)][number % 3]
        with job.span(route, id=number):
            job.wait(1)
            job.run("aten::mm", length_us)
            if number == 40:
                job.run("aten::sort", 60_000)
        job.wait(1000)
    assert [row["args"]["scope"] for row in steps_of(job.save())] == ["GET /health", "POST /embed", "POST /chat"] * 30
    (finding,) = explained("trace.json")["findings"]
    assert (finding["steps"][0]["args"], finding["cost_ns"]) == ({"scope": "POST /embed", "id": 40}, 60_000_000)


@pytest.mark.parametrize("part", [[], ["--from", "25ms"]])
def test_the_flags_in_the_advice_select_the_slow_request(part):
    job = Job()
    for number in range(40):
        with job.span("request", id=number):
            job.wait(1)
            job.run("aten::mm", 500_000 if number == 30 else 1000)
        job.wait(1000)
    (finding,) = explained(job.save(), *part)["findings"]
    flags = shlex.split(finding["advice"].split("`")[1])
    assert [row["args"] for row in steps_of("trace.json", *flags)] == [{"id": 30}]


def test_requests_that_wait_for_a_batching_thread_are_told_what_it_was_doing():
    def reload_weights():
        time.sleep(0.6)

    def run_batch(number):
        torch.ones(1)
        return reload_weights() if number == 40 else time.sleep(0.002)

    def handle(number):
        with opscope.scope("request", id=number):
            batcher.submit(run_batch, number).result()

    with opscope.profile("run.opscope"), ThreadPoolExecutor(1) as batcher, ThreadPoolExecutor(3) as pool:
        list(pool.map(handle, range(80)))
    findings = explained("run.opscope")["findings"]
    assert any("reload_weights" in finding["evidence"] for finding in findings if 40 in server.named_in([finding]))

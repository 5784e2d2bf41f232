"""What `opscope view` sends, against the spans that to_pandas() gives, and what it refuses."""

import os
import random
import signal
import socket
import stat
import time
import urllib.parse
from pathlib import Path

import pytest
import torch

import opscope
from support import perfetto
from support.browser import training
from support.commands import ROOT, cli, counts
from support.jobs import fork, on_thread, status_of, wait_for
from support.servers import ask, fetch, serving, viewing


def record_bursts():
    """Enough spans for three levels of tiles, in bursts, beside a thread with few."""
    tensors = [torch.ones(1)] * 999
    with opscope.profile("run.opscope", stack_rate=0), opscope.scope("whole"):
        for burst in range(6):
            with opscope.scope("burst", number=burst):
                for _ in range(3 + 9 * burst):
                    torch._foreach_zero_(tensors)
            on_thread(torch.rand, 1)
            os.sched_yield() if burst % 2 else wait_for(iter([0, 0, 0, 1]).__next__)
    return opscope.load("run.opscope").to_pandas()


def blocks_of(picture):
    """Yields each block of a thread as (tid, depth, begin, end, name, count)."""
    tids = {track["index"]: track["tid"] for track in picture["tracks"] if track["kind"] == 0}
    for track, depth, begin, length, name, *_, count in picture["spans"]:
        if track in tids:
            yield tids[track], depth, begin, begin + length, picture["texts"][name], count


def test_any_picture_is_small_and_true_to_the_spans():
    spans = record_bursts()
    choose = random.Random(0)
    assert len(spans) > 150_000
    with viewing("run.opscope") as url:
        end = ask(url, "outline")["to_ns"]
        whole = ask(url, "picture", from_=0, to=end + 1, pixels=1000, process="all")
        assert sum(count for *_, count in blocks_of(whole)) == len(spans)
        for _ in range(40):
            middle, half = int(spans.begin_ns[choose.randrange(len(spans))]), int(10 ** choose.uniform(2, 8))
            begin, end = max(middle - half, 0), middle + half
            blocks = list(blocks_of(ask(url, "picture", from_=begin, to=end, pixels=500, process=0)))
            shown = spans[(spans.end_ns >= begin) & (spans.begin_ns < end)]
            resolution = 2 * (end - begin) / 500
            for (tid, depth), row in shown.groupby(["tid", "depth"]):
                own = sorted(block[2:] for block in blocks if block[:2] == (tid, depth))
                assert len(own) <= 503
                long = row[row.duration_ns > resolution]
                assert {*zip(long.begin_ns, long.end_ns, long.name, strict=True)} <= {b[:3] for b in own if b[3] == 1}
                # A block at an edge may also hold spans from just outside the window.
                inside = [block for block in own if block[0] >= begin and block[1] < end]
                firsts = row.begin_ns.searchsorted([block[0] for block in inside])
                lasts = row.end_ns.searchsorted([block[1] for block in inside], side="right")
                assert [block[3] for block in inside] == list(lasts - firsts)
                assert sum(block[3] for block in own) >= len(row)


def test_a_search_counts_the_whole_run_and_visits_each_match_in_order():
    spans = record_bursts()
    with viewing("run.opscope") as url:
        for words, name in (("ATEN::RAND", "aten::rand"), ("burst", "burst")):
            wanted = spans[spans.name == name].sort_values("end_ns")
            found = ask(url, "search", words=words)
            assert (found["count"], found["total_ns"]) == (len(wanted), wanted.duration_ns.sum())
            for go, order in (("next", 1), ("previous", -1)):
                place, visited = {"track": 0, "depth": 0, "begin": 0, "end": 0}, []
                for _ in range(len(wanted) + 1):
                    place = ask(url, "search", words=words, go=go, **place)["found"]
                    visited.append(place["begin"])
                assert visited[:-1] == list(wanted.begin_ns)[::order] and visited[-1] == visited[0]
        found = ask(url, "search", words="number=4", go="longest")["found"]
        assert found["begin"] == spans.begin_ns[spans.args == '{"number":4}'].item()
        assert "number: 4" in ask(url, "details", **found)["lines"]


def test_a_search_for_a_number_finds_that_request_alone():
    with opscope.profile("run.opscope", stack_rate=0):
        for number in range(45):
            with opscope.scope("request", id=number):
                torch.ones(1)
    with viewing("run.opscope", "--unit", "request") as url:
        found = {
            words: ask(url, "search", words=words)["count"] for words in ("id=4", "step 4", "request 4", "request")
        }
    assert found == {"id=4": 1, "step 4": 1, "request 4": 1, "request": 45}


def test_the_finding_of_a_killed_job_and_its_unfinished_step_lead_to_its_last_silence():
    def job():
        opscope.start("run.opscope")
        for _ in range(5):
            torch.ones(1)
            opscope.step()
        time.sleep(1.5)
        os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(fork(job)) == -signal.SIGKILL
    with viewing("run.opscope") as url:
        wait_for(lambda: ask(url, "status")["report_version"])
        report = ask(url, "report")
        last_step = ask(url, "search", words="step 5", go="longest")["found"]
    assert report["places"][0]["end"] >= report["duration_ns"] == last_step["end"]


def test_a_stretch_has_the_table_of_summary_and_downloads_for_perfetto():
    with viewing(training().save()) as url:
        stretch = ask(url, "stretch", from_=10_000_000, to=30_000_000, process=0)
        status, body = fetch(f"{url}download?from=10000000&to=30000000")
    expected = counts("trace.json", "--from=10ms", "--to=30ms")
    assert {stretch["texts"][row["name"]]: row["count"] for row in stretch["operators"]} == expected
    Path("stretch.pftrace").write_bytes(body)
    relus = perfetto.query("stretch.pftrace", "select count(*) from slice where name = 'aten::relu'")
    assert (status, relus, expected["aten::relu"]) == (200, [[[6]]], 6)


def test_only_the_token_on_a_local_name_gets_anything():
    Path("secret.txt").write_text("secret")
    with viewing(training().save()) as url, serving("view", "trace.json", "--no-browser") as other:
        parts = urllib.parse.urlsplit(url)
        root = f"http://{parts.netloc}"
        assert parts.hostname == "127.0.0.1" and len(parts.path) > 32
        for path in ("/", "/status", parts.path[:-2] + "/", urllib.parse.urlsplit(other).path + "status"):
            assert fetch(root + path)[0] == 403
        assert fetch(url, Host="example.com")[0] == 403
        assert fetch(url, Host="localhost:9999")[0] == 200  # Through a tunnel.
        for path in ("secret.txt", "../secret.txt", "%2e%2e/secret.txt", "trace.json"):
            assert fetch(url + path)[0] in (403, 404)
        listening = [line.split()[1] for line in Path("/proc/net/tcp").read_text().splitlines() if " 0A " in line]
        assert [address for address in listening if address.endswith(f":{parts.port:04X}")] == [
            f"0100007F:{parts.port:04X}"
        ]


def test_bad_requests_are_refused_while_clients_stall():
    with viewing(training().save()) as url:
        parts = urllib.parse.urlsplit(url)
        stalled = [socket.create_connection((parts.hostname, parts.port)) for _ in range(30)]
        stalled[0].send(b"GET /")
        for query in ("", "from=5&to=1", "from=x&to=1", "from=0&to=9&pixels=0", "from=0&to=9&pixels=9&process=7"):
            assert fetch(f"{url}picture?{query}")[0] == 400
        assert fetch(f"{url}picture?from=0&to=9&pixels=99999999&process=0")[0] == 400
        assert fetch(f"{url}details?track=99&depth=0&begin=0&end=1")[0] == 400
        assert fetch(f"{url}stretch?from=99999999999&to=999999999999&process=0")[0] == 400
        head = f"{parts.path} HTTP/1.1\r\nHost: localhost\r\n"
        for request in (
            f"POST {head}\r\n",
            f"GET {head}Content-Length: 9999999999\r\n\r\n",
            f"GET {head}Long: {'x' * 20_000}\r\n\r\n",
            "\0\xff nonsense\r\n\r\n",
        ):
            with socket.create_connection((parts.hostname, parts.port), timeout=60) as client:
                client.sendall(request.encode())
                assert int(client.recv(100).split()[1]) >= 400
        with socket.create_connection((parts.hostname, parts.port)) as hasty:
            hasty.sendall(f"GET {parts.path}download?from=0&to=99999999 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        assert fetch(f"{url}download?from=0&to=99999999")[0] == 200


def test_the_second_view_takes_the_cache_unless_the_input_or_the_cache_has_changed():
    def relus():
        with viewing("trace.json") as url:
            return ask(url, "search", words="relu")["count"], ask(url, "report")["spans"]

    def kept():
        return {path.suffix: path.stat().st_ino for path in Path("cache/views").iterdir()}

    job = training()
    job.save()
    first, files = relus(), kept()
    assert first[0] == 21 and set(files) == {".index", ".report", ".path"}
    assert stat.S_IMODE(Path("cache/views").stat().st_mode) == 0o700
    assert (relus(), kept()) == (first, files)
    os.truncate(next(Path("cache/views").glob("*.index")), 100)
    assert relus() == first
    job.run("aten::relu", 100)
    job.save()
    assert relus() == (22, first[1] + 1)


def test_a_growing_recording_is_followed():
    with opscope.profile("run.opscope"):
        torch.rand(1)
        with viewing("run.opscope") as url:
            assert ask(url, "status")["is_growing"] and ask(url, "search", words="aten::rand")["count"] == 1
            torch.rand(1)
            wait_for(lambda: ask(url, "status") and ask(url, "search", words="aten::rand")["count"] == 2)
            opscope.stop()
            wait_for(lambda: not ask(url, "status")["is_growing"])


@pytest.mark.parametrize("path", ["tests/data/foreign/paddle-cpu.pb", "stats"])
def test_other_inputs_have_a_report(path):
    with opscope.profile("stats.opscope", mode="stats"):
        torch.rand(1)
    with viewing("stats.opscope" if path == "stats" else ROOT / path) as url:
        assert ask(url, "status")["error"] == "" and ask(url, "report")["operators"]
        assert (ask(url, "outline")["to_ns"] > 0) == (path != "stats")


def test_a_bad_input_or_a_taken_port_is_a_clear_error():
    assert "absent.opscope" in cli("view", "absent.opscope", status=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("view", training().save(), "--port", taken.getsockname()[1], status=1)
    assert "cannot listen" in done.stderr and done.stdout == ""


def test_a_server_that_is_ended_as_soon_as_it_has_an_address_ends_well():
    for command in (("view", training().save(), "--no-browser"), ("metrics", os.getpid(), "--listen", "127.0.0.1:0")):
        for _ in range(25):
            with serving(*command) as url:  # It checks the exit status.
                assert url.startswith("http://127.0.0.1:")


def test_the_browser_gets_the_address_in_a_private_file():
    Path("browser").write_text('#!/bin/sh\ncp -p "$1" copy && echo "$@" > words && mv words given\n')
    Path("browser").chmod(0o755)
    with serving("view", training().save(), BROWSER="./browser") as url:
        wait_for(Path("given").exists)
        assert url in Path("copy").read_text() and stat.S_IMODE(Path("copy").stat().st_mode) == 0o600
    assert not Path(Path("given").read_text().strip()).exists()

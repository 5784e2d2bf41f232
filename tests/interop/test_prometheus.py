"""`opscope metrics` under promtool, and scraped by a real Prometheus on 127.0.0.1."""

import contextlib
import json
import os
import socket
import subprocess
import time
from pathlib import Path

import pytest
import torch

import opscope
from docs import pages
from support.commands import cli, run
from support.interop import needs_interop
from support.jobs import wait_for
from support.servers import ask, serving

pytestmark = needs_interop


def work(steps):
    for batch in torch.utils.data.DataLoader(torch.ones(steps, 4)):
        with opscope.scope('request "x"\\\n'):
            batch.exp()
            time.sleep(0.021)
        opscope.step()


@pytest.mark.parametrize("mode", ["trace", "flight", "stats"])
def test_promtool_has_no_complaint(mode):
    with opscope.profile("run.opscope", mode=mode, memory=mode != "stats"):
        work(3)
        text = cli("metrics", os.getpid()).stdout
    assert "aten::exp" in text and run("promtool", "check", "metrics", input=text).stderr == ""


def test_prometheus_scrapes_it_and_answers_the_queries_of_the_docs():
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def values(query):
        with contextlib.suppress(OSError, AssertionError):  # It is still starting.
            return [
                float(one["value"][1])
                for one in ask(f"http://{address}/api/v1/", "query", query=query)["data"]["result"]
            ]

    with opscope.profile("run.opscope"), serving("metrics", os.getpid(), "--listen", "127.0.0.1:0") as url:
        scrape = {"job_name": "job", "scrape_interval": "1s", "static_configs": [{"targets": [url.split("/")[2]]}]}
        Path("prometheus.yml").write_text(json.dumps({"scrape_configs": [scrape]}))
        command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=data"]
        with subprocess.Popen([*command, f"--web.listen-address={address}"]) as prometheus:
            try:
                work(1)
                wait_for(lambda: values("opscope_step") == [1])
                work(50)
                wait_for(lambda: values('opscope_operator_calls_total{operator="aten::exp"}') == [51])
                queries = [span.text for span in pages.pieces("inline") if "rate(opscope_" in span.text]
                (p99,), (waiting,), busiest = map(values, queries)
                assert p99 > 0.02 and 0 < waiting < 1 and len(busiest) == 5
                assert values("opscope_request_duration_seconds_count") == [51]
            finally:
                prometheus.terminate()

"""Starts the commands that serve HTTP, on 127.0.0.1, and asks them."""

import contextlib
import json
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from support.commands import OPSCOPE, environment
from support.jobs import wait_for

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def serving(*arguments, **variables):
    """Yields the address that the command prints first. The command must end well when it is told to."""
    env = environment(OPSCOPE_CACHE=Path("cache").absolute(), **variables)
    with subprocess.Popen([OPSCOPE, *map(str, arguments)], stdout=subprocess.PIPE, text=True, env=env) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.terminate()
    assert server.returncode == 0


def fetch(url, method="GET", data=None, **headers):
    """Returns the status and the body."""
    try:
        with _DIRECT.open(urllib.request.Request(url, data, headers, method=method), timeout=120) as response:
            return response.status, response.read()
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def ask(url, name, **query):
    status, body = fetch(f"{url}{name}?{urllib.parse.urlencode({k.rstrip('_'): v for k, v in query.items()})}")
    assert status == 200, body
    return json.loads(body)


@contextlib.contextmanager
def viewing(*inputs):
    """Yields the viewer's address, once it has read everything."""
    with serving("view", *inputs, "--no-browser") as url:
        wait_for(lambda: not ask(url, "status")["work"], 300)
        yield url

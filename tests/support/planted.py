"""Builds traces in torch.profiler's format, in which the test chooses every time. Times are in microseconds."""

import contextlib
import json
from pathlib import Path

from support.commands import cli

LOADER = "enumerate(DataLoader)#_SingleProcessDataLoaderIter.__next__"


def explained(*arguments):
    return json.loads(cli("explain", *arguments, "--json").stdout)


def predicted(*arguments):
    return json.loads(cli("whatif", *arguments, "--json").stdout)


class Job:
    """Host threads that take turns, and streams that run what they launch in order."""

    def __init__(self, pid=100):
        self.pid = pid
        self.tid = 1
        self.now = 1000
        self.events = []
        self.free_at = {}
        self.facts = {}  # The file's other keys.

    def add(self, name, category, begin, length, tid=None, **args):
        pid = 0 if "stream" in args else self.pid
        event = {"ph": "X", "name": name, "cat": category, "pid": pid, "ts": begin, "dur": length}
        self.events.append({**event, "tid": tid or self.tid, "args": args})

    def wait(self, length):
        self.now += length

    @contextlib.contextmanager
    def span(self, name, category="user_annotation", **args):
        begin = self.now
        yield
        self.add(name, category, begin, self.now - begin, **args)

    def run(self, name, length, category="cpu_op", **args):
        with self.span(name, category, **args):
            self.wait(length)

    def steps(self, count, first=10):
        for number in range(first, first + count):
            with self.span(f"ProfilerStep#{number}"):
                yield number

    def launch(self, name, length, category="kernel", stream=7, operator=None, **args):
        """The launch takes 10 us on the host. The work begins after that, as soon as the stream is free."""
        correlation = len(self.events) + 1
        with self.span("aten::mm", "cpu_op", **operator or {}):
            self.run("cudaLaunchKernel", 10, "cuda_runtime", correlation=correlation)
        begin = max(self.now, self.free_at.get(stream, 0))
        self.add(name, category, begin, length, tid=stream, device=0, stream=stream, correlation=correlation, **args)
        self.free_at[stream] = begin + length

    def drain(self):
        self.run("cudaStreamSynchronize", max(1, max(self.free_at.values()) - self.now), "cuda_runtime")

    def make_wait(self, stream, other, is_named=True):
        """Makes `stream` wait for what `other` has been given so far. Older profilers do not name the two."""
        record, wait = len(self.events) + 1, len(self.events) + 2
        self.run("cudaEventRecord", 2, "cuda_runtime", correlation=record)
        self.run("cudaStreamWaitEvent", 2, "cuda_runtime", correlation=wait)
        if is_named:
            event = {"wait_on_stream": other, "wait_on_cuda_event_record_corr_id": record, "correlation": wait}
            self.add("Stream Wait Event", "cuda_sync", self.now - 1, 1, tid=stream, device=0, stream=stream, **event)
        self.free_at[stream] = max(self.free_at.get(stream, 0), self.free_at.get(other, 0))

    def save(self, path="trace.json"):
        Path(path).write_text(json.dumps({"traceEvents": self.events, **self.facts}))
        return path

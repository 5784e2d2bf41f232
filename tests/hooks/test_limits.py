"""What a fixed limit cuts or leaves out is counted, and every reader says so."""

import json
import os
import signal
from pathlib import Path

import pytest
import torch
from torch import nn

import opscope
from support.commands import cli, counts, info, rows, run
from support.jobs import fork, status_of, wait_for

X = torch.ones(1)
PLACES = 1500
PADDING = "x" * 900  # Long names use up the room sooner.


def in_child(work, **options):
    """The room for names is never freed in a process, so a child process uses it up."""

    def job():
        with opscope.profile("run.opscope", **options):
            work()

    return status_of(fork(job))


def hits_of(work, **options):
    assert in_child(work, **options) == 0
    return info("run.opscope")["limit_hits"]


def run_at_many_places():
    names = {"X": X}
    exec(f"def f{PADDING}():\n" + " X.neg()\n" * PLACES, names)
    for _ in range(2):
        names[f"f{PADDING}"]()


def without_stack(path):
    return rows(path, "--by", "line")["(no Python stack)"]["count"]


def test_operators_that_find_no_room_for_their_frames_are_counted_by_every_reader():
    hits = hits_of(lambda: (run_at_many_places(), opscope.snapshot("snapshot.opscope")), stacks=True)
    lost = without_stack("run.opscope")
    assert hits == info("snapshot.opscope")["limit_hits"] == {"frames": lost} and 0 < lost <= 2 * PLACES
    warning = f"run.opscope: {lost:,} operators got no Python stack"
    for command in (["info"], ["summary"], ["explain"], ["diff", "snapshot.opscope"]):
        done = cli(*command, "run.opscope", "--json")
        assert warning in done.stderr and warning in json.loads(done.stdout)["warnings"][-1]
    for output in ("out.json", "out.pb", "out.html"):
        assert warning in cli("export", "run.opscope", "-o", output).stderr
    assert info("out.json")["limit_hits"] == info("out.pb")["limit_hits"] == {"before_export": lost}
    assert warning in Path("out.html").read_text()
    with pytest.warns(RuntimeWarning, match=warning):
        opscope.load("run.opscope").summary()


@pytest.mark.parametrize("mode", ["trace", "flight"])
def test_the_count_survives_a_kill_and_the_ring_to_within_half(mode):
    def work():
        for _ in range(1000):
            with opscope.scope("x" * 5000):
                pass
        for _ in range(20_000):
            X.neg()
        os.kill(os.getpid(), signal.SIGKILL)

    assert in_child(work, mode=mode, buffer="128KiB" if mode == "flight" else None) == -signal.SIGKILL
    assert (info("run.opscope")["overwritten"] > 1000) == (mode == "flight")
    assert "at least 512 names or texts had the end cut off" in cli("summary", "run.opscope").stderr


def test_a_count_in_the_live_file_replaces_an_earlier_one_in_the_recording():
    def work():
        for _ in range(2):
            with opscope.scope("x" * 5000):
                pass
            wait_for(lambda: b"limit_hits" in Path("run.opscope").read_bytes())
        os.kill(os.getpid(), signal.SIGKILL)

    assert in_child(work) == -signal.SIGKILL
    assert info("run.opscope")["limit_hits"] == {"long_text": 2}


def test_the_next_recording_counts_from_nothing():
    with opscope.profile("first.opscope"), opscope.scope("x" * 5000):
        pass
    with opscope.profile("second.opscope"):
        X.neg()
    assert [info(f"{name}.opscope")["limit_hits"] for name in ("first", "second")] == [{"long_text": 1}, {}]


class Negate(nn.Module):
    def forward(self, x):
        return x.neg()


def test_module_calls_that_find_no_room_for_their_names_are_counted():
    model = nn.Sequential()
    for number in range(2500):
        model.add_module(f"{PADDING}{number}", Negate())
    hits = hits_of(lambda: model(model(X)), modules=True)
    found = rows("run.opscope", "--by", "module")
    named = sum(name.startswith(PADDING) for name in found)
    assert hits == {"module_names": 2 * (2500 - named)} and named < 2500


def test_modules_too_deep_to_add_up_are_counted():
    model = Negate()
    for _ in range(70):
        model = nn.Sequential(model)
    assert hits_of(lambda: model(X), modules=True) == {}
    summary = json.loads(cli("summary", "run.opscope", "--by", "module", "--json").stdout)
    assert summary["limit_hits"] == {"module_depth": 1}


def test_each_operator_with_too_deep_a_stack_is_counted():
    def descend(depth):
        return descend(depth - 1) if depth else [X.neg() for _ in range(3)]

    assert hits_of(lambda: (descend(300), descend(3)), stacks=True) == {"stack_depth": 3}


def test_nodes_too_old_to_have_their_origin_are_counted_and_unrecorded_ones_are_not():
    leaf = torch.ones(1, requires_grad=True)
    unrecorded = leaf.sin()

    def work():
        unrecorded.backward()
        old = leaf.cos().cos().cos()
        for _ in range(270_000):
            leaf.neg()
        old.backward()

    assert hits_of(work, stacks=True, level="top") == {"backward_origins": 3}


def test_shapes_that_are_cut_or_lie_too_deep_are_counted():
    def nest(depth):
        with opscope.scope("level"):
            return nest(depth - 1) if depth else X.neg()

    assert hits_of(lambda: torch.cat([X] * 100), shapes=True) == {}
    pieces = [X] * 20_000
    assert hits_of(lambda: (torch.cat(pieces), torch.cat(pieces)), shapes=True, level="top") == {"shape_values": 2}
    assert hits_of(lambda: nest(300), shapes=True) == {"shape_depth": 2}  # Its inputs and its outputs.


def test_calls_that_share_a_row_in_stats_mode_are_counted():
    def work():
        for number in range(3000):
            with opscope.scope(f"request {number}"):
                pass

    hits = hits_of(work, mode="stats")
    assert hits == {"stats_names": 3000 - sum(name.startswith("request") for name in counts("run.opscope"))}


GREEDY_TRACER = """
#include <opscope/tracer.h>
#include <stdio.h>
#include <string.h>
static const opscope_tracer_host* host;
static const char* prepare(const opscope_tracer_host* given) { host = given; return NULL; }
static void start(void) {
  char text[1001] = {0}, key[16];
  memset(text, 'x', 1000);
  for (int n = 0; n < 300; ++n) sprintf(key, "greedy%d", n), host->write_metadata(key, text);
  opscope_argument six[6];
  for (int n = 0; n < 6; ++n) six[n] = (opscope_argument){"key", text, 0};
  const opscope_span span = {host->track("t"), OPSCOPE_SPAN_OTHER, "s", OPSCOPE_HOST_CLOCK, 0, 1, {0, 0}, six, 6};
  host->write_span(&span);
  for (int n = 0; n < 5; ++n) host->write_sample(0, OPSCOPE_HOST_CLOCK, 0, 1);
}
const opscope_tracer* opscope_tracer_entry(void) {
  static const opscope_tracer tracer = {OPSCOPE_TRACER_VERSION, "greedy", prepare, start, NULL, NULL, NULL};
  return &tracer;
}
"""


def test_a_tracer_that_fills_the_metadata_cannot_crowd_out_the_counts():
    Path("greedy.c").write_text(GREEDY_TRACER)
    run(
        "cc", "-shared", "-fPIC", f"-I{cli('doctor', '--prefix').stdout.strip()}/include", "greedy.c", "-o", "greedy.so"
    )
    hits = hits_of(X.neg, tracers="greedy.so", system=False)
    kept = sum(key.startswith("greedy") for key in info("run.opscope")["metadata"])
    assert hits == {"metadata": 300 - kept, "arguments": 2, "counter_samples": 5}

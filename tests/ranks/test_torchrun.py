"""Real launches. Each rank imports torch, so one launch serves many tests."""

import json
import os
import shutil
import socket
import statistics
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from support import ddp_job
from support.commands import OPSCOPE, cli, info, run
from support.ddp_job import BALANCED_STEPS, DELAY_S, SLOW_STEPS
from support.jobs import running, wait_for
from support.ranks import LOOPBACK, findings, metadata
from support.traces import exported


def torchrun(ranks, *arguments):
    place = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]  # Any free port.
    return [sys.executable, "-m", "torch.distributed.run", *place, "--nproc-per-node", str(ranks), *arguments]


def final_hangs(runs):
    """Each rank's snapshot from its last step, once all ranks have one. A slow start can trigger a snapshot too."""
    facts = {path: info(path) for path in runs.glob("*.hang-*.opscope")}
    last = BALANCED_STEPS + SLOW_STEPS + 1
    by_rank = {one["metadata"]["rank"]: path for path, one in facts.items() if one["steps"].get("last") == last}
    return len(by_rank) == 4 and list(by_rank.values())


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Runs until every rank has taken a snapshot of the hang, and is then ended as a scheduler would."""
    folder = tmp_path_factory.mktemp("torchrun")
    runs, snapshots = folder / "runs", folder / "snapshots"
    command = torchrun(4, ddp_job.__file__)
    with running(
        OPSCOPE, "run", "-o", f"{runs}/", "--modules", "--hang", "2s", "--", *command, env=LOOPBACK
    ) as launcher:
        statuses = json.loads(cli("ctl", launcher.pid, "status", "--json").stdout)["processes"]
        hangs = wait_for(lambda: final_hangs(runs), 120)
        cli("ctl", launcher.pid, "snapshot", folder / "asked-{rank}.opscope")
        launcher.terminate()
        launcher.wait()
    snapshots.mkdir()
    for path in hangs:
        shutil.copy(path, snapshots)
    recordings = [path for path in runs.iterdir() if ".hang-" not in path.name]
    return SimpleNamespace(runs=runs, snapshots=snapshots, statuses=statuses, recordings=recordings)


def test_each_rank_has_one_labelled_recording_and_the_launcher_has_none(job):
    labels = sorted((facts["rank"], facts["world_size"], facts["host"]) for facts in map(metadata, job.recordings))
    assert labels == [(str(rank), "4", socket.gethostname()) for rank in range(4)]


def test_ctl_reaches_every_rank_through_the_launcher(job):
    assert sorted(status["path"] for status in job.statuses) == sorted(map(str, job.recordings))
    asked = {path.name: metadata(path)["rank"] for path in job.runs.parent.glob("asked-*")}
    assert asked == {f"asked-{rank}.opscope": str(rank) for rank in range(4)}


@pytest.mark.filterwarnings("ignore:.*incomplete")
def test_a_slow_rank_is_named_with_its_layer_and_the_cost(job):
    (straggler,) = findings("straggler", job.runs, "--steps", f"{BALANCED_STEPS + 1}-{BALANCED_STEPS + SLOW_STEPS}")
    assert straggler["rank"] == 2 and "middle" in straggler["message"]
    # Other load on the machine changes the planted delay, so the cost is checked against the recorded arrivals.
    arrivals = {}
    for path in job.recordings:
        trace = exported(path)
        begins_ns = sorted(trace.base_ns + span.begin_ns for span in trace.named("all_reduce (gloo)"))
        arrivals[metadata(path)["rank"]] = begins_ns[BALANCED_STEPS : BALANCED_STEPS + SLOW_STEPS]
    lags_ns = [own - max(others) for own, *others in zip(arrivals.pop("2"), *arrivals.values(), strict=True)]
    assert statistics.median(lags_ns) > DELAY_S * 1e9 / 2
    assert straggler["cost_ns"] == pytest.approx(sum(max(lag_ns, 0) for lag_ns in lags_ns), rel=0.3)


def test_balanced_steps_name_nobody_and_report_the_overlap(job):
    part = (job.runs, "--steps", f"1-{BALANCED_STEPS}")
    assert findings("straggler", *part) == findings("hang", *part) == []
    assert "communication that compute does not hide" in " ".join(cli("explain", *part).stdout.split())


@pytest.mark.parametrize("folder", ["snapshots", "runs"])
def test_a_rank_that_skips_a_collective_is_named(job, folder):
    (hang,) = findings("hang", getattr(job, folder))
    assert hang["rank"] == 1
    for fact in ("allreduce of 28 bytes", "ranks 0, 2 and 3 entered it", "rank 1 did not, and was in saving alone"):
        assert fact in hang["message"]


def test_ranks_of_one_host_keep_their_shared_clock(job):
    assert "clocks were aligned" not in cli("export", job.runs, "-o", "all.pftrace").stderr


def test_an_elastic_restart_keeps_the_earlier_recording_and_the_job_keeps_its_exact_path():
    Path("job.py").write_text("""
import opscope, os, sys, torch
for _ in range(2):
    with opscope.profile("run.opscope"):
        torch.ones(1)
sys.exit(os.environ["TORCHELASTIC_RESTART_COUNT"] == "0")
""")
    run(*torchrun(1, "--max-restarts", "1", "job.py"))
    restarts = {name: metadata(name).get("restart") for name in os.listdir() if name.endswith(".opscope")}
    assert restarts == {"run.earlier-1.opscope": None, "run.opscope": "1"}

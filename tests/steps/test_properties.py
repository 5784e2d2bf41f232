"""What must hold for any trace, checked on seeded random traces whose true figures are known."""

import json
import re
from pathlib import Path

import pytest

from support.commands import cli, compared, steps_of, table
from support.generated import server, training_loop
from support.planted import explained

PARTS = ("compute_ns", "communication_ns", "copies_ns", "idle_ns")
LOOPS = pytest.mark.parametrize("seed", range(40))
SERVERS = pytest.mark.parametrize("seed", range(20))


def report_of(*arguments):
    cli("export", *arguments, "-o", "report.html")
    return json.loads(re.search(r'id="data">(.*?)</script>', Path("report.html").read_text(), re.DOTALL)[1])


def check_explanation(result):
    split, steps = result["split"], result["steps"]
    for whole in (split, steps["mean"], steps["typical"], steps["slowest"], result["start_up"]):
        assert sum(whole[part] for part in PARTS) == whole["total_ns"]
    assert sum(split["idle_ns_by_cause"].values()) == split["idle_ns"]
    if split["of"] == "device":
        assert sum(result["kernel_breakdown"]["ns_by_type"].values()) == split["total_ns"] - split["idle_ns"]
    for finding in result["findings"]:
        assert finding["cost_ns"] <= split["total_ns"]
        assert all(float(share) <= 100 for share in re.findall(r"([\d.]+)%", finding["message"] + finding["evidence"]))
        if finding["kind"] in split["idle_ns_by_cause"]:
            assert finding["cost_ns"] == split["idle_ns_by_cause"][finding["kind"]]
        if finding["kind"] == "communication":
            assert finding["cost_ns"] == split["communication_ns"]


def check_that_all_commands_agree(path, *part):
    rows, result = steps_of(path, *part), explained(path, *part)
    check_explanation(result)
    lengths = sorted(row["total_ns"] for row in rows if row["phase"] == "steady")
    mean = pytest.approx(sum(lengths) / len(lengths), abs=4)
    assert (result["steps"]["count"], result["steps"]["mean"]["total_ns"]) == (len(lengths), mean)
    assert result["steps"]["slowest"]["total_ns"] == result["steps"]["p99_ns"] == lengths[-1]
    assert result["steps"]["p50_ns"] in lengths[(len(lengths) - 1) // 2 : len(lengths) // 2 + 1]

    for by in ("op", "kernel") if result["split"]["of"] == "device" else ("op",):
        diff = compared(path, path, *part, "--by", by, "--fail-above", "1%", "--fail-unsure")
        assert (diff["verdict"], diff["step_time"]) == ("same", {"before_ns": mean, "after_ns": mean})
        assert not any(row["significant"] for row in diff["rows"])
        total = diff["total"]["after_ns"]
        assert sum(row["after_ns"] for row in diff["rows"]) == pytest.approx(total, abs=len(diff["rows"]))
        device = sum(row["device_ns"] for row in rows if row["phase"] == "steady") / len(lengths)
        assert total == (mean if by == "op" else pytest.approx(device, abs=1))

    report = report_of(path, *part)
    assert report["explanation"]["steps"] == result["steps"]
    assert report["explanation"]["split"] == result["split"]
    bars = {bar["number"]: (bar["total_ns"], bar["device_ns"]) for bar in report["processes"][0]["steps"]["bars"]}
    assert bars.items() <= {row["step"]: (row["total_ns"], row["device_ns"]) for row in rows}.items()
    assert len(bars) >= len(lengths)


@LOOPS
def test_a_step_owns_the_device_work_that_it_launched_and_lasts_until_that_is_done(seed):
    job, truths = training_loop(seed)
    rows = steps_of(job.save())
    assert [(row["step"], row["device_ns"], row["host_ns"]) for row in rows] == [
        (truth.number, 1000 * truth.device_us, 1000 * (truth.end_us - truth.begin_us)) for truth in truths
    ]
    end_us = max(max(truth.end_us, truth.device_end_us) for truth in truths)
    assert sum(row["total_ns"] for row in rows) == 1000 * (end_us - truths[0].begin_us)


@LOOPS
def test_chosen_steps_hold_exactly_the_kernels_that_they_launched(seed):
    job, truths = training_loop(seed)
    chosen = f"{truths[1].number}-{truths[3].number}"
    whole = steps_of(job.save())[1:4]
    assert [row["device_ns"] for row in steps_of("trace.json", "--steps", chosen)] == [
        row["device_ns"] for row in whole
    ]
    assert [row["total_ns"] for row in steps_of("trace.json", "--steps", chosen)] == [row["total_ns"] for row in whole]
    if truths[0].device_us:
        kernels = table("trace.json", "--by", "kernel", "--steps", chosen)
        assert sum(row["total_ns"] for row in kernels) == 1000 * sum(truth.device_us for truth in truths[1:4])


@LOOPS
def test_every_command_gives_a_loop_the_same_steps_and_parts_that_add_up(seed):
    check_that_all_commands_agree(training_loop(seed)[0].save())


@SERVERS
def test_overlapping_requests_each_own_their_time_and_their_kernels(seed):
    job, truths = server(seed)
    rows = steps_of(job.save(), "--unit", "request")
    assert {row["args"]["id"]: (row["device_ns"], row["total_ns"]) for row in rows} == {
        number: (1000 * truth.device_us, 1000 * (max(truth.end_us, truth.device_end_us) - truth.begin_us))
        for number, truth in truths.items()
    }
    assert steps_of("trace.json") == rows


@SERVERS
def test_every_command_gives_a_server_the_same_steps_and_parts_that_add_up(seed):
    check_that_all_commands_agree(server(seed)[0].save(), "--unit", "request")

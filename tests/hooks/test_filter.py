import pytest
import torch

import opscope
from support.traces import exported


def recorded(**options):
    layer, inputs = torch.nn.Linear(4, 4), torch.ones(2, 4)
    with opscope.profile("run.opscope", system=False, **options), opscope.scope("outer"):
        with torch.profiler.record_function("forward"):
            outputs = layer(inputs)
        outputs.backward(inputs)
    return exported("run.opscope").spans


def test_level_scopes_keeps_both_kinds_of_scope_and_no_operator():
    assert [span.path for span in recorded(level="scopes")] == [("outer",), ("outer", "forward")]


def test_level_top_keeps_exactly_the_operators_that_lie_in_no_other():
    scopes = {"outer", "forward"}
    outermost = [span.path for span in recorded() if scopes.issuperset(span.path[:-1])]
    assert ("outer", "forward", "aten::linear") in outermost
    assert [span.path for span in recorded(level="top")] == outermost


def test_patterns_choose_names_and_do_not_outlast_their_run():
    everything = [span.name for span in recorded()]
    kept = [span.name for span in recorded(include="aten::*mm, forward", exclude="aten::mm")]
    assert kept == ["forward", "aten::addmm"]
    assert [span.name for span in recorded(exclude="aten::*")] == [n for n in everything if not n.startswith("aten::")]
    assert [span.name for span in recorded()] == everything


def test_a_level_applies_in_stats_mode():
    inputs = torch.ones(2, 4)
    with opscope.profile("run.opscope", mode="stats", level="top") as profile:
        inputs.t()
    assert [row["name"] for row in profile.summary().rows] == ["aten::t"]


@pytest.mark.parametrize("option", ["shapes", "stacks", "modules", "memory"])
def test_stats_mode_refuses_context_that_it_could_not_keep(option):
    with pytest.raises(ValueError, match=f"does not support `{option}`; use flight or trace mode"):
        opscope.start("run.opscope", mode="stats", **{option: True})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sample": "1%"}, "needs stats mode"),
        ({"sample": "1%", "mode": "stats", "level": "top"}, "cannot tell which operators are outermost"),
        ({"sample": "1%", "mode": "stats", "hang": "1s"}, "time between samples"),
        *(({"sample": bad, "mode": "stats"}, "from 1% to 100%") for bad in (0.01, "0%", "101%", "nan%", "0.9%")),
    ],
)
def test_sampling_is_refused_where_it_would_mislead(options, message):
    with pytest.raises(ValueError, match=message):
        opscope.start("run.opscope", **options)

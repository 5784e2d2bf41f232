"""A part of the corpus. A busy machine adds findings of its own, so only `make corpus` checks their order and truth."""

import pytest

from corpus.registry import CASES
from corpus.score import explain

JOBS = [
    "sleep",
    "one_slow_step",
    "evaluation",
    "loader_that_waits",
    "busy_background_thread",
    "shared_cores",
    "anomaly_detection",
    "leak_with_its_line",
    "hang",
]


@pytest.mark.parametrize("name", JOBS)
def test_the_planted_cause_is_named(name, tmp_path):
    explanation = explain(CASES[name], tmp_path)
    assert CASES[name].words[0] in " ".join(str(explanation).split())

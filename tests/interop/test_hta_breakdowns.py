"""Checks that the reference figures for `explain` are what the real Holistic Trace Analysis computes."""

import pytest

from support.hta_figures import FIGURES
from support.interop import evaluate, needs_interop
from support.traces import TRACES, needs_traces

pytestmark = [needs_interop, needs_traces]

TYPES = {"compute": "COMPUTATION", "communication": "COMMUNICATION", "copies": "MEMORY"}
BREAKDOWNS = """
    import os, sys
    os.environ["HTA_DISABLE_NS_ROUNDING"] = "1"
    from hta.trace_analysis import TraceAnalysis

    hta = TraceAnalysis(trace_files={0: sys.argv[1]}, trace_dir=".", include_last_profiler_step=True)
    times = hta.get_temporal_breakdown(visualize=False).iloc[0]
    types, kernels = hta.get_gpu_kernel_breakdown(visualize=False, include_memory_kernels=True, num_kernels=10_000)
    figures = [times[f"{part}_time(us)"] for part in ("idle", "compute", "non_compute")] + [max(kernels["sum (us)"])]
    result = list(map(float, figures)), dict(zip(types["kernel_type"], map(int, types["sum"])))
"""


@pytest.mark.parametrize("name", FIGURES)
def test_the_kept_figures_are_what_hta_finds(name):
    figures, by_type = evaluate(BREAKDOWNS, TRACES / f"{name}.json.gz")
    kept = FIGURES[name]
    assert [kept.idle, kept.compute, kept.other, kept.top_kernel] == pytest.approx(figures, abs=1)
    for kinds, time in kept.by_type.items():
        assert by_type[" overlapping ".join(TYPES[kind] for kind in kinds.split("+"))] == time

"""Real programs, against torch.profiler."""

import time

import torch
from recorders import compare_all, expect_events_cover, warm_up
from report import expect

import opscope


def resting_between(work):
    """A GPU slows down as it reaches its power limit, so it gets a rest before each profiler runs."""

    def rested():
        time.sleep(0.5)
        for _ in range(3):
            work()

    return rested


def check_torch_compile():
    inputs, weights = (torch.randn(4096, 4096, device="cuda", dtype=torch.bfloat16) for _ in range(2))
    compiled = torch.compile(lambda x: torch.softmax(torch.nn.functional.gelu(x @ weights) * 2, -1))
    warm_up(lambda: compiled(inputs))
    cupti, events, _ = compare_all(resting_between(lambda: compiled(inputs)))
    calls = [(cupti.call_of(kernel) or {}).get("name", "") for kernel in cupti.of("kernel", name="triton")]
    holds = calls and all(call.startswith("cuLaunchKernel") for call in calls)
    expect("cupti: Triton's kernels are joined to their driver calls", holds, f"{len(calls)} by {set(calls)}")
    products = events.of("kernel", name="aten::mm")
    expect("events: the three matrix products have device time", len(products) == 3, len(products))
    timed = events.of("kernel", name="triton")
    expect("events: Triton's kernels have device time", 0 < len(timed) == len(calls), f"{len(timed)} of {len(calls)}")


def check_a_gpt2_training_step():
    import gpt2

    cupti, events, theirs = compare_all(resting_between(gpt2.training_step("cuda", gpt2.batch_that_fits())))
    expect_events_cover(events, theirs)
    summary = opscope.load("0-cupti.opscope").summary(by="kernel")
    listed = sum(row["count"] for row in summary.rows if row["category"] == "kernel")
    expect("cupti: `summary --by kernel` lists every kernel", 0 < listed == len(cupti.of("kernel")), listed)

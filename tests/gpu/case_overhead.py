"""What each profiler adds to a running job. Starting, stopping and exporting are not counted for any of them."""

import contextlib
import functools
import statistics
import time

import gpt2
import torch
from recorders import warm_up
from report import expect, note

import opscope

ROUNDS = 7
CALLBACK = "cupti with hook=callback"


def seconds_under(profiler, work, repeats):
    with profiler():
        work()  # The first run after an attach pays for preparing the kernels.
        torch.cuda.synchronize()
        began = time.perf_counter()
        for _ in range(repeats):
            work()
        torch.cuda.synchronize()
        return (time.perf_counter() - began) / repeats


@contextlib.contextmanager
def recording(tracer, **options):
    with opscope.profile(f"{tracer}.opscope", device=tracer, **options) as profile:
        yield
    info = profile.info()
    if info["metadata"]["device"] != tracer or info["dropped"] != 0:
        expect(
            f"{tracer}: serves, and drops nothing", False, f"{info['metadata']['device']}, {info['dropped']} dropped"
        )
    if "hook" in options and info["metadata"]["hook"] != options["hook"]:
        expect(f"hook={options['hook']}: serves", False, info["metadata"]["hook_reason"])


def measure(work, repeats, beside_others=True):
    """Measures each profiler's overhead. CUPTI leaves the job slower, so the setups without CUPTI run first."""
    warm_up(work)
    sample = functools.partial(seconds_under, work=work, repeats=repeats)
    times = {"before": [sample(contextlib.nullcontext) for _ in range(ROUNDS)], "after": [], "cupti": []}
    if beside_others:
        times["events"] = [sample(functools.partial(recording, "events")) for _ in range(3)]
        times["paused"] = [sample(lambda: opscope.profile("paused.opscope", paused=True)) for _ in range(3)]
    for _ in range(ROUNDS):
        times["cupti"].append(sample(functools.partial(recording, "cupti", hook="direct")))
        if beside_others:
            times.setdefault(CALLBACK, []).append(sample(functools.partial(recording, "cupti", hook="callback")))
        times["after"].append(sample(contextlib.nullcontext))
    if beside_others:
        times["torch.profiler"] = [sample(torch.profiler.profile) for _ in range(3)]

    medians = {name: statistics.median(samples) for name, samples in times.items()}
    for name, samples in times.items():
        label = f"no profiler, {name} opscope first ran" if name in ("before", "after") else name
        note(label, f"{medians[name] * 1e3:.2f} ms ({min(samples) * 1e3:.2f} to {max(samples) * 1e3:.2f})")
    plain = min(medians["before"], medians["after"])
    return {name: median / plain - 1 for name, median in medians.items()}


def check_overhead_on_launch_bound_decoding():
    added = measure(gpt2.decoding("cuda", tokens=32), repeats=2)
    found = f"{added['cupti']:+.1%} against {added['torch.profiler']:+.1%}"
    expect("cupti adds at most half of what torch.profiler adds", added["cupti"] <= added["torch.profiler"] / 2, found)
    note("what opscope adds with each hook", f"direct {added['cupti']:+.1%}, callback {added[CALLBACK]:+.1%}")
    note("what CUPTI adds after a stop, as it stays attached", f"{added['after']:+.1%}")


def check_overhead_on_a_gpt2_training_step():
    added = measure(gpt2.training_step("cuda", gpt2.batch_that_fits()), repeats=6)
    found = f"{added['cupti']:+.2%}; events {added['events']:+.2%}, torch.profiler {added['torch.profiler']:+.2%}"
    expect("cupti adds under 1%", added["cupti"] < 0.01, found)

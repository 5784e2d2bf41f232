"""Runs PyTorch's own samples of every operator, forward and backward, and checks the direct hook on each.

For each OpInfo and dtype:
- the results under opscope are bit-identical to those of an unprofiled run;
- names, counts and nesting equal torch.profiler's;
- with shapes, stacks and modules, the direct hook writes the same records as the callback.
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
import warnings
from collections import Counter

import numpy
import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves

import opscope
from support import hooks
from support.commands import environment
from support.traces import Chrome, call_tree, kineto_spans

DTYPES = (torch.float32, torch.int64, torch.complex64)
QUIET = {"system": False, "stack_rate": 0, "device": "off"}
CONTEXT = {"shapes": True, "stacks": True, "modules": True}


def seed():
    torch.manual_seed(0), random.seed(0), numpy.random.seed(0)


def samples_of(op, dtype):
    """Made afresh for each run, because some operators change their arguments."""
    seed()
    with_backward = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu") and dtype != torch.int64
    return list(op.sample_inputs("cpu", dtype, requires_grad=with_backward))


def run_sample(op, sample):
    outputs = tree_leaves(op(sample.input, *sample.args, **sample.kwargs))
    needs_gradient = [x for x in outputs if torch.is_tensor(x) and x.requires_grad]
    given = tree_leaves([sample.input, sample.args, sample.kwargs])
    inputs = [x for x in given if torch.is_tensor(x) and x.requires_grad]
    if needs_gradient and inputs:
        outputs += torch.autograd.grad(
            needs_gradient, inputs, list(map(torch.ones_like, needs_gradient)), allow_unused=True
        )
    return outputs


def bits_of(value):
    if not torch.is_tensor(value):
        return repr(value)
    plain = value.detach().to_dense().resolve_conj().resolve_neg()
    flat = torch.empty(plain.numel(), dtype=plain.dtype).copy_(plain.reshape(-1))
    return value.dtype, value.shape, flat.view(torch.uint8).numpy().tobytes()


def run(op, dtype, profiler):
    """Returns the bits of every result. An exception is a result too."""
    samples, results = samples_of(op, dtype), []
    seed()
    with profiler:
        for sample in samples:
            try:
                results += run_sample(op, sample)
            except Exception as error:
                results.append(type(error))
    return [bits_of(result) for result in results]


class Recorded:
    """A profiler that also counts the operators that paid for a RecordFunction."""

    def __init__(self, hook, **options):
        self.hook, self.options = hook, options

    def __enter__(self):
        opscope.start("run.opscope", hook=self.hook, **QUIET, **self.options)
        self.paid = -hooks.record_functions()

    def __exit__(self, *_):
        self.paid += hooks.record_functions()
        recording = opscope.load(opscope.stop())
        assert recording.info()["metadata"]["hook"] == self.hook
        recording.export("ours.json")
        self.trace = Chrome("ours.json", checked=False)


def check(op, dtype, totals):
    """Returns the names of the comparisons that failed."""
    direct, described, callback = Recorded("direct"), Recorded("direct", **CONTEXT), Recorded("callback", **CONTEXT)
    peer = torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU])
    run(op, dtype, contextlib.nullcontext())  # Some operators do more on their first call.
    profilers = (contextlib.nullcontext(), direct, described, callback, peer, contextlib.nullcontext())
    plain, *ours, _, _, plain_again = [run(op, dtype, profiler) for profiler in profilers]
    peer.export_chrome_trace("theirs.json")
    # Uninitialised memory can be the same twice by chance.
    repeats = "empty" not in op.name and not getattr(op, "has_nondeterministic_output", False) and plain == plain_again
    # Some of LAPACK's results depend on how the memory happens to be aligned, and so differ only now and then.
    if repeats and ours != [plain, plain]:
        repeats = all(run(op, dtype, contextlib.nullcontext()) == plain for _ in range(50))
    totals.update(
        {
            "cases": 1,
            "cases whose results vary without a profiler": not repeats,
            "results": len(plain) * repeats,
            "spans": len(direct.trace.spans),
            "operators": sum(span.name.startswith("aten::") for span in direct.trace.spans),
            "operators that took the callback": direct.paid,
            "operators that took the callback, with shapes": described.paid,
        }
    )
    verdicts = {
        "results": not repeats or ours == [plain, plain],
        "torch.profiler": call_tree(direct.trace.spans) == call_tree(kineto_spans("theirs.json")),
        "callback": hooks.records_of(described.trace) == hooks.records_of(callback.trace),
    }
    return [name for name, holds in verdicts.items() if not holds]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, help="check only this many cases, chosen with a fixed seed")
    parser.add_argument("--only", nargs="+", help="check only the OpInfos with these names")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    cases = [
        (op, dtype)
        for op in op_db
        for dtype in [d for d in DTYPES if d in op.supported_dtypes("cpu")]
        or sorted(op.supported_dtypes("cpu"), key=str)[:1]
        if not arguments.only or op.name in arguments.only
    ]
    totals = Counter()
    for op, dtype in random.Random(0).sample(cases, arguments.count) if arguments.count else cases:
        if failed := check(op, dtype, totals):
            totals["failures"] += 1
            print(f"{op.name} {op.variant_test_name} {dtype} differs in: {', '.join(failed)}", flush=True)
    print(f"torch {torch.__version__}:", ", ".join(f"{count:,} {name}" for name, count in totals.items()))
    # Otherwise the comparisons would say nothing about the direct hook.
    is_direct = totals["operators that took the callback, with shapes"] < totals["operators"] / 4
    return 0 if is_direct and not totals["failures"] else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        if "count_record_functions" not in os.environ.get("LD_PRELOAD", ""):
            command = [sys.executable, "-m", "proofs.opinfo", *sys.argv[1:]]
            sys.exit(subprocess.run(command, env=environment(**hooks.build_counter(folder))).returncode)
        os.chdir(folder)
        sys.exit(main())

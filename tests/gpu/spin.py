"""The operator check::spin, whose one kernel runs for a given time by the GPU's own clock."""

import torch
import triton
import triton.language as tl
from triton.language.extra.cuda import globaltimer


@triton.jit(do_not_specialize=["microseconds"])
def spin_kernel(counter, microseconds):
    now = globaltimer()
    end = now + microseconds.to(tl.int64) * 1000
    while now < end:
        now = globaltimer()
    tl.store(counter, tl.load(counter) + 1)


def _launch(counter, microseconds):
    spin_kernel[(1,)](counter, microseconds, num_warps=1)


_library = torch.library.Library("check", "DEF")
_library.define("spin(Tensor(a!) counter, int microseconds) -> ()")
_library.impl("spin", _launch, "CUDA")

spin = torch.ops.check.spin


def new_counter():
    """Returns a tensor to which each spin adds one."""
    return torch.zeros(1, dtype=torch.int32, device="cuda")

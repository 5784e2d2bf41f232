"""What it costs to read one millisecond of a recording with a million device spans, against reading all of it."""

from __future__ import annotations

import ctypes
import json
import statistics
import subprocess
from pathlib import Path

import torch

import opscope
from harness import heading, in_child, row, spread
from scale import MILLION, seconds

PACKAGE = Path(opscope.__file__).parent
TOY_DEVICE = Path(__file__).parents[1] / "examples" / "tracer" / "toy_device.c"


def record(folder: Path) -> tuple[Path, int]:
    """Records a million operators, each followed by a kernel of the example device. Returns the file and its length."""
    library = folder / "toy_device.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", f"-I{PACKAGE / 'include'}", TOY_DEVICE, "-o", library], check=True)
    launch = ctypes.CDLL(str(library)).toy_device_run
    launch.argtypes = (ctypes.c_char_p, ctypes.c_int64)
    tensor = torch.ones(16)
    path = folder / "kernels.opscope"
    with opscope.profile(path, tracers=str(library)) as profile:
        for _ in range(MILLION // 100):
            with opscope.scope("layer"):
                for _ in range(100):
                    tensor.neg_()
                    launch(b"kernel", 1000)
    info = profile.info()
    assert info["dropped"] == 0, info
    return path, info["duration_ns"]


def summarize(path: Path, *window: str) -> tuple[float, int]:
    """Returns how many ms the command took, from its start to its exit, and how many kernels it found."""
    command = [PACKAGE / "bin" / "opscope", "summary", path, "--by", "kernel", "--json", *window]
    output: list[bytes] = []
    ms = 1000 * seconds(lambda: output.append(subprocess.check_output(command)))
    return ms, sum(kernel["count"] for kernel in json.loads(output[0])["rows"])


def measure(folder: Path, rounds: int) -> None:
    path, duration_ns = in_child(record, folder)
    whole, part = [], []
    for turn in range(1, rounds + 1):
        from_ns = duration_ns * turn // (rounds + 1)
        whole.append(summarize(path))
        part.append(summarize(path, f"--from={from_ns}ns", f"--to={from_ns + MILLION}ns"))
    assert all(kernels == MILLION for _, kernels in whole), whole
    whole_ms, part_ms = ([ms for ms, _ in runs] for runs in (whole, part))
    share = statistics.median(part_ms) / statistics.median(whole_ms)
    heading(f"`opscope summary` of a million device spans, in ms ({rounds} rounds)")
    row("everything", spread(whole_ms))
    label = f"1 ms, which holds {statistics.median(kernels for _, kernels in part):.0f} kernels"
    row(label, f"{spread(part_ms, 1)}, {share:.1%}", "at most 2%", share <= 0.02)

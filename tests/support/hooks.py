"""For tests that compare the direct hook with the callback."""

import ctypes
from collections import Counter
from pathlib import Path

import pytest

from support.commands import ROOT, run

SOURCES = ROOT / "tests/hooks/direct"
# As a module's `pytestmark`, this runs each test under both hooks.
both_hooks = pytest.mark.usefixtures("hook")


def build_counter(folder):
    """Returns the variables with which a process can call record_functions()."""
    library = Path(folder, "count_record_functions.so").absolute()
    run("cc", "-shared", "-fPIC", SOURCES / "count_record_functions.c", "-o", library)
    return {"LD_PRELOAD": library}


def record_functions():
    """How many operators have paid for a RecordFunction in this process."""
    return ctypes.c_long.in_dll(ctypes.CDLL(None), "record_functions").value


def records_of(trace):
    """Everything in an exported trace that does not differ between two runs of the same work."""
    varying = ("Sequence number", "Fwd thread id")
    spans = [(s.path, s.cut, {k: v for k, v in s.args.items() if k not in varying}) for s in trace.spans]
    place = {id(span): index for index, span in enumerate(trace.spans)}
    return spans, Counter((place[id(start)], place[id(end)]) for start, end in trace.arrows("fwdbwd"))

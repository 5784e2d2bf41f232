"""A pytest plugin: when the variable CI is set, a skip that EXPECTED does not list is a failure.

Without this, a missing package or a renamed file would turn tests off while CI stayed green. tests/support/main.cpp
does the same for GoogleTest.
"""

import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import pytest

from support.commands import ROOT

SHARED = ROOT.parent / "shared"


def _torch():
    import torch  # Only when a test has skipped, because the import takes seconds.

    return torch


# A regular expression for the reason that a skip gives, and the condition under which CI expects that skip.
# pandas, Playwright, viztracer, Chromium and node are not listed, because .ci/run installs them.
EXPECTED: dict[str, Callable[[], bool]] = {
    # Slow tests that have a make target of their own.
    "run `make interop`": lambda: not os.environ.get("INTEROP_PYTHON"),
    "run `make test-installs`": lambda: not os.environ.get("ALL_INSTALLS"),
    # Sample traces and a checker that are kept beside the checkout.
    "/shared/traces is absent": lambda: not (SHARED / "traces").is_dir(),
    "/shared/tools/check-trace is absent": lambda: not (SHARED / "tools/check-trace").exists(),
    # Privileges. A container can deny some of them even to root, which only the test's own attempt shows.
    "needs root": lambda: os.geteuid() != 0,
    "this machine does not allow": lambda: True,
    # Tests of what opscope does without a GPU.
    "this machine has an NVIDIA driver": Path("/dev/nvidiactl").exists,
    # NVIDIA's headers and libraries come with a CUDA build of torch, and with the CUDA toolkit.
    "this torch is built without CUDA": lambda: not _torch().version.cuda,
    "NVIDIA's headers are not in|no stub of the driver|no libcupti of CUDA 12|needs the CUDA toolkit": lambda: (
        not (_torch().version.cuda and shutil.which("nvcc"))
    ),
    "needs torch 2.16": lambda: _torch().__version__ < "2.16",
}


def is_expected(reason: str) -> bool:
    return any(re.search(pattern, reason) and applies() for pattern, applies in EXPECTED.items())


def _fail_if_unexpected(report: pytest.TestReport | pytest.CollectReport) -> None:
    if not os.environ.get("CI") or not report.skipped or hasattr(report, "wasxfail"):
        return
    file, line, reason = report.longrepr
    if not is_expected(reason):
        report.outcome = "failed"
        report.longrepr = (
            f"{file}:{line}: unexpected skip: {reason.removeprefix('Skipped: ')}\n"
            "Provide what the test needs, or list the skip in tests/support/skips.py"
        )


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    report = yield
    _fail_if_unexpected(report)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    """Sees a whole file that skips, as with `pytest.importorskip` at its top."""
    report = yield
    _fail_if_unexpected(report)
    return report

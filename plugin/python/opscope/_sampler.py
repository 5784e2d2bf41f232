"""Lets the sampler read this interpreter's stacks, and tells it which child processes are workers."""

from __future__ import annotations

import functools
import os
import sys
from types import ModuleType
from typing import Any

from ._interpreter import adopt_layout, native, records, set_metadata
from ._native import Error, check, encode_name, library
from ._patches import Patches


def _announce(process: Any) -> None:
    target = getattr(process, "_target", None)
    is_loader = getattr(target, "__module__", None) == "torch.utils.data._utils.worker"
    role = "DataLoader worker" if is_loader else f"child process {process.name}"
    library().opscope_enter_worker(encode_name(role), is_loader)
    _adopt()  # For the metadata of the run that may just have started.


def _patch_process(module: ModuleType) -> None:
    def wrap(bootstrap: Any) -> Any:
        @functools.wraps(bootstrap)
        def announce_and_bootstrap(self: Any, *arguments: Any, **keywords: Any) -> Any:
            _announce(self)
            return bootstrap(self, *arguments, **keywords)

        return announce_and_bootstrap

    _patches.replace(module.BaseProcess, "_bootstrap", wrap)


_patches = Patches({"multiprocessing.process": _patch_process})


@functools.cache
def _refusal() -> str | None:
    """Return why the sampler cannot read Python's stacks in this process, or None if it can."""
    try:
        adopt_layout()
        check(native().adopt_interpreter(round(sys.getswitchinterval() * 1e6)))
    except Error as error:
        reason = f"samples have the threads' states, but not their Python stacks: {error}"
        parent = os.environ.get("OPSCOPE_PARENT")
        if parent is None or f" {os.getpid()} " in parent:  # A profiled parent has said it already.
            native().warn(encode_name(reason))
        return reason
    return None


def _adopt() -> None:
    if reason := _refusal():
        set_metadata("no_sampled_stacks", reason)


def watch() -> None:
    if records("stack_rate"):
        _adopt()
        _patches.apply()


def unwatch() -> None:
    _patches.undo()

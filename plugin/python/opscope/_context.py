"""Connects the `modules` and `stacks` options to this interpreter and its torch."""

from __future__ import annotations

import contextlib
import functools
import importlib
import sys
from types import ModuleType
from typing import Any

from ._interpreter import adopt_layout, native, records
from ._native import Error, check, encode_name
from ._patches import Patches


def _patch_checkpoints(checkpoint: ModuleType) -> None:
    """Attribute the recomputation of a checkpointed function to the module that first called it.

    The function is run again by whichever autograd node first needs its results, and that node may belong to any
    module.
    """

    def wrap(initialize: Any) -> Any:
        @functools.wraps(initialize)
        def initialize_in_module(self: Any, *args: Any, **kwargs: Any) -> None:
            initialize(self, *args, **kwargs)
            if hasattr(self, "recompute_fn"):
                self.recompute_fn = native().keep_in_module(self.recompute_fn)

        return initialize_in_module

    _patches.replace(checkpoint._CheckpointFrame, "__init__", wrap)


_patches = Patches({"torch.utils.checkpoint": _patch_checkpoints})
_greenlet_import = Patches({"greenlet": lambda _: native().follow_greenlets()})


def _watch_stacks() -> None:
    enter_engine = getattr(importlib.import_module("torch.autograd.graph"), "_engine_run_backward", None)
    check(native().watch_stacks(getattr(enter_engine, "__code__", None)))


def _watch_modules() -> None:
    module = importlib.import_module("torch.nn").Module
    # Prefer _wrapped_call_impl to its alias __call__, because torch.fx replaces __call__ while it traces.
    check(native().watch_modules(module, getattr(module, "_wrapped_call_impl", module.__call__)))
    _patches.apply()


def watch() -> None:
    stacks, modules = records("stacks"), records("modules")
    if not modules:
        unwatch()
    if records("memory"):  # Large allocations get their stack, if this interpreter allows it.
        with contextlib.suppress(Error):
            adopt_layout()
            _watch_stacks()
    try:
        if stacks or modules:
            adopt_layout()
            _greenlet_import.apply()
        if stacks:
            _watch_stacks()
        if modules:
            _watch_modules()
    except Error as error:
        version = sys.version.split()[0]
        native().note_refusal(encode_name(f"recording without modules and stacks on Python {version}: {error}"))


def unwatch() -> None:
    _patches.undo()
    _greenlet_import.undo()
    native().unwatch_modules()

"""Lends CUPTI to torch.profiler for as long as that runs, since CUPTI serves one client at a time."""

from __future__ import annotations

import functools
import importlib
from typing import Any

from ._native import library

_wrapped = False


def watch() -> None:
    global _wrapped
    # The wrappers are never removed, because other code may have wrapped them in turn. They do nothing while opscope is
    # not using CUPTI.
    if _wrapped or not library().opscope_lend_cupti(0):
        return
    _wrapped = True
    profile = importlib.import_module("torch.autograd.profiler").profile
    prepare, leave = profile._prepare_trace, profile.__exit__

    @functools.wraps(prepare)
    def lend_and_prepare(*arguments: Any, **options: Any) -> Any:
        library().opscope_lend_cupti(1)
        try:
            return prepare(*arguments, **options)
        except BaseException:
            library().opscope_lend_cupti(0)
            raise

    @functools.wraps(leave)
    def leave_and_take_back(*arguments: Any, **options: Any) -> Any:
        try:
            return leave(*arguments, **options)
        finally:
            library().opscope_lend_cupti(0)

    profile._prepare_trace, profile.__exit__ = lend_and_prepare, leave_and_take_back


def unwatch() -> None:
    pass

"""The option `replace_torch_profiler`.

It wraps methods of torch's own class, so it also reaches code that has already imported that class. The wrappers are
never removed, and call torch's methods while the option is off.
"""

from __future__ import annotations

import ctypes
import functools
import importlib

from ._native import check, library


def _is_asked_for() -> bool:
    is_replaced = ctypes.c_int()
    check(library().opscope_profile_is_replaced(ctypes.byref(is_replaced)))
    return bool(is_replaced.value)


@functools.cache
def _install() -> None:
    from ._drop_in import routing  # It imports torch.

    routing.route(importlib.import_module("torch.profiler.profiler")._KinetoProfile, _is_asked_for)


def install_if_asked_for() -> None:
    if _is_asked_for():
        _install()

"""Marks a step at the end of each optimizer step, for jobs that do not call `opscope.step`."""

from __future__ import annotations

import importlib
import sys
import weakref
from types import FrameType
from typing import Any

from . import _settings, _tensors
from ._native import is_being_compiled, library


def _is_nested(step: FrameType) -> bool:
    """Whether this step runs inside another, as a subclass's call of super().step() does."""
    frame = step.f_back
    while frame is not None and frame.f_code is not step.f_code:
        frame = frame.f_back
    return frame is not None


class _Hook:
    """Counts the steps of one optimizer only, so that a job with several, such as a GAN, gets one per iteration."""

    def __init__(self) -> None:
        self.followed: weakref.ref[Any] | None = None
        self.missed = 0
        self.active = True

    def __call__(self, optimizer: Any, *_: object) -> None:
        if is_being_compiled() or not self.active or _is_nested(sys._getframe(1)):
            return
        followed = self.followed() if self.followed is not None else None
        self.missed = 0 if optimizer is followed else self.missed + 1
        if followed is None or self.missed > _PATIENCE:
            self.followed, self.missed = weakref.ref(optimizer), 0
        if self.missed == 0:
            _tensors.note_in_step()
            library().opscope_optimizer_step()
            _settings.count_step()


# After this many steps of other optimizers in a row, the hook follows the optimizer that stepped last.
_PATIENCE = 32
_hook: _Hook | None = None


def watch() -> None:
    global _hook
    # The hook is never removed: torch iterates over its hooks without a lock, and another thread may be in a step.
    if _hook is None:
        _hook = _Hook()
        importlib.import_module("torch.optim.optimizer").register_optimizer_step_post_hook(_hook)
    _hook.active = True


def unwatch() -> None:
    if _hook is not None:
        _hook.active, _hook.followed = False, None

"""Records the garbage collector's pauses, through gc.callbacks."""

from __future__ import annotations

import functools
import gc
from typing import Any

from ._interpreter import native, records


@functools.cache
def _callback() -> Any:
    return native().collection_callback() if native().has_api() else None


def watch() -> None:
    if not records("system"):
        unwatch()
    elif _callback() is not None and _callback() not in gc.callbacks:
        gc.callbacks.append(_callback())


def unwatch() -> None:
    if _callback() in gc.callbacks:
        gc.callbacks.remove(_callback())

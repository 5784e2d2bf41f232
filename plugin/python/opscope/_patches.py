"""Patches attributes of other modules while the profiler runs, without importing any module that the job does not."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class Patches:
    """Calls each module's patcher once that module is imported.

    To see later imports, the object adds itself to sys.meta_path. A patcher that raises AttributeError does not fit
    this version of torch, and is skipped.
    """

    def __init__(self, patchers: dict[str, Callable[[ModuleType], None]]) -> None:
        self._patchers = patchers
        self._waiting: set[str] = set()
        self._replaced: list[tuple[Any, str, Any, Any]] = []
        self._is_applied = False

    def apply(self) -> None:
        if self._is_applied:
            return
        self._is_applied = True
        self._waiting = set(self._patchers)
        for name in self._patchers.keys() & sys.modules.keys():
            self._patch(name, sys.modules[name])
        if self._waiting:
            sys.meta_path = [self, *sys.meta_path]  # A new list, as another thread may be walking the old one.

    def undo(self) -> None:
        self._is_applied = False
        self._waiting = set()
        if self in sys.meta_path:
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
        while self._replaced:
            owner, name, original, replacement = self._replaced.pop()
            if getattr(owner, name, None) is replacement:
                setattr(owner, name, original)

    def replace(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        original = getattr(owner, name)
        replacement = wrap(original)
        self._replaced.append((owner, name, original, replacement))
        setattr(owner, name, replacement)

    def _patch(self, name: str, module: ModuleType) -> None:
        if name in self._waiting:
            self._waiting.discard(name)
            with contextlib.suppress(AttributeError):
                self._patchers[name](module)

    def find_spec(self, name: str, path: Any = None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in self._waiting:
            return None
        finders = (finder for finder in sys.meta_path if not isinstance(finder, Patches))
        specs = (finder.find_spec(name, path, target) for finder in finders if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec.loader, self._patch)  # type: ignore[assignment]
        return spec


class _Loader:
    """Wraps a module's loader, and calls `loaded` after the module has been executed."""

    def __init__(self, loader: Any, loaded: Callable[[str, ModuleType], None]) -> None:
        self._loader = loader
        self._loaded = loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        self._loaded(module.__name__, module)

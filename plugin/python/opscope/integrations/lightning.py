"""`OpscopeProfiler`, which imports lightning when it is first used. docs/frameworks.md shows how to use it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._lightning_profiler import OpscopeProfiler

__all__ = ["OpscopeProfiler"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._lightning_profiler import OpscopeProfiler

    return OpscopeProfiler

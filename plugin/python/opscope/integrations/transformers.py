"""`OpscopeCallback`, which imports transformers when it is first used. docs/frameworks.md shows how to use it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._trainer_callback import OpscopeCallback

__all__ = ["OpscopeCallback"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from ._trainer_callback import OpscopeCallback

    return OpscopeCallback

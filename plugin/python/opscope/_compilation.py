"""Records spans for torch.compile's compilations and Inductor's kernels.

torch reports these only to its own profiler, if at all. Every function that is patched here is in the compiler or is
called by it, where Dynamo neither traces nor guards.
"""

from __future__ import annotations

import contextlib
import functools
import sys
from collections.abc import Iterator
from types import BuiltinFunctionType, ModuleType
from typing import Any

from ._interpreter import native
from ._native import encode_name, library
from ._patches import Patches

_WORK = {
    "LAZY_BACKWARD": "compile backward",
    "TRITON_AUTOTUNING": "autotune",
    "CUDAGRAPH_RECORDING": "record CUDA graph",
}
_KERNEL_WRAPPER = "opscope_operator"  # The __name__ of the wrappers that native().operator returns.
_GENERATED = "torch._inductor.runtime.compile_tasks."


def _name_of(trigger: Any, compile_id: str, code: Any) -> str:
    work = _WORK.get(getattr(trigger, "name", ""))
    if work is None:
        # The id ends with the number of times that this frame has been compiled before.
        is_repeat = "/" in compile_id and not compile_id.endswith("/0")
        work = f"{'recompile' if is_repeat else 'compile'} {getattr(code, 'co_name', 'frame')}"
    return f"torch.compile: {work} ({compile_id})"


@contextlib.contextmanager
def _compilation(name: bytes, callbacks: Any) -> Iterator[None]:
    key = library().opscope_task_scope_begin(name, len(name), 0)
    native().hold_stack()
    try:
        with callbacks:
            yield
    finally:
        native().release_stack()
        library().opscope_scope_end(key)


def _patch_compilations(callback: ModuleType) -> None:
    """Wrap each compilation in a span.

    Registering a callback is not enough: torch.compiler.reset() removes it, and it is called for only one thread at a
    time.
    """

    def wrap(install: Any) -> Any:
        @functools.wraps(install)
        def install_in_span(self: Any, trigger: Any, compile_id: str, *args: Any, **kwargs: Any) -> Any:
            name = _name_of(trigger, str(compile_id), sys._getframe(1).f_locals.get("code"))
            return _compilation(encode_name(name), install(self, trigger, compile_id, *args, **kwargs))

        return install_in_span

    _patches.replace(callback.CompilationCallbackHandler, "install_callbacks", wrap)


def _cpu_kernels(scope: dict[str, Any]) -> list[tuple[str, Any]]:
    """Return the C++ kernels among a generated module's globals, through which the generated code calls them."""
    members = list(scope.items())
    return [(name, value) for name, value in members if name.startswith("cpp_") and type(value) is BuiltinFunctionType]


def _wrap_cpu_kernels(scope: dict[str, Any]) -> None:
    for name, kernel in _cpu_kernels(scope):
        if kernel.__name__ != _KERNEL_WRAPPER:
            scope[name] = native().operator(name, kernel)


def _generated_scopes() -> list[dict[str, Any]]:
    cache = getattr(sys.modules.get("torch._inductor.codecache"), "PyCodeCache", None)
    if cache is None:
        return []
    modules = [module for name, module in sys.modules.copy().items() if name.startswith(_GENERATED)]
    return [vars(module) for module in (*modules, *getattr(cache, "modules", ())) if isinstance(module, ModuleType)]


def _patch_cpu_kernels(async_compile: ModuleType) -> None:
    def wrap(wait: Any) -> Any:
        @functools.wraps(wait)
        def wait_and_wrap(self: Any, scope: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
            result = wait(self, scope, *args, **kwargs)
            _wrap_cpu_kernels(scope)
            return result

        return wait_and_wrap

    _patches.replace(async_compile.AsyncCompile, "wait", wrap)
    for scope in _generated_scopes():
        _wrap_cpu_kernels(scope)


def _patch_triton_kernels(heuristics: ModuleType) -> None:
    torch_profiler = sys.modules["torch.autograd.profiler"]

    def wrap(run: Any) -> Any:
        as_operator = functools.cache(lambda name: native().operator(name, run))

        @functools.wraps(run)
        def run_in_span(self: Any, *args: Any, **kwargs: Any) -> Any:
            # Under the real torch.profiler, the kernel records its own span, which opscope sees too.
            if torch_profiler._is_profiler_enabled and sys.modules["torch.autograd"]._profiler_enabled():
                return run(self, *args, **kwargs)
            return as_operator(self.inductor_meta.get("kernel_name", "triton kernel"))(self, *args, **kwargs)

        return run_in_span

    _patches.replace(heuristics.CachingAutotuner, "run", wrap)


_patches = Patches(
    {
        "torch._dynamo.callback": _patch_compilations,
        "torch._inductor.async_compile": _patch_cpu_kernels,
        "torch._inductor.runtime.triton_heuristics": _patch_triton_kernels,
    }
)


def watch() -> None:
    if native().has_api():
        _patches.apply()


def unwatch() -> None:
    _patches.undo()
    for scope in _generated_scopes():
        for name, kernel in _cpu_kernels(scope):
            if kernel.__name__ == _KERNEL_WRAPPER:
                _, scope[name] = kernel.__self__

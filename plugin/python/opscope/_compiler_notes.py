"""Notes why torch.compile broke a graph, compiled again or gave up. docs/format.md describes the notes."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import time
from types import CodeType, ModuleType
from typing import Any

from ._interpreter import native, set_metadata
from ._patches import Patches

_MAX_NOTES = 200
_RESUMED = re.compile(r"torch_dynamo_resume_in_(.*)_at_\d+")
_noted: set[str] = set()
_strict: set[CodeType] = set()  # With fullgraph=True, a failure is an error, and nothing falls back.


def _note(kind: str, file: str, line: object, function: str, reason: object = "", when_us: int = 0) -> None:
    function = _RESUMED.sub(r"\1", function)
    key = f"{kind}.{file[-160:]}:{line}:{function}"
    if key not in _noted and (len(_noted) < _MAX_NOTES or kind == "recompile_limit"):
        _noted.add(key)
        set_metadata(key, f"{1000 * when_us or time.time_ns()} {_gist(str(reason))}".rstrip())


def _gist(reason: str) -> str:
    """Dynamo gives a title, then an explanation, hints and links. Keep the title and the explanation's first line."""
    if reason.startswith("generic_jump"):
        return "A branch depends on a tensor's value"
    title, *rest = [line.strip() for line in reason.strip().splitlines()] or [""]
    details = [line.removeprefix("Explanation: ") for line in rest if line.startswith("Explanation: ")]
    parts = [title, *rest[:1]] if title.endswith(":") else [title.rstrip(".") + ".", *details[:1]]
    return " ".join(parts)[:300].rstrip(".")


def _note_compilation(metrics: Any) -> None:
    if metrics.co_name is None:  # It compiled a backward pass.
        return
    if metrics.recompile_reason:
        guard = re.sub(r"^\d+/\d+: | +# .*", "", metrics.recompile_reason)  # Drops its number and its comment.
        place = (metrics.co_filename, metrics.co_firstlineno, metrics.co_name)
        _note(f"recompile {metrics.compile_id}", *place, guard, metrics.start_time_us or 0)
    if any(code.co_name == metrics.co_name and code.co_filename == metrics.co_filename for code in list(_strict)):
        return
    if metrics.fail_type and "recompile" not in f"{metrics.fail_type} {metrics.fail_reason}"[:80].lower():
        is_own = metrics.fail_user_frame_filename == metrics.co_filename
        line = metrics.fail_user_frame_lineno if is_own else metrics.co_firstlineno
        _note("eager_fallback", metrics.co_filename, line, metrics.co_name, metrics.fail_reason)


def _note_all() -> None:
    """Dynamo keeps both lists anyway, so they also tell of what was compiled before the profiler started."""
    utils = sys.modules["torch._dynamo.utils"]
    with contextlib.suppress(Exception):  # These are Dynamo's own, and change between its versions.
        for reason in list(utils.graph_break_reasons):
            if reason.graph_break and reason.user_stack:
                frame = reason.user_stack[-1]
                _note("graph_break", frame.filename, frame.lineno, frame.name, reason.reason)
    with contextlib.suppress(Exception):
        for metrics in utils.get_compilation_metrics():
            _note_compilation(metrics)


def _patch_convert_frame(convert_frame: ModuleType) -> None:
    def wrap_limit(exceeds_limit: Any) -> Any:
        @functools.wraps(exceeds_limit)
        def exceeds_limit_and_note(*args: Any, **kwargs: Any) -> Any:
            result = exceeds_limit(*args, **kwargs)
            code = sys._getframe(1).f_locals.get("code")
            if result[0] and isinstance(code, CodeType):
                _note("recompile_limit", code.co_filename, code.co_firstlineno, code.co_name)
            return result

        return exceeds_limit_and_note

    def wrap_compile(compile_frame: Any) -> Any:
        @functools.wraps(compile_frame)
        def compile_and_note(*args: Any, **kwargs: Any) -> Any:
            if "skip" in kwargs:  # The number of frames that Dynamo leaves out of the stacks in its logs.
                kwargs["skip"] += 1
            try:
                return compile_frame(*args, **kwargs)
            except Exception:
                if args[6:7] == (True,):  # The parameter one_graph.
                    _strict.add(args[0])
                raise
            finally:
                _note_all()

        return compile_and_note

    _patches.replace(convert_frame, "exceeds_recompile_limit", wrap_limit)
    _patches.replace(convert_frame, "_compile", wrap_compile)
    _note_all()


_patches = Patches({"torch._dynamo.convert_frame": _patch_convert_frame})


def watch() -> None:
    if native().has_api():
        _patches.apply()


def unwatch() -> None:
    _patches.undo()
    _noted.clear()
    _strict.clear()

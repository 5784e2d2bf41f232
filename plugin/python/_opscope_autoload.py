"""The entry point that `import torch` calls. It is outside the package so that, unless asked, nothing else loads."""

import os
import sys


def autoload() -> None:
    """Start if a variable or a profiled parent asks for it. An exception would break `import torch`, so none leaves."""
    if not (os.environ.get("OPSCOPE_OUTPUT") or os.environ.get("OPSCOPE_PARENT")):
        return
    try:
        from opscope import _profiler

        _profiler.start_from_environment()
    except Exception as error:
        print(f"opscope: not profiling: {error}", file=sys.stderr)

"""The entry point that `import torch` calls.

It is outside the opscope package, so that the package is imported only when profiling is asked for.
"""

import os
import sys


def autoload() -> None:
    """Start the profiler if the environment asks for it. Never raise, because that would break `import torch`."""
    if not any(map(os.environ.get, ("OPSCOPE_OUTPUT", "OPSCOPE_PARENT", "OPSCOPE_REPLACE_TORCH_PROFILER"))):
        return
    try:
        from opscope import _profiler

        _profiler.start_from_environment()
    except Exception as error:
        print(f"opscope: not profiling: {error}", file=sys.stderr)

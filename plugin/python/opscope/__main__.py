"""The `opscope` command, which hands the process over to the native program."""

import os
import signal
import sys

from ._native import PACKAGE


def main() -> None:
    program = os.path.join(PACKAGE, "bin", "opscope")
    # Python ignores these, and the job under `opscope run` would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.environ.setdefault("OPSCOPE_PYTHON", sys.executable)
    try:
        os.execv(program, ["opscope", *sys.argv[1:]])
    except OSError as error:
        sys.exit(f"opscope: {program}: {error.strerror}; reinstall opscope")


if __name__ == "__main__":
    main()

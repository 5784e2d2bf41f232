"""Replaces this process with the native `opscope` program.

It first restores the signal dispositions and the environment that Python changed at start-up, because the command under
`opscope run` inherits them.
"""

import os
import signal
import sys

from ._native import PACKAGE

_IGNORED = b"OPSCOPE_IGNORED_SIGNALS"  # Set by cli/run/programs/launcher.c, which runs before Python does.


def main() -> None:
    program = os.path.join(PACKAGE, "bin", "opscope")
    # Read the original environment: Python adds LC_CTYPE to os.environ when no locale is set.
    with open("/proc/self/environ", "rb") as original:
        entries = (entry.partition(b"=") for entry in original.read().split(b"\0"))
        environment = {name: value for name, _, value in entries if name}
    ignored = environment.pop(_IGNORED, b"").split()
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_IGN if b"%d" % number in ignored else signal.SIG_DFL)
    if sys.argv[1:2] in (["doctor"], ["export"]):
        environment.setdefault(b"OPSCOPE_PYTHON", os.fsencode(sys.executable))
    try:
        os.execve(program, ["opscope", *sys.argv[1:]], environment)
    except OSError as error:
        sys.exit(f"opscope: {program}: {error.strerror}; reinstall opscope")


if __name__ == "__main__":
    main()

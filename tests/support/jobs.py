"""Jobs to profile from outside."""

import contextlib
import os
import signal
import subprocess
import threading
import time
import traceback
from pathlib import Path

from support.commands import environment


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def on_thread(work, *arguments):
    """Runs `work` on a new thread and returns its id. Waits until the thread has left /proc, which is after join()."""
    thread = threading.Thread(target=work, args=arguments)
    thread.start()
    thread.join()
    wait_for(lambda: not os.path.exists(f"/proc/self/task/{thread.native_id}"))
    return thread.native_id


def threads_named(name, pid="self"):
    """Returns the /proc folders of the threads with this name."""
    found = []
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # The thread has just ended.
            found += [task] * ((task / "comm").read_text() == name + "\n")
    return found


def fork(job):
    """Runs `job` in a forked child, which saves the seconds that importing torch again would take."""
    child = os.fork()
    if child == 0:
        try:
            job()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return child


def status_of(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@contextlib.contextmanager
def running(*command, env=None):
    """Yields the process once it has printed a line. On exit, kills it and every process that it started."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen(command, env=environment(**env or {}), start_new_session=True, **pipes) as job:
        try:
            assert job.stdout.readline()
            yield job
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(job.pid, signal.SIGKILL)

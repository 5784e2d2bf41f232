"""Makes and frees threads, greenlets, generators, forks and code objects while they are sampled at 1,000 Hz.

It needs no torch for this interpreter, because it loads only LibTorch's C++ library.
Arguments: the folder of the opscope package, the path of libtorch_cpu.so, and how many seconds to run.
"""

import asyncio
import contextlib
import ctypes
import importlib.util
import itertools
import os
import sys
import threading
import time
import warnings

package, libtorch, seconds = sys.argv[1:]
ctypes.CDLL(libtorch, ctypes.RTLD_GLOBAL)
spec = importlib.util.spec_from_file_location("opscope", package + "/__init__.py")
opscope = sys.modules["opscope"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(opscope)
try:
    import greenlet
except ImportError:
    greenlet = None
warnings.simplefilter("ignore", DeprecationWarning)  # About forking while there are threads.
numbers = itertools.count()


def make_code():
    """Each function has the name of its file, so a sample that mixes up two code objects can be told."""
    for _ in range(20):
        name, scope = f"made_{next(numbers) % 2000}", {}
        exec(compile(f"def {name}():\n    for _ in range(3000): pass", name + ".py", "exec"), scope)
        scope.pop(name)()


def nested(depth):
    yield from nested(depth - 1) if depth else range(200)


def run_generators():
    for depth in range(20):
        sum(nested(depth))
        next(nested(depth))


def recurse(depth):
    return depth and recurse(depth - 1) + 1


def run_recursion():
    for depth in range(0, 600, 20):
        recurse(depth)
    with contextlib.suppress(RecursionError):
        recurse(100_000)


def run_threads():
    threads = [threading.Thread(target=recurse, args=(300,)) for _ in range(5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


def run_coroutines():
    async def task():
        for _ in range(10):
            await asyncio.sleep(0)

    async def gather():
        await asyncio.gather(*(task() for _ in range(10)))

    asyncio.run(gather())


def run_greenlets():
    def bounce(depth):
        return bounce(depth - 1) if depth else greenlet.getcurrent().parent.switch()

    for one in [greenlet.greenlet(bounce) for _ in range(30)] if greenlet else []:
        one.switch(40)


def run_fork():
    child = os.fork()
    if child == 0:
        make_code()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0


def churn(*kinds):
    while time.monotonic() < deadline:
        for kind in kinds:
            kind()


threading.excepthook = lambda arguments: (threading.__excepthook__(arguments), os._exit(1))
library = opscope._native.library()
opscope._native.check(library.opscope_start(b"run.opscope", opscope._native.c_settings({"stack_rate": 1000})))
opscope._sampler.watch()
deadline = time.monotonic() + float(seconds)
others = threading.Thread(target=churn, args=(make_code, run_generators, run_greenlets, run_threads))
others.start()
churn(make_code, run_generators, run_recursion, run_coroutines, run_greenlets, run_fork)
others.join()
opscope._native.check(library.opscope_stop())
print("greenlets" if greenlet else "no greenlets")

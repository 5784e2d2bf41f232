"""Checks the frame reader on this interpreter, which needs no torch. The argument is the folder of the package."""

import asyncio
import contextlib
import gc
import importlib.util
import sys
import sysconfig
import threading
import weakref

spec = importlib.util.spec_from_file_location("opscope", sys.argv[1] + "/__init__.py")
opscope = sys.modules["opscope"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(opscope)
interpreter = opscope._interpreter
check = interpreter.adopt_layout  # It raises unless the library reads the whole stack as sys._getframe does.

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    sys.exit()

# The layout of any other Python version must either be refused or give the same stack. None may crash.
refused = 0
for version in range(9, 16):
    try:
        check(version)
    except opscope.Error:
        refused += 1
assert refused >= 5


class Built:
    def __init__(self):
        check()


def generator():
    yield check()


async def coroutine():
    await asyncio.sleep(0)
    check()


for _ in range(50):  # Often enough for the interpreter to specialise the calls.
    Built()
list(generator())
asyncio.run(coroutine())
with contextlib.suppress(ZeroDivisionError):
    try:
        1 / 0  # noqa: B018
    finally:
        check()
LONG = "def größe_文():\n" + "  a = 1\n" * 300 + "\n" * 5000 + "  check(*(\n" + "\n" * 200 + "[]))\ngröße_文()"
for file in ("é.py", "文.py", "\U0001f600.py", "\udcff.py"):
    exec(compile(LONG, file, "exec"))
passed = []
thread = threading.Thread(target=lambda: passed.append(check()))
thread.start()
thread.join()
assert passed

# The hooks for stacks, modules and garbage collections must leave the interpreter working.
native = interpreter.native()
assert native.watch_stacks(None) == 0
dead = weakref.ref(compile("1", "dead", "eval"))
assert dead() is None


class Module:
    def __init__(self, **children):
        self._modules = children

    def __call__(self, *arguments):
        return [child() for child in self._modules.values()] or native.keep_in_module(len).__self__[1]


assert native.watch_modules(Module, Module.__call__) == 0
leaves = Module(a=Module(), b=Module())()
assert 0 not in leaves and len(set(leaves)) == 2  # The ids of their paths.
native.unwatch_modules()
assert Module()() == 0
gc.callbacks.append(native.collection_callback())
gc.collect()
assert native.operator("name", max)(1, -2, key=abs) == -2

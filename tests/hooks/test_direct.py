import contextlib
import ctypes
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import opscope
from support import models
from support.commands import ROOT, TORCH, counts, info, python, python_command, run
from support.hooks import SOURCES, both_hooks, build_counter, records_of
from support.jobs import status_of
from support.traces import exported

pytestmark = pytest.mark.filterwarnings("ignore:.*fork")

OPTIONS = [
    {},
    {"mode": "flight"},
    {"level": "top"},
    {"include": "aten::*mm,aten::add*,*Backward*"},
    {"exclude": "aten::as_strided,aten::linear", "shapes": True},
    {"level": "top", "stacks": True, "modules": True, "shapes": True},
    {"stacks": True, "modules": True, "shapes": True},
]
QUIET = {"system": False, "stack_rate": 0}
LINKING = (f"-L{TORCH}/lib", "-ltorch_cpu", "-lc10", "-shared", "-fPIC")


@pytest.fixture(scope="module")
def counting(tmp_path_factory):
    return {"PYTHONPATH": ROOT / "tests", **build_counter(tmp_path_factory.mktemp("counter"))}


def choice_in(path):
    metadata = info(path)["metadata"]
    return metadata["hook"], metadata["hook_reason"]


@pytest.mark.parametrize(
    ("options", "hook", "reason"),
    [
        ({}, "direct", "self-check"),
        ({"hook": "direct"}, "direct", "as asked"),
        ({"hook": "callback"}, "callback", "as asked"),
        ({"mode": "stats", "sample": "50%"}, "callback", "`sample`"),
        ({"device": "events"}, "callback", "events tracer"),
    ],
)
def test_the_recording_says_which_hook_served_and_why(options, hook, reason, capfd):
    with opscope.profile("run.opscope", **options):
        torch.ones(1)
    chosen, given_reason = choice_in("run.opscope")
    assert chosen == hook and reason in given_reason
    assert "hook=" not in capfd.readouterr().err


def test_a_direct_hook_that_was_asked_for_and_cannot_serve_is_a_warning(capfd):
    with opscope.profile("run.opscope", hook="direct", device="events"):
        torch.ones(1)
    assert "cannot use hook=direct: the events tracer needs the callback" in capfd.readouterr().err
    assert counts("run.opscope")["aten::ones"] == 1


def test_the_variable_is_the_default_also_for_a_start_in_code(monkeypatch):
    monkeypatch.setenv("OPSCOPE_HOOK", "callback")
    for options, hook in [({}, "callback"), ({"hook": "auto"}, "direct")]:
        with opscope.profile("run.opscope", **options):
            torch.ones(1)
        assert choice_in("run.opscope")[0] == hook


def test_a_direct_hook_that_does_not_compile_is_tried_once_and_the_callback_serves():
    Path("cache").mkdir()
    shutil.copy(re.search(r"^hook +(.*)", opscope.doctor(), re.MULTILINE)[1], "cache")
    variables = {"OPSCOPE_CACHE": "cache", "CXX": "c++ -no-such-flag", "OPSCOPE_OUTPUT": "run.opscope"}
    for builds, reason in [(1, "-no-such-flag"), (0, "run `opscope doctor` to try again")]:
        assert python("import torch; torch.ones(1)", env=variables).stderr.count("building the direct hook") == builds
        hook, given_reason = choice_in("run.opscope")
        assert hook == "callback" and reason in given_reason
        assert counts("run.opscope")["aten::ones"] == 1


def test_a_failed_self_check_leaves_the_callback():
    """This stands in for a LibTorch that no longer keeps a thread's callbacks in the place that it names."""
    source = 'void* moved(void) __asm__("_ZN2at24get_record_function_tls_Ev");'
    source += "void* moved(void) { static long s[4]; return s; }"
    run("cc", "-shared", "-fPIC", "-xc", "-", "-o", "moved.so", input=source)
    variables = {"LD_PRELOAD": Path("moved.so").absolute(), "OPSCOPE_OUTPUT": "run.opscope"}
    python("import torch; torch.ones(1)", env=variables)
    assert choice_in("run.opscope") == (
        "callback",
        "the self-check failed: LibTorch keeps a thread's callbacks in an unknown way",
    )


def test_the_self_check_is_hidden_from_torchs_profiler_and_from_modes():
    script = """
        import opscope, torch
        from torch.utils._python_dispatch import TorchDispatchMode

        class Log(TorchDispatchMode):
            def __torch_dispatch__(self, operator, *_):
                print(operator)

        with torch.profiler.profile(profile_memory=True) as peer, Log():
            opscope.start("run.opscope", device="off")
        print([event.name for event in peer.events()])
    """
    assert python(script).stdout == "[]\n" and choice_in("run.opscope")[0] == "direct"


def test_hardly_any_operator_pays_for_a_record_function(counting):
    script = f"""
        import opscope
        from support import hooks, models
        work = models.gpt2_decoding()
        for options in {[{"hook": "callback"}, *OPTIONS, {"mode": "stats"}, {"memory": True}]}:
            with opscope.profile("run.opscope", **options):
                before = hooks.record_functions()
                work()
                print(hooks.record_functions() - before)
    """
    with_callback, *direct = map(int, python(script, env=counting).stdout.split())
    assert with_callback > 1000 and max(direct) < with_callback / 20


@pytest.mark.parametrize("workload", [models.gpt2_decoding, models.resnet_training])
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_both_hooks_write_the_same_records(workload, options):
    work = workload()
    work()
    records = []
    for hook in ("direct", "callback"):
        with opscope.profile("run.opscope", hook=hook, **QUIET, **options):
            work()
        records.append(records_of(exported("run.opscope")))
    assert len(records[0][0]) > 20 and records[0] == records[1]


def test_unusual_calls_and_arguments_give_the_same_records():
    x = torch.ones(2, 3)
    opaque = torch.ones(2).to_mkldnn()
    calls = [
        lambda: x[-(2**63) :],  # LibTorch keeps this number as it keeps a symbolic one.
        lambda: x.add(1j),
        lambda: torch.cat([x] * 500),
        lambda: torch._foreach_add([x, x], [1, 2.5]),
        lambda: x.to_sparse().t(),
        lambda: torch.nested.nested_tensor([x, x[:1]]).relu(),
        lambda: x.is_same_size(x) and x.sum().item(),
        lambda: torch.ops.aten.is_complex(x),  # LibTorch does not observe it.
        lambda: opaque.erf(),  # It has no kernel, which the dispatcher finds out before it calls any callback.
        lambda: x.view(5),
        lambda: torch.vmap(torch.sin)(x),
    ]
    records = []
    for hook in ("callback", "direct", "callback"):
        with opscope.profile("run.opscope", hook=hook, shapes=True, **QUIET):
            for call in calls:
                with contextlib.suppress(RuntimeError):
                    call()
        records.append(records_of(exported("run.opscope")))
    assert records[1] == records[2]


def test_a_seeded_slice_of_pytorchs_own_samples():
    done = run(sys.executable, "-m", "proofs.opinfo", "--count", 20, env={"PYTHONPATH": ROOT / "tests"})
    assert "20 cases" in done.stdout


def test_a_new_threads_first_operator_keeps_its_floating_point_arguments():
    """With no room for static TLS, the loader allocates on a thread's first access, and may change registers."""
    script = """
        import _thread, opscope, queue, torch
        x, one, results = torch.tensor([1.0, 1.25, 2.0]), torch.ones(1), queue.Queue()
        with opscope.profile("run.opscope"):
            _thread.start_new_thread(lambda: results.put(torch.isclose(x, one, 0.125, 0.25)), ())
            print(results.get().tolist())
    """
    assert python(script, env={"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=0"}).stdout == "[True, True, False]\n"


def test_the_slots_are_as_they_were_while_disabled_and_no_code_is_written():
    script = r"""
        import ctypes, opscope, re, subprocess, torch

        def slots_of(name):
            base, path = re.search(rf"^(\w+)-.* (\S+/{name})$", open("/proc/self/maps").read(), re.MULTILINE).groups()
            table = subprocess.run(["readelf", "-rW", path], capture_output=True, text=True, check=True).stdout
            offsets = re.findall(r"^(\w+) .* _ZN2at(?:4_ops|27getStep)", table, re.M)
            return [int(base, 16) + int(at, 16) for at in offsets]

        slots = slots_of("libtorch_cpu.so") + slots_of("libtorch_python.so")
        def changed():
            return sum(ctypes.c_uint64.from_address(slot).value != was for slot, was in zip(slots, before))

        opscope.doctor()  # The loader binds some slots during the self-check.
        before = [ctypes.c_uint64.from_address(slot).value for slot in slots]
        opscope.start("run.opscope", paused=True)
        for switch in (changed, opscope.enable, opscope.disable, opscope.enable, opscope.stop):
            switch()
            print(changed())
        code = re.findall(r" r-xp .*libtorch.*\n(?:.*\n)*?Anonymous: +(\d+)", open("/proc/self/smaps").read())
        assert code and set(code) == {"0"}
    """
    paused, enabled, disabled, again, stopped = map(int, python(script).stdout.split())
    assert (paused, disabled, stopped) == (0, 0, 0) and enabled == again > 4000


def test_an_extension_is_seen_whenever_it_is_loaded(counting):
    flags = ["-std=c++20", "-fno-plt", "-Wl,-z,now,-z,relro", f"-I{TORCH}/include"]
    run("c++", SOURCES / "extension.cpp", *flags, *LINKING, "-o", "extension.so")
    script = """
        import ctypes, opscope
        from support import hooks
        for name in ("loaded during.opscope", "loaded before.opscope"):
            with opscope.profile(name):
                before = hooks.record_functions()
                ctypes.CDLL("./extension.so").run_operators(100)
                print((hooks.record_functions() - before) // 100)
    """
    assert python(script, env=counting).stdout.split() == ["3", "2"]
    for name in ("loaded during.opscope", "loaded before.opscope"):
        assert [counts(name)[f"aten::{operator}"] for operator in ("neg", "sign", "tanh")] == [100] * 3


def test_a_library_can_be_unloaded_and_replaced_while_its_slots_are_redirected():
    def load(version):
        Path("library.so").unlink(missing_ok=True)
        run("cc", SOURCES / "unloadable.c", f"-DVERSION={version}", "-Wl,-z,now,-z,relro", *LINKING, "-o", "library.so")
        return ctypes.CDLL("./library.so")

    x = torch.ones(1)
    library, versions = load(1), []
    with opscope.profile("run.opscope"):
        for version in (2, 3, 4):
            versions.append(library.run_operator(ctypes.c_void_p(x._cdata)))
            ctypes.CDLL(None).dlclose(ctypes.c_void_p(library._handle))
            if version == 3:
                opscope.disable()
            library = load(version)
            opscope.disable(), opscope.enable()
    assert versions == [1, 2, 3] and counts("run.opscope")["aten::neg_"] == 3


class Inside(TorchDispatchMode):
    """Calls `action` in the middle of aten::neg."""

    def __init__(self, action):
        super().__init__()
        self.action = action

    def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
        if operator is torch.ops.aten.neg.default:
            self.action()
        return operator(*arguments, **keywords or {})


@both_hooks
def test_a_switch_inside_an_operator_cuts_it_and_loses_nothing_else():
    x = torch.ones(1)
    with opscope.profile("run.opscope"):
        with Inside(lambda: (opscope.disable(), opscope.enable())):
            assert x.neg().tolist() == [-1]
        x.sign()
    trace = exported("run.opscope")
    assert [span.cut for span in trace.named("aten::neg")] == [True, False]
    assert trace.only("aten::sign").path == ("aten::sign",)


@both_hooks
def test_a_child_that_is_forked_inside_an_operator_returns_from_it_and_records_for_itself(hook):
    x, children = torch.ones(1), []
    with opscope.profile("run.opscope"):
        with Inside(lambda: children.append(os.fork())):
            result = x.neg()
        if children == [0]:
            for _ in range(5000):
                x.sign()
            opscope.stop()
            os._exit(result.tolist() != [-1])
        assert status_of(children[0]) == 0
    assert "aten::sign" not in counts("run.opscope") and not any(s.cut for s in exported("run.opscope").spans)
    childs = f"run.{children[0]}.opscope"
    assert counts(childs)["aten::sign"] == 5000 and choice_in(childs)[0] == hook


def test_gdb_unwinds_through_the_wrappers():
    script = """
        import opscope, os, signal, torch
        from torch.utils._python_dispatch import TorchDispatchMode

        class Trap(TorchDispatchMode):
            def __torch_dispatch__(self, *_):
                os.kill(os.getpid(), signal.SIGTRAP)

        x = torch.ones(2, 2)
        with opscope.profile("run.opscope"), Trap():
            x.narrow(0, 0, 1)
    """
    steps = [
        "set auto-solib-add off",
        "run",
        *(f"sharedlibrary {name}" for name in ("libc.so", "opscope", "torch_cpu", "python")),
        "backtrace",
    ]
    output = run(
        "gdb", "-batch", "-nx", *(f"-ex={step}" for step in steps), "--args", *python_command(script), status=None
    )
    if "ptrace" in output.stderr and "SIGTRAP" not in output.stdout:
        pytest.skip("this machine does not allow ptrace")
    frames = "\n".join(line for line in output.stdout.splitlines() if line.startswith("#"))
    assert re.search(
        r"slice_Tensor::call.*\n.*libopscope(.*\n)+.*narrow::call.*\n.*libopscope(.*\n)+.*_start", frames
    ), frames

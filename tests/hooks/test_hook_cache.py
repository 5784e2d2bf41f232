import shutil
import sys
from pathlib import Path

import pytest

import opscope
from support.commands import TORCH, cli, counts, python, run

JOB = "import torch; print(int(torch.ones(3).sum()))"
START = """
    import opscope
    try:
        opscope.start("run.opscope")
    except opscope.Error as error:
        print(error)
"""


@pytest.fixture
def built_hook():
    return Path(next(line.split(None, 1)[1] for line in opscope.doctor().splitlines() if line.startswith("hook")))


def test_eight_processes_on_a_cold_cache_all_record_and_one_builds():
    script = """
        import opscope, os, torch
        for _ in range(8):
            if os.fork() == 0:
                with opscope.profile("runs/"):
                    torch.ones(1)
                os._exit(0)
        assert [os.wait()[1] for _ in range(8)] == [0] * 8
    """
    messages = python(script, env={"OPSCOPE_CACHE": "cold cache"}).stderr
    assert messages.count("building the operator hook") == messages.count("building the direct hook") == 1
    assert counts("runs")["aten::ones"] == len(list(Path("runs").iterdir())) == 8


def test_without_a_compiler_the_error_names_the_fix_and_nothing_is_written():
    message = python(START, env={"OPSCOPE_CACHE": "cache", "PATH": "/nowhere", "CXX": ""}).stdout
    assert "no C++ compiler" in message and "install g++" in message
    assert not Path("run.opscope").exists()


def test_without_a_compiler_a_job_started_by_variable_runs_on_and_doctor_fails():
    variables = {"OPSCOPE_CACHE": "cache", "CXX": "/nowhere/g++", "OPSCOPE_OUTPUT": "run.opscope"}
    done = python(JOB, env=variables)
    assert done.stdout == "3\n" and "not profiling: no C++ compiler at CXX=/nowhere/g++" in done.stderr
    assert "no C++ compiler" in cli("doctor", env=variables, status=1).stderr


def test_a_compiler_that_fails_is_quoted_and_its_log_is_kept():
    message = python(START, env={"OPSCOPE_CACHE": "cache", "CXX": "c++ -no-such-flag"}).stdout
    (log,) = Path("cache").glob("*.log")
    assert "-no-such-flag" in message and str(log) in message


def test_an_unsupported_torch_is_refused_with_the_fix():
    for name, text in {
        "ATen/record_function.h": "",
        "torch/csrc/api/include/torch/version.h": "#define TORCH_VERSION_MAJOR 2\n#define TORCH_VERSION_MINOR 7\n",
    }.items():
        Path("old", name).parent.mkdir(parents=True)
        Path("old", name).write_text(text)
    message = python(START, env={"OPSCOPE_CACHE": "cache", "OPSCOPE_TORCH_INCLUDE": "old"}).stdout
    assert "torch 2.7.0 is not supported" in message and "pip install 'torch>=2.8'" in message


def test_a_copied_hook_serves_without_a_compiler(built_hook):
    Path("cache").mkdir()
    shutil.copy(built_hook, "cache")
    python(JOB, env={"OPSCOPE_CACHE": "cache", "CXX": "/nowhere", "OPSCOPE_OUTPUT": "run.opscope"})
    assert counts("run.opscope")["aten::ones"] == 1


def test_a_hook_that_is_cut_short_is_built_again(built_hook):
    Path("cache").mkdir()
    Path("cache", built_hook.name).write_bytes(built_hook.read_bytes()[:5000])
    python(JOB, env={"OPSCOPE_CACHE": "cache", "OPSCOPE_HOOK": "callback", "OPSCOPE_OUTPUT": "run.opscope"})
    assert counts("run.opscope")["aten::ones"] == 1


def test_another_build_of_libtorch_does_not_get_this_ones_hook():
    Path("other/lib").mkdir(parents=True)
    Path("other/include").symlink_to(TORCH / "include")
    run("c++", "-shared", "-Wl,--build-id", "-xc++", "-", "-o", "other/lib/libtorch_cpu.so", input="int other;")
    script = """
import ctypes, sys
ctypes.CDLL("other/lib/libtorch_cpu.so")
library = ctypes.CDLL(sys.argv[1])
library.opscope_last_error.restype = ctypes.c_char_p
print(library.opscope_start(None, None), library.opscope_last_error())
"""
    done = run(sys.executable, "-c", script, cli("doctor", "--library").stdout.strip(), env={"CXX": "/nowhere"})
    assert done.stdout.startswith("1 ") and "to build the operator hook" in done.stdout

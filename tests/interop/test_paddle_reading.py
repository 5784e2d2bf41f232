"""Reads dumps that the real Paddle wrote, and compares them with Paddle's own Chrome export of the same run."""

from support.commands import cli, info, run
from support.foreign import FOREIGN, assert_agrees_with_paddle
from support.interop import PYTHON, evaluate, needs_interop
from support.traces import load_json

pytestmark = needs_interop


def test_a_run_on_the_cpu_is_read_whole():
    run(PYTHON, FOREIGN / "make_paddle_dump.py", "run")
    assert_agrees_with_paddle("run.pb", "run.json")
    theirs, ours = load_json("run.json"), info("run.pb")
    assert ours["complete"] and ours["steps"] == {"first": 0, "last": 2}
    assert ours["metadata"]["dump version"] == theirs["schemaVersion"]
    assert ours["metadata"]["System Cpu Utilization"] == theirs["ExtraInfo"]["System Cpu Utilization"]


def test_device_and_supplement_nodes_are_read_as_paddle_saves_them():
    """Paddle has no GPU to trace in this test, so it loads a dump that has device nodes and saves it again."""
    cli("export", FOREIGN / "training.json", "-o", "given.pb")
    evaluate("""
        import paddle.profiler

        dump = paddle.profiler.load_profiler_result("given.pb")
        dump.save("run.pb", "pb")
        result = dump.save("run.json", "json")
    """)
    assert_agrees_with_paddle("run.pb", "run.json")

    def arguments(path, name):
        return next(e["args"] for e in load_json(path)["traceEvents"] if e.get("name", "").startswith(name))

    for key in ("grid", "block", "stream"):
        assert arguments("read.pt.trace.json", "gemm")[key] == arguments("run.json", "gemm")[key]
    stack = arguments("run.json", "aten::linear")["callstack"]
    assert arguments("read.pt.trace.json", "aten::linear")["Call stack"] == stack

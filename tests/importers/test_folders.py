"""Each file in a folder that looks like a trace is either read or named in a warning. Other files are ignored."""

import bz2
import ctypes
import gzip
import json
import lzma
import os
import random
import resource
import shutil
import signal
import struct
import tarfile
import zipfile
from pathlib import Path

import pytest
import torch
import zstandard

import opscope
from opscope import _native
from support.commands import ROOT, cli, counts, info, rows
from support.jobs import fork, status_of

RECORDING = (ROOT / "tests/data/format-1.opscope").read_bytes()
EVENTS = [
    {"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": 10 * n, "dur": 5} for n in range(7)
]
TRACE = json.dumps({"schemaVersion": 1, "deviceProperties": [], "traceEvents": EVENTS}).encode()
NOISE = b"\0" + random.Random(0).randbytes(600)


def write(path, data):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(data)


def pack(path, members):
    for name, data in members.items():
        write(f"members/{name}", data)
    if path.endswith(".zip"):
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            for name in members:
                archive.write(f"members/{name}", name)
        return
    with tarfile.open("plain.tar", "w") as archive:
        for name in members:
            archive.add(f"members/{name}", name)
    compress = {".gz": gzip.compress, ".zst": zstandard.compress, ".xz": lzma.compress}.get(Path(path).suffix, bytes)
    write(path, compress(Path("plain.tar").read_bytes()))


def summary(*inputs):
    done = cli("summary", *inputs, "--json")
    return json.loads(done.stdout), done.stderr


def killed_recording(path):
    def job():
        opscope.start(path)
        torch.ones(1)
        os.kill(os.getpid(), signal.SIGKILL)

    assert status_of(fork(job)) == -signal.SIGKILL


@pytest.fixture(autouse=True)
def _one_good_trace(_own_folder):
    write("runs/rank0.json", TRACE)


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("other.json", b"", "is empty"),
        ("other.json", b"\n", "is not an opscope recording"),
        ("other.json", TRACE[:1], "cut short"),
        ("other.json", TRACE[:25], "cut short"),
        ("other.json", bytes(5000), "is not an opscope recording"),
        ("rank12.json", b"<html>403 Forbidden</html>", "is not an opscope recording"),
        ("other.pb", b"", "is empty"),
        ("other.opscope", b"", "is empty"),
        ("other.opscope.gz", gzip.compress(RECORDING)[:12], "cut short"),
        ("other.json.gz", gzip.compress(b""), "is not an opscope recording"),
        ("other.json.zst", zstandard.compress(TRACE)[:-9], "zstd data is cut short"),
        ("other.json.xz", lzma.compress(TRACE), "`xz -d`"),
        ("other.opscope.bz2", bz2.compress(RECORDING), "`bzip2 -d`"),
        ("other.json.gz", gzip.compress(gzip.compress(TRACE)), "twice"),
        ("other.json.br", NOISE, "gzip or zstd"),
        ("other.json.sz", NOISE, "gzip or zstd"),
        ("other.json", lambda path: os.symlink("/nowhere/a.json", path), "link to /nowhere/a.json"),
        ("other.json", os.mkfifo, "not a regular file"),
        ("other.opscope.live", lambda path: os.symlink("/nowhere/a", path), "live file of other.opscope"),
        ("node1", lambda path: write(f"{path}/a/rank1.json", TRACE), "add runs/node1/a to the inputs"),
        ("node1", lambda path: write(f"{path}/a.opscope", RECORDING), "subfolders are not read"),
        *[
            (name, lambda path: pack(path, {"a" * 120 + "/rank1.json": TRACE}), f"is a {kind} archive; unpack it")
            for name, kind in [(f"more.tar{end}", "tar") for end in ("", ".gz", ".zst", ".xz")] + [("more.zip", "zip")]
        ],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_trace_that_cannot_be_read_is_named_and_makes_the_result_incomplete(name, content, reason):
    content(f"runs/{name}") if callable(content) else write(f"runs/{name}", content)
    result, warnings = summary("runs")
    assert [row["count"] for row in result["rows"]] == [7]
    (unread,) = result["unread"]
    assert unread.startswith(f"runs/{name}: ") and reason in unread
    assert warnings == f"opscope: left out {unread}\n"
    assert result["complete"] is False


def test_a_trace_that_may_not_be_opened_is_named():
    write("runs/other.json", TRACE)
    os.chmod("runs/other.json", 0)
    # Root ignores file permissions, so drop the two capabilities that let it do so (24 is PR_CAPBSET_DROP).
    done = cli("summary", "runs", preexec_fn=lambda: [ctypes.CDLL(None).prctl(24, cap, 0, 0, 0) for cap in (1, 2)])
    if done.stderr == "" and os.geteuid() == 0:
        pytest.skip("this machine does not allow root to give up its right to read every file")
    assert "runs/other.json: cannot open it: Permission denied" in done.stderr and "incomplete" in done.stdout


def test_other_files_and_copies_of_what_is_read_leave_the_result_complete():
    with opscope.profile("runs/job.opscope"):
        torch.ones(1)
        opscope.snapshot()
        os.mkdir("runs/snapshots")
        opscope.snapshot("runs/snapshots/one.opscope")
    for ending in ("json", "pftrace", "html", "csv", "pb"):
        cli("export", "runs/job.opscope", "-o", f"runs/export.{ending}")
    for name, data in {
        "config.json": b'{"name": "gpt2", "schemaVersion": 2}',
        "config.json.lock": b"",
        "log.json": b'{"name": "loss"}\n{"name": "lo',
        "trainer_state.json": b'{"best_metric": 0.5, "log_hist',
        "stacktrace.json": b'{"frames": []}',
        "stderr.log": b"",
        "train.log.xz": lzma.compress(b"loss"),
        "saved_model.pb": NOISE,
        "checkpoint-5/config.json": b"{}",
        "checkpoint-5/empty.json": b"",
        "rank0.json.xz": lzma.compress(TRACE),
        "rank0.json.zst": zstandard.compress(TRACE),
        "job.opscope.gz": gzip.compress(Path("runs/job.opscope").read_bytes()),
    }.items():
        write(f"runs/{name}", data)
    torch.save(torch.ones(1), "runs/model.pth.tar")
    pack("runs/model.tar.gz", {"config.json": b"{}", "model.safetensors": NOISE})
    pack("runs/images.zip", {"cat.jpg": NOISE})
    pack("runs/unpacked.tar.zst", {"rank0.json": TRACE})
    os.symlink("checkpoint-4", "runs/latest")
    os.symlink(".", "runs/checkpoint-5/loop")
    result, _ = summary("runs")
    assert (result["unread"], result["warnings"], result["complete"]) == ([], [], True)
    assert counts("runs").items() >= {"aten::mm": 7, "aten::ones": 1}.items()


def test_a_subfolder_that_is_named_too_is_read():
    write("runs/node1/rank1.json", TRACE)
    result, warnings = summary("runs", "runs/node1")
    assert (result["rows"][0]["count"], result["complete"], warnings) == (14, True, "")


def test_a_folder_with_nothing_readable_is_an_error_that_says_what_it_holds():
    assert "add ./runs to the inputs" in cli("summary", ".", status=1).stderr
    os.mkdir("packed")
    pack("packed/all.tar.gz", {"a.opscope": RECORDING})
    for named in ("packed", "packed/all.tar.gz"):
        assert "all.tar.gz: is a tar archive; unpack it with `tar xf`" in cli("summary", named, status=1).stderr


def test_a_live_file_is_named_unless_its_recording_reads_it():
    killed_recording("runs/a.opscope")
    assert info("runs")["unread"] == []
    recording = Path("runs/a.opscope").read_bytes()
    write("runs/a.opscope", RECORDING)
    assert "a.opscope.live: is the live file of another run" in info("runs")["unread"][0]
    os.remove("runs/a.opscope")
    assert "a.opscope.live: is the live file of a.opscope, which is missing" in info("runs")["unread"][0]
    write("runs/a.opscope.gz", gzip.compress(recording))
    assert "decompress both" in info("runs")["unread"][0]
    assert "decompress both" in summary("runs/a.opscope.gz")[1]


def test_every_reader_tells_of_an_unread_file():
    shutil.copytree("runs", "whole")
    write("runs/rank2.json", b"")
    warning = "rank2.json: is empty"
    for command in (["info"], ["summary"], ["explain"], ["diff", "whole"], ["diff", "runs", "whole"]):
        words = command if "runs" in command else [*command, "runs"]
        done = cli(*words, "--json")
        result = json.loads(done.stdout)
        assert result["complete"] is False and warning in result["warnings"][0] and warning in done.stderr
    for output in ("out.json", "out.pt.trace.json", "out.pb", "out.folded", "out.html", "out.csv", "out.pftrace"):
        assert warning in cli("export", "runs", "-o", output).stderr
    assert [info(output)["complete"] for output in ("out.json", "out.pt.trace.json", "out.pb")] == [False] * 3
    assert "incomplete" in Path("out.folded").read_text() and warning in Path("out.html").read_text()

    trace, whole = opscope.load("runs"), opscope.load("whole")
    for read in (trace.info, trace.summary, trace.explain, trace.to_pandas, lambda: trace.diff(whole)):
        with pytest.warns(RuntimeWarning, match=warning):
            read()

    # In C, `complete` follows three pointers and three counts.
    library, result = ctypes.CDLL(cli("doctor", "--library").stdout.strip()), ctypes.c_void_p()
    for before, complete in (("runs", 0), ("whole", 1)):
        assert (
            library.opscope_diff(_native.c_list([before]), _native.c_list(["whole"]), None, None, ctypes.byref(result))
            == 0
        )
        assert ctypes.c_int.from_address(result.value + 48).value == complete
        library.opscope_free(result)


def with_long_window(data):
    parameters = zstandard.ZstdCompressionParameters(window_log=31, enable_ldm=True)
    stream = zstandard.ZstdCompressor(compression_params=parameters).compressobj()
    packed = stream.compress(data) + stream.flush()
    assert zstandard.get_frame_parameters(packed).window_size == 1 << 31
    return packed


def as_pzstd_frames(data):
    frames = [zstandard.compress(data[start : start + 101]) for start in range(0, len(data), 101)]
    return b"".join(struct.pack("<III", 0x184D2A50, 4, len(frame)) + frame for frame in frames)


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress, with_long_window, as_pzstd_frames])
@pytest.mark.parametrize("sample", ["format-1.opscope", "foreign/training.json", "foreign/paddle-cpu.pb"])
def test_a_compressed_file_reads_as_the_plain_one_does(sample, compress):
    plain = ROOT / "tests/data" / sample
    write("packed/no-ending", compress(plain.read_bytes()))
    result, _ = summary("packed")
    assert result["rows"] == list(rows(plain).values()) != []
    assert result["complete"] is True


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_a_compressed_recording_that_is_cut_short_gives_what_it_holds(compress):
    with opscope.profile("run.opscope"):
        for _ in range(20_000):
            torch.empty(1)
    data = Path("run.opscope").read_bytes()
    write("cut", compress(data[: len(data) // 2]) + compress(data[len(data) // 2 :])[:50])
    result, warnings = summary("cut")
    assert 0 < result["rows"][0]["count"] < 20_000
    assert result["complete"] is False and "data is cut short" in warnings


@pytest.mark.parametrize("compress", [gzip.compress, zstandard.compress])
def test_bytes_after_the_compressed_data_are_not_passed_over(compress):
    write("joined", compress(TRACE) + TRACE)
    result, warnings = summary("joined")
    assert result["complete"] is False and "data is damaged" in warnings


def test_compressed_recordings_hold_no_descriptors_and_leave_no_files():
    for number in range(100):  # Bytes 16 to 23 are the run's id.
        write(
            f"many/{number}.opscope.zst",
            zstandard.compress(RECORDING[:16] + struct.pack("<Q", number + 1) + RECORDING[24:]),
        )
    os.mkdir("scratch")
    few = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (90, 90))}
    assert len(json.loads(cli("info", "many", "--json", env={"TMPDIR": "scratch"}, **few).stdout)["files"]) == 100
    assert os.listdir("scratch") == []
    assert "set TMPDIR" in cli("info", "many/0.opscope.zst", env={"TMPDIR": "nowhere"}, status=1).stderr


def test_an_archive_is_named_if_it_is_spoilt_or_its_member_only_shares_a_name_with_a_file():
    write("runs/rank0.json", TRACE)
    for name in ("node1.tar.gz", "node1.zip"):
        pack(f"runs/{name}", {"node1/rank0.json": TRACE + b" "})
    write("runs/empty.zip", b"")
    write("runs/cut.tgz", Path("runs/node1.tar.gz").read_bytes()[:60])
    write("runs/node2/rank2.json", b"")
    named = [entry.split(":")[0].removeprefix("runs/") for entry in summary("runs")[0]["unread"]]
    assert sorted(named) == ["cut.tgz", "empty.zip", "node1.tar.gz", "node1.zip", "node2"]

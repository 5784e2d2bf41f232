"""Types the docs' commands into bash, one at a time, and checks that each did what its kind of command should."""

import contextlib
import gzip
import json
import os
import re
import runpy
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet

import opscope
from support.commands import environment, info, run
from support.jobs import fork, status_of, wait_for
from support.ranks import LOOPBACK
from support.servers import ask, fetch, serving

PLACEHOLDERS = {
    "IN...": "run.opscope",
    "IN": "run.opscope",
    "BEFORE": "before.opscope",
    "AFTER": "after.opscope",
    "FOLDER": "runs/",
    "OUT": "out.json",
    "PATH": "now.opscope",
    "F": "chrome",
    "KEY": "module",
    "COLUMN": "total",
    "N": "3",
    "HOST:PORT": "127.0.0.1:0",
    "127.0.0.1:9464": "127.0.0.1:0",
    "PATTERN=FACTOR": "aten::addmm=2",
    "CAUSE": "data_loading",
    "T": "100ms",
    "PART": "--steps 10-12",
}
# Output that shows the job's work has one of these names, from job.py, server.c or Paddle's dump.
WORK = r"aten::\w+|planted|matmul"
ROWS = {"op": WORK, "module": "encoder", "line": r"train\.py:\d+", "shape": r"\[8,16\]", "kernel": "toy_kernel"}
ROWS["function"] = r"\.py:\d+\)"
ROWS["step"] = r"^ +2 +\d\.\d{3} s +[1-9]"
SLOW_STEP_OF_THE_DOCS = 731
ANY_FREE_PORT = {"PET_RDZV_BACKEND": "c10d", "PET_RDZV_ENDPOINT": "127.0.0.1:0", "PET_LOCAL_ADDR": "127.0.0.1"}


def contents(path):
    if str(path).endswith(".parquet"):
        return str(pyarrow.parquet.read_table(path)["name"].unique().to_pylist())
    data = Path(path).read_bytes()
    return (gzip.decompress(data) if str(path).endswith(".gz") else data).decode(errors="replace")


def value_of(flag, line, default=None):
    found = re.search(rf" {flag}[ =](\S+)", line)
    return found[1] if found else default


def expected_output(verb, line):
    if line.endswith(" --help"):
        return rf"Usage: .*{verb}"
    if verb in ("summary", "diff"):
        return ROWS[value_of("--by", line, "op")]
    if verb == "whatif":
        return r'Predicted +[1-9]|"predicted_step_ns":[1-9]'
    if "--json" in line and verb != "top":
        return {"explain": r'"compute_ns":\s*[1-9]', "info": r'"spans":\s*[1-9]', "ctl": r'"pid":\s*[1-9]'}[verb]
    if verb == "ctl":
        return r"\.opscope" if " snapshot" in line else r"\bdisabled" if " disable" in line else r"\benabled"
    if verb == "doctor":
        return r"^/\S+$" if re.search("--library|--prefix", line) else "Ready to record"
    return {
        "explain": r"(whole trace|after start-up|last kernel|in requests|\d processes) +[1-9]",
        "info": r"spans +[1-9]",
        "metrics": rf"opscope_operator_calls_total.*({WORK})",
        "top": rf"(?=(.|\n)*enabled)(.|\n)*({WORK})",
    }[verb]


def served_by(line):
    with serving(*line.split()[1:], BROWSER="true") as url:
        if " view " in line:
            wait_for(lambda: ask(url, "status")["report_version"])
            url += "report"
        text = fetch(url)[1].decode()
    assert re.search(WORK, text), line
    return text


class Shell:
    def __init__(self, fault=""):
        self.fault = fault
        path = os.pathsep.join([os.getcwd(), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = {"PATH": path, "FAULT": fault, **ANY_FREE_PORT, **LOOPBACK}
        self.pid = None
        self.endings = contextlib.ExitStack()

    def type(self, line):
        """Runs one command and checks it. Returns its output, or an empty string if it starts a job."""
        line = self._filled_in(line)
        if re.search(r"opscope run .*-- |OPSCOPE_OUTPUT=", line):
            self._start(line)
            return ""
        if re.match("opscope (view (?!--help)|metrics .*--listen)", line):
            return served_by(re.sub(r"--port \d+", "--port 0", line))
        before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
        done = run("bash", "-ec", line, env=self.env)
        written = [path for path in Path().rglob("*") if path.is_file() and path.stat().st_mtime_ns != before.get(path)]
        if not self.fault:  # A busy machine can make the ranks' clocks hard to align.
            assert all(re.search("building|clock", warning) for warning in done.stderr.splitlines()), done.stderr
        verb = re.search(r"(?<!\()\bopscope (\w+)", line)
        if verb is None:
            assert written or done.stdout or line.startswith("mkdir "), line
        elif verb[1] == "export" and "--help" not in line:
            exports = [contents(path) for path in written if ".opscope" not in path.name] or [done.stdout]
            assert all(re.search(WORK, text) for text in exports), line
        else:
            assert re.search(expected_output(verb[1], line), done.stdout, re.MULTILINE), f"{line}\n{done.stdout}"
            if "--json" in line:
                json.loads(done.stdout.splitlines()[0] if verb[1] == "top" else done.stdout)
            if verb[1] == "ctl" and " snapshot" in line:
                assert any("snapshot" in info(path)["metadata"] for path in written if path.suffix == ".opscope")
            if verb[1] == "info" and self.fault in ("crash", "hang"):
                assert re.search("In flight(.|\n)*planted", done.stdout)
        return done.stdout

    def _filled_in(self, line):
        if re.fullmatch(r"opscope (?!doctor)\w+", line):  # The text only names the command.
            return f"{line} --help"
        if self.fault == "hang":
            line = re.sub(r"--hang \S+", "--hang 200ms", line)
        if self.fault == "slow step" and "--steps" in line:
            slow = int(re.search(r"\d+", info("run.slow-step-1.opscope")["metadata"]["snapshot"])[0])
            line = re.sub(r"\b\d{3}\b", lambda step: str(int(step[0]) - SLOW_STEP_OF_THE_DOCS + slow), line)
        if "PID" in line.split():
            line = line.replace("PID", str(self.pid or self._fork_server()))
        return " ".join(PLACEHOLDERS.get(word, word) for word in line.split(" "))

    def _start(self, line):
        """Waits until the job ends, or says that it is ready for the commands that act on a live one."""
        shutil.rmtree("runs", ignore_errors=True)
        for earlier in Path().glob("run.*"):
            earlier.unlink()
        earlier = set(Path().rglob("*.opscope"))
        with open("job.log", "w") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            job = subprocess.Popen(["bash", "-c", line], env=environment(**self.env), start_new_session=True, **streams)
        self.endings.callback(lambda: job.poll() is None and os.killpg(job.pid, signal.SIGKILL))

        def check_ending():
            Path("quit").touch()
            status = job.wait(timeout=600)
            Path("quit").unlink()
            log = Path("job.log").read_text()
            assert status in ((-signal.SIGKILL, 128 + signal.SIGKILL) if self.fault == "crash" else (0,)), log
            assert "opscope run" not in line or re.search(WORK, log), log
            assert re.search(WORK, run("opscope", "summary", *recordings, env=self.env).stdout), line

        wait_for(lambda: job.poll() is not None or Path("ready").exists(), 600)
        recordings = set(Path().rglob("*.opscope")) - earlier
        if job.poll() is None:
            self.pid = job.pid
            self.endings.callback(check_ending)
        else:
            check_ending()

    def _fork_server(self):
        def serve():
            with opscope.profile("live.opscope", mode="flight"), opscope.scope("planted"):
                runpy.run_path("server.py")["serve"]()

        self.pid = fork(serve)
        self.endings.callback(status_of, self.pid)
        self.endings.callback(Path("quit").touch)
        wait_for(Path("ready").exists)
        return self.pid


def type_all(lines, fault=""):
    """Runs the commands in order, in one shell. Returns the output of each."""
    shell = Shell(fault)
    with shell.endings:
        return {line: shell.type(line) for line in lines}

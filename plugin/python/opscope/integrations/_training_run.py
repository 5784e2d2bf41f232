"""What the integrations share: one recording for each rank, its phases, and the findings at its end."""

from __future__ import annotations

import importlib
import itertools
import os
import shlex
import sys
import time
import traceback
import warnings
from collections.abc import Mapping
from typing import Any

from .._native import Error, Path, c_settings, check, library
from .._profiler import Profile
from .._scope import scope
from .._trace import Trace

TRAINING, EVALUATION, SAVING = "training", "evaluation", "saving"
_PATIENCE_SECONDS = 10
_TRAINERS_LOOPS = ("_inner_training_loop", "_run")  # Of transformers, and of Lightning.


def import_framework(*names: str) -> Any:
    """Return the first of these modules that is installed."""
    for name in names:
        try:
            return importlib.import_module(name)
        except ModuleNotFoundError as error:
            if error.name not in (name, name.partition(".")[0]):
                raise
    package = names[0].partition(".")[0]
    raise ImportError(f"this integration needs {package}; run `pip install {package}`")


def check_options(options: Mapping[str, object]) -> None:
    """Raise ValueError now, and not when the training starts."""
    check(library().opscope_python_check_options(c_settings(options)))


def _depth_of_training() -> int:
    """Count the calls of a Trainer that are in progress on this thread."""
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    names = ((frame.f_globals.get("__name__", ""), frame.f_code.co_name) for frame in frames)
    return sum(module.endswith(".trainer") and function in _TRAINERS_LOOPS for module, function in names)


def _unused(pattern: str, rank: int) -> str:
    """Return the pattern, with a number if it needs one, so that this rank's file replaces none."""
    stem = pattern.removesuffix(".opscope")
    patterns = itertools.chain([pattern], (f"{stem}.run-{number}.opscope" for number in itertools.count(2)))
    return next(each for each in patterns if not os.path.exists(each.replace("{rank}", str(rank))))


class TrainingRun:
    """Records into `output`, or else into `folder`. If opscope is recording already, it only marks that recording."""

    _recording: TrainingRun | None = None

    def __init__(self, output: Path | None, folder: str, rank: int, ranks: int, options: Mapping[str, object]) -> None:
        self._open: dict[str, scope] = {}
        self._profile: Profile | None = None
        self._rank, self._ranks = rank, ranks
        self._began = time.time()
        self._depth = _depth_of_training()
        # A Trainer does not report that it failed, so its recording goes on until the next one begins.
        if TrainingRun._recording is not None and TrainingRun._recording._depth >= self._depth:
            TrainingRun._recording.stop()
        self.path = os.fsdecode(library().opscope_python_running_path())
        self._pattern = self.path
        if self.path:
            if output is not None or options:
                message = f"opscope is already recording to {self.path}, so this output and these options do not apply"
                warnings.warn(message, RuntimeWarning, stacklevel=3)
            return
        self._pattern = os.fsdecode(output) if output is not None else folder + os.sep
        if self._pattern.endswith(os.sep) or os.path.isdir(self._pattern):
            self._pattern = os.path.join(self._pattern, "rank-{rank}.opscope")
        elif ranks > 1 and "{" not in self._pattern:
            self._pattern = self._pattern.removesuffix(".opscope") + ".rank-{rank}.opscope"
        self._pattern = _unused(self._pattern, rank)
        try:
            path = self._pattern.replace("{rank}", str(rank))
            os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
            self._profile = Profile(path, **options).__enter__()
            self.path = self._profile.path or ""
            TrainingRun._recording = self
        except (Error, OSError) as error:  # The training matters more than its profile.
            warnings.warn(f"opscope is not profiling: {error}", RuntimeWarning, stacklevel=3)

    def begin(self, name: str) -> None:
        if name not in self._open:
            self._open[name] = scope(name).__enter__()

    def end(self, *names: str) -> None:
        for name in names:
            if opened := self._open.pop(name, None):
                opened.__exit__()

    def stop(self) -> None:
        self.end(*reversed(self._open))
        if self._profile is not None:
            self._profile.__exit__()
        if TrainingRun._recording is self:
            TrainingRun._recording = None

    def _finished_ranks(self) -> list[str]:
        """Return the recordings of all ranks that this host can see. A barrier could hang the job, so this polls."""
        if self._profile is None or "{rank}" not in self._pattern:
            return [self.path]
        others = [self._pattern.replace("{rank}", str(rank)) for rank in range(1, self._ranks)]
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while any(os.path.exists(path + ".live") for path in others) and time.monotonic() < deadline:
            time.sleep(0.05)
        return [self.path, *(path for path in others if os.path.exists(path) and os.path.getmtime(path) >= self._began)]

    def findings(self) -> str:
        """Call it after stop(). Only the first rank gets a text."""
        if self._rank != 0 or not self.path:
            return ""
        paths = self._finished_ranks()
        inputs = self._pattern.replace("{rank}", "*") if len(paths) > 4 else " ".join(map(shlex.quote, paths))
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                explanation = Trace(*paths).explain()
                has_content = explanation.findings or Trace(self.path).info()["spans"]
                text = str(explanation) if has_content else "opscope recorded nothing."
            except Error as error:
                text = str(error)
        # A recording that someone else started is still running, which is no cause for a warning.
        notes = [str(each.message) for each in caught if self._profile or ": incomplete: " not in str(each.message)]
        return "\n".join([text, *dict.fromkeys(notes), "", f"For more: opscope summary {inputs}"])

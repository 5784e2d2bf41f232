"""opscope for Lightning's Trainer."""

from __future__ import annotations

import os
import sys

import torch.distributed

from .._native import Path
from .._profiler import step
from ._training_run import EVALUATION, SAVING, TRAINING, TrainingRun, check_options, import_framework

# Lightning comes under two names, and importing the one that the job does not use would take seconds.
_NAMES = sorted(["lightning.pytorch", "pytorch_lightning"], key=lambda name: name not in sys.modules)
_Base = import_framework(*_NAMES).profilers.Profiler

_PHASES = {"run_training_batch": TRAINING, "save_checkpoint": SAVING}
_MODULE = "[LightningModule]"
_EVALUATION_BEGINS = (".on_validation_start", ".on_test_start", ".on_predict_start")
_EVALUATION_ENDS = (".on_validation_epoch_end", ".on_test_epoch_end", ".on_predict_epoch_end")
_EVALUATION_STEPS = (".validation_step", ".test_step", ".predict_step")


class OpscopeProfiler(_Base):  # type: ignore[misc, valid-type]
    """Records each call of `fit`, `validate`, `test` or `predict`, and reports the findings at its end.

    `output` is a path or a folder. By default it is `opscope/STAGE` in the Trainer's `log_dir`. The options are those
    of `opscope.start`. `path` is this rank's latest recording.
    """

    _run: TrainingRun | None = None
    _folder: str | None = None  # Set while a run is about to begin.

    def __init__(self, output: Path | None = None, **options: object) -> None:
        super().__init__()
        check_options(options)
        self._output, self._options = output, options
        self._has_optimized = False
        self.path: str | None = None

    def setup(self, stage: str, local_rank: int | None = None, log_dir: str | None = None) -> None:
        self.teardown(stage)  # The last call may have failed.
        super().setup(stage, local_rank, log_dir)
        folder = log_dir if log_dir and "://" not in log_dir else os.curdir
        self._folder = os.path.join(folder, "opscope", getattr(stage, "value", stage))

    def start(self, action_name: str) -> None:
        # By the first `setup` hook, the loggers have started. They would warn if their folder were not empty.
        if self._folder is not None and action_name.endswith(".setup"):
            is_joined = torch.distributed.is_available() and torch.distributed.is_initialized()
            rank, ranks = (torch.distributed.get_rank(), torch.distributed.get_world_size()) if is_joined else (0, 1)
            self._run = TrainingRun(self._output, self._folder, rank, ranks, self._options)
            self._folder, self.path = None, self._run.path or None
        if self._run is not None:
            self._run.begin(_PHASES.get(action_name, action_name))

    def stop(self, action_name: str) -> None:
        if self._run is None:
            return
        self._run.end(_PHASES.get(action_name, action_name))
        if action_name.endswith("optimizer_step"):
            self._has_optimized = True
        elif action_name == "run_training_batch" and self._has_optimized:
            self._has_optimized = False
            step()
        elif action_name.endswith(_EVALUATION_STEPS) and self._stage != "fit":
            step()
        elif action_name.startswith(_MODULE) and action_name.endswith(_EVALUATION_BEGINS):
            self._run.begin(EVALUATION)
        elif action_name.startswith(_MODULE) and action_name.endswith(_EVALUATION_ENDS):
            self._run.end(EVALUATION)

    def summary(self) -> str:
        if self._run is None:
            return ""
        self._run.stop()
        return self._run.findings()

    def teardown(self, stage: str | None) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.stop()
        super().teardown(stage)

"""opscope for transformers.Trainer."""

from __future__ import annotations

import os
import sys
from typing import Any

from .._native import Path
from .._profiler import step
from ._training_run import EVALUATION, SAVING, TRAINING, TrainingRun, check_options, import_framework

_Base = import_framework("transformers").TrainerCallback


class OpscopeCallback(_Base):  # type: ignore[misc, valid-type]
    """Records each call of `train()`, and prints the findings at its end.

    `output` is a path or a folder, and by default the folder `opscope` in the Trainer's `output_dir`. The options are
    those of `opscope.start`. `path` is this rank's latest recording.
    """

    def __init__(self, output: Path | None = None, **options: object) -> None:
        check_options(options)
        self._output, self._options = output, options
        self._run: TrainingRun | None = None
        self.path: str | None = None

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if self._run is not None:  # The last call of train() failed.
            self._run.stop()
        folder = os.path.join(args.output_dir, "opscope")
        self._run = TrainingRun(self._output, folder, args.process_index, args.world_size, self._options)
        self.path = self._run.path or None
        self._enter(EVALUATION if args.eval_on_start else None)

    def _enter(self, phase: str | None) -> None:
        if self._run is not None:
            self._run.end(*({TRAINING, EVALUATION, SAVING} - {phase}))
            if phase is not None:
                self._run.begin(phase)

    def _enter_what_is_due(self, control: Any) -> None:
        """The Trainer has no event before it evaluates or saves. It sets these flags, and then acts in this order."""
        self._enter(EVALUATION if control.should_evaluate else SAVING if control.should_save else None)

    def on_step_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._enter(TRAINING)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._enter(None)
        step()
        self._enter_what_is_due(control)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._enter_what_is_due(control)

    def on_evaluate(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._enter(SAVING if control.should_save else None)

    def on_prediction_step(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        """This follows each batch, so it finds an evaluation that no flag announced, such as that of a second set."""
        self._enter(EVALUATION)

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        self._enter(None)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        run, self._run = self._run, None
        if run is not None:
            run.stop()
            if findings := run.findings():
                print(f"\n{findings}", file=sys.stderr)

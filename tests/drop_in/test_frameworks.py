"""The real transformers, Lightning and accelerate."""

import json
import os
from pathlib import Path

import lightning
import pytest
import torch
import transformers
from accelerate import Accelerator, ProfileKwargs
from lightning.fabric.plugins.environments import LightningEnvironment
from lightning.pytorch.profilers import PyTorchProfiler

import opscope
from opscope.integrations.lightning import OpscopeProfiler
from opscope.integrations.transformers import OpscopeCallback
from support import frameworks
from support.commands import counts, info, python, rows, steps_of
from support.frameworks import loader, regression
from support.ranks import fork_ranks, join_group

pytestmark = pytest.mark.filterwarnings("ignore")


def trainer_with(callback, **arguments):
    settings = {"max_steps": 6, "per_device_train_batch_size": 2, "gradient_accumulation_steps": 2, "use_cpu": True}
    settings |= {"eval_strategy": "steps", "eval_steps": 2, "save_steps": 3, "report_to": [], "disable_tqdm": True}
    given = transformers.TrainingArguments("out", **settings | arguments)
    model, data = frameworks.language_model(), frameworks.SENTENCES
    return transformers.Trainer(model, given, train_dataset=data, eval_dataset=data[:16], callbacks=[callback])


def phases(path):
    found = counts(path)
    return [found.get(name, 0) for name in ("training", "evaluation", "saving")]


def test_the_callback_marks_steps_and_phases_and_prints_the_findings(capsys):
    trainer = trainer_with(callback := OpscopeCallback())
    forward, save = trainer.model.forward, trainer.save_model
    trainer.model.forward = lambda *a, **k: opscope.scope(f"training={trainer.model.training}")(forward)(*a, **k)
    trainer.save_model = opscope.scope("write")(save)
    trainer.args.remove_unused_columns = False
    trainer.train()
    assert Path(callback.path) == Path("out/opscope/rank-0.opscope").absolute() and not opscope.is_enabled()
    assert phases(callback.path) == [6, 3, len(list(Path("out").glob("checkpoint-*")))] == [6, 3, 2]
    assert [row["step"] for row in steps_of(callback.path)] == list(range(6))
    spans = opscope.load(callback.path).to_pandas()
    for inner, phase in (("training=True", "training"), ("training=False", "evaluation"), ("write", "saving")):
        assert set(spans.name[spans.parent[spans.name == inner]]) == {phase}
    assert "Critical path" in capsys.readouterr().err


def test_the_callback_marks_a_recording_that_is_already_running(capsys):
    with opscope.profile("run.opscope"):
        trainer_with(OpscopeCallback()).train()
        assert opscope.is_enabled()
    assert phases("run.opscope") == [6, 3, 2] and not Path("out/opscope").exists()
    printed = capsys.readouterr().err
    assert "Critical path" in printed and "incomplete" not in printed


def test_a_bad_option_is_refused_before_the_training():
    for kind in (OpscopeCallback, OpscopeProfiler):
        with pytest.raises(ValueError, match="unknown option 'shape'"):
            kind(shape=True)


def lightning_trainer(profiler, **arguments):
    settings = {"max_epochs": 2, "accelerator": "cpu", "logger": False, "enable_progress_bar": False}
    return lightning.Trainer(profiler=profiler, num_sanity_val_steps=0, **settings | arguments)


def test_the_lightning_profiler_marks_steps_and_phases_and_reports_the_findings(caplog):
    frameworks.send_lightnings_log_to(caplog)
    trainer = lightning_trainer(profiler := OpscopeProfiler(), accumulate_grad_batches=2)
    trainer.fit(regression(), loader(), loader())
    assert phases(profiler.path) == [16, 2, 2] and not opscope.is_enabled()
    assert len(steps_of(profiler.path)) == trainer.global_step == 8
    assert "Critical path" in caplog.text
    trainer.validate(regression(), loader())
    assert len(steps_of(profiler.path)) == 8 and rows(profiler.path)["evaluation"]["cut"] == 0
    assert sorted(path.parent.name for path in Path("opscope").rglob("*.opscope")) == ["fit", "validate"]


def test_each_call_gets_a_file_of_its_own_even_after_a_failure():
    failing = regression()
    failing.validation_step = lambda batch: 1 / 0
    with pytest.raises(ZeroDivisionError):
        lightning_trainer(failed := OpscopeProfiler()).fit(failing, loader(), loader())
    lightning_trainer(good := OpscopeProfiler()).fit(regression(), loader())
    assert (phases(failed.path)[0], phases(good.path)[0], opscope.is_enabled()) == (8, 16, False)
    assert Path(good.path).name == "rank-0.run-2.opscope"


def test_each_rank_gets_a_file_and_the_first_explains_them_all():
    def job(rank):
        environment = LightningEnvironment()
        os.environ["LOCAL_RANK"] = str(rank)
        join_group(rank, 2)
        profiler = OpscopeProfiler("runs/")
        profiler.describe = lambda: Path(f"report-{rank}").write_text(profiler.summary())
        lightning_trainer(profiler, devices=2, strategy="ddp", plugins=[environment]).fit(regression(), loader())

    fork_ranks(2, job)
    assert [info(f"runs/rank-{rank}.opscope")["metadata"]["rank"] for rank in (0, 1)] == ["0", "1"]
    assert "rank-1.opscope" in Path("report-0").read_text() and Path("report-1").read_text() == ""


def test_lightnings_own_profiler_works_unchanged():
    def observed(folder):
        lightning_trainer(profiler := PyTorchProfiler(folder, "profile", record_shapes=True)).fit(
            regression(), loader()
        )
        (trace,) = Path(folder).glob("*.pt.trace.json")
        assert "ProfilerStep*" in Path(folder, "fit-profile.txt").read_text()
        rows = sorted((row.key, row.count) for row in profiler.function_events.key_averages())
        return rows, "opscope" in json.loads(trace.read_text())

    theirs, _ = observed("theirs")
    with opscope.profile("run.opscope", replace_torch_profiler=True):
        assert observed("ours") == (theirs, True)


def test_accelerates_profile_works_unchanged():
    def observed(folder):
        settings = ProfileKwargs(activities=["cpu"], with_flops=True, with_modules=True, output_trace_dir=folder)
        with Accelerator(cpu=True).profile(settings) as profile:
            model(torch.ones(3, 4))
        rows = [(row.key, row.count, row.flops) for row in profile.key_averages()]
        return rows, "opscope" in json.loads(Path(folder, "profile_0.json").read_text())

    model = torch.nn.Linear(4, 2)
    theirs, _ = observed("theirs")
    with opscope.profile("run.opscope", replace_torch_profiler=True):
        assert observed("ours") == (theirs, True)


def test_no_framework_is_imported_before_it_is_used():
    python("""
        import sys, opscope.integrations.lightning, opscope.integrations.transformers
        assert not {"torch", "lightning", "transformers"} & set(sys.modules)
        sys.modules["transformers"] = None
        try:
            from opscope.integrations.transformers import OpscopeCallback
        except ImportError as error:
            sys.exit("pip install transformers" not in str(error))
        sys.exit("no error")
    """)

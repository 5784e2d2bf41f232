"""Jobs on transformers and Lightning, with small models of random weights."""

import time

import torch

from corpus.registry import case
from corpus.training import new_model, spin

TRAINER = {"needs": ("transformers", "accelerate")}
LIGHTNING = {"needs": ("lightning",)}


def small_gpt2():
    import transformers

    config = transformers.GPT2Config(n_layer=2, n_embd=256, n_head=4, vocab_size=2000, bos_token_id=0, eos_token_id=0)
    return transformers.GPT2LMHeadModel(config)


def run_trainer(steps=30, callback=None, collate=None, **arguments):
    import transformers

    def examples(count):
        return [{"input_ids": ids, "labels": ids} for ids in torch.randint(2000, (count, 64))]

    callbacks = [type("Callback", (transformers.TrainerCallback,), {"on_step_end": callback})()] if callback else []
    settings = {"save_strategy": "no", "report_to": [], "disable_tqdm": True, "use_cpu": True, **arguments}
    settings = transformers.TrainingArguments("out", max_steps=steps, per_device_train_batch_size=4, **settings)
    trainer = transformers.Trainer(
        small_gpt2(), settings, collate, train_dataset=examples(400), eval_dataset=examples(120), callbacks=callbacks
    )
    trainer.train()


@case(**TRAINER)
def trainer():
    run_trainer()


@case("outlier_step", "evaluate", **TRAINER)
def trainer_that_evaluates():
    run_trainer(eval_strategy="steps", eval_steps=9)


@case("outlier_step occasional_work", "evaluate", "_save_checkpoint", **TRAINER)
def trainer_that_evaluates_and_saves():
    import transformers

    def save_slowly(*arguments, save=torch.save):
        save(*arguments)
        time.sleep(0.15)

    # As on a network disk. The wrapper is compiled as a part of torch, where the time would really go.
    save_slowly.__code__ = save_slowly.__code__.replace(co_filename=torch.serialization.__file__)
    transformers.trainer.torch.save = save_slowly
    run_trainer(eval_strategy="steps", eval_steps=9, save_strategy="steps", save_steps=9)


@case("slow_function", "log_histograms", **TRAINER)
def trainer_with_a_slow_callback():
    def log_histograms(*_, **__):
        spin(0.06)

    run_trainer(callback=log_histograms)


@case("data_loading", "pad_batch", **TRAINER)
def trainer_with_a_slow_collator():
    def pad_batch(examples):
        spin(0.06)
        return torch.utils.data.default_collate(examples)

    run_trainer(collate=pad_batch)


@case(also="tiny_operators", needs=("transformers",))
def generation():
    model = small_gpt2().eval()
    for _ in range(5):
        model.generate(torch.ones(32, 32, dtype=torch.long), max_new_tokens=20, min_new_tokens=20, pad_token_id=0)


def run_lightning(in_step=None, validation_batches=0, **arguments):
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = new_model()

        def training_step(self, batch):
            if in_step:
                in_step()
            return self.model(batch).square().mean()

        def validation_step(self, batch):
            self.model(batch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1e-4)

    def loader(size):
        return torch.utils.data.DataLoader([torch.randn(512, 512)] * size, batch_size=None)

    quiet = {
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
    }
    trainer = lightning.Trainer(max_epochs=1, limit_val_batches=validation_batches, **quiet, **arguments)
    trainer.fit(Module(), loader(80), loader(validation_batches or 1))


@case(**LIGHTNING)
def lightning_training():
    run_lightning()


@case("outlier_step", "evaluation", **LIGHTNING)
def lightning_that_validates():
    run_lightning(validation_batches=50, val_check_interval=20)


@case("slow_function", "compute_bleu", **LIGHTNING)
def lightning_with_a_slow_metric():
    def compute_bleu():
        spin(0.015)

    run_lightning(compute_bleu)


@case("debug_setting", "anomaly", **LIGHTNING)
def lightning_with_anomaly_detection():
    run_lightning(detect_anomaly=True)

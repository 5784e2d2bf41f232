"""Tiny jobs for transformers and Lightning. Each function imports its framework, which takes seconds."""

import logging

import torch

SENTENCES = [{"input_ids": torch.arange(8), "labels": torch.arange(8)}] * 32


def language_model():
    from transformers import GPT2Config, GPT2LMHeadModel

    return GPT2LMHeadModel(GPT2Config(vocab_size=20, n_positions=8, n_embd=8, n_layer=1, n_head=1))


def regression():
    import lightning

    class Regression(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def training_step(self, batch):
            return self.layer(batch).square().mean()

        def validation_step(self, batch):
            self.layer(batch).tanh()

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.1)

    return Regression()


def loader():
    return torch.utils.data.DataLoader(torch.ones(16, 4), batch_size=2)


def names_for(recipe):
    """Returns the variables that a recipe of docs/frameworks.md assumes."""
    if "lightning" in recipe:
        return {"module": regression(), "loader": loader()}
    from transformers import TrainingArguments

    arguments = TrainingArguments("out", use_cpu=True, report_to=[])
    return {"language_model": language_model(), "arguments": arguments, "dataset": SENTENCES}


def send_lightnings_log_to(caplog):
    caplog.set_level(logging.INFO)
    logging.getLogger("lightning.pytorch").addHandler(caplog.handler)

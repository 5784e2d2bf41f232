"""The work that the benchmarks profile. Each function returns one repeatable piece of it."""

from __future__ import annotations

from collections.abc import Callable

import torch

# Work returns its own cost in ns, or None if its wall time is the cost.
Work = Callable[[], int | None]


def small_operators(count: int) -> Work:
    """`count` operators on 16 numbers each, so that little but the dispatcher and the profiler runs."""
    a, b = torch.ones(16), torch.ones(16)

    def work() -> None:
        for _ in range(count // 4):
            torch.add(a, b)
            torch.mul(a, b)
            torch.neg(a)
            torch.sub(a, b)

    return work


def in_place_operator(count: int) -> Work:
    """One operator that allocates nothing and calls no other. torch.profiler is at its cheapest here."""
    a, b = torch.ones(4), torch.ones(4)

    def work() -> None:
        for _ in range(count):
            a.mul_(b)

    return work


def gpt2_decoding(tokens: int) -> Work:
    """Greedy decoding, with a key-value cache, on a GPT-2 so narrow that its operators are small."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(n_layer=4, n_head=2, n_embd=32, vocab_size=256, bos_token_id=0, eos_token_id=0, pad_token_id=0)
    model = GPT2LMHeadModel(config).eval()
    prompt, mask = torch.tensor([[1]]), torch.tensor([[1]])

    def work() -> None:
        model.generate(prompt, attention_mask=mask, min_new_tokens=tokens, max_new_tokens=tokens, do_sample=False)

    return work


def distilgpt2_decoding() -> Work:
    """Greedy decoding of one more token after a prompt of 32, with its key-value cache."""
    from transformers import AutoModelForCausalLM

    model = AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()
    torch.manual_seed(0)
    with torch.no_grad():
        prompt = model(torch.randint(0, model.config.vocab_size, (1, 32)))
    token = prompt.logits[:, -1:].argmax(-1)

    def work() -> None:
        with torch.no_grad():
            model(token, past_key_values=prompt.past_key_values).logits[:, -1:].argmax(-1)
        prompt.past_key_values.crop(-1)

    return work


def resnet18_training() -> Work:
    """One step of SGD with momentum, on two images of 224 by 224 pixels."""
    from transformers import AutoModelForImageClassification

    model = AutoModelForImageClassification.from_pretrained("microsoft/resnet-18").train()
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4, momentum=0.9)
    torch.manual_seed(0)
    images, labels = torch.randn(2, 3, 224, 224), torch.tensor([1, 2])

    def work() -> None:
        optimizer.zero_grad()
        model(images, labels=labels).loss.backward()
        optimizer.step()

    return work

"""The work that the benchmarks profile. Each function returns one repeatable piece of it."""

from __future__ import annotations

from collections.abc import Callable

import torch

Work = Callable[[], None]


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

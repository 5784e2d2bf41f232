"""Profile GPT-2 as it generates text. Usage: python gpt2.py [FOLDER]

The model is built from its config, with random weights, so nothing is downloaded.
"""

import sys
from pathlib import Path

import torch
from transformers import GPT2Config, GPT2LMHeadModel

import opscope


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    model = GPT2LMHeadModel(GPT2Config(pad_token_id=0)).eval()
    prompt = torch.randint(1, model.config.vocab_size, (1, 16))

    def generate(tokens: int) -> None:
        model.generate(prompt, attention_mask=torch.ones_like(prompt), min_new_tokens=tokens, max_new_tokens=tokens)

    generate(2)  # The first call also pays for one-time set-up.
    with opscope.profile(folder / "gpt2.opscope") as profile, opscope.scope("generate"):
        generate(32)

    print(profile.summary(top=12))
    profile.export(folder / "gpt2.json")
    print(f"\nOpen {folder / 'gpt2.json'} at https://ui.perfetto.dev")


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))

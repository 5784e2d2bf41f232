"""Check that `opscope explain` names each slow request of a FastAPI server, with its cause, and no other request."""

import sys
import tempfile
from pathlib import Path

import torch

import opscope
from support import server

REQUESTS = 1200


def main():
    torch.set_num_threads(1)
    is_wrong = False
    for style in server.STYLES:
        with tempfile.TemporaryDirectory() as folder:
            with opscope.profile(Path(folder) / "run.opscope") as profile:
                planted = server.serve(style, REQUESTS)
            explanation = profile.explain()
        named = server.named_in(explanation.findings)
        right, others = len(planted.items() & named.items()), len(named.keys() - planted.keys())
        print(f"{style}: named {right} of {len(planted)} slow requests with their cause, and {others} others")
        if named != planted:
            is_wrong = True
            print(explanation)
    return is_wrong


if __name__ == "__main__":
    sys.exit(main())

"""A small fleet with planted causes, and what each query of docs/tables.md must find in it."""

import os
import time
from pathlib import Path

import torch

import opscope
from docs import pages
from support.jobs import fork, status_of

QUERIES = [block.text for block in pages.pieces("sql")]


def export_fleet():
    """Writes spans/. Rank 1 of three loses time in one large product, which is in its request of step 4.

    Rank 2 spends even more time in a collective, but a rank that waits is not the slow one.
    """

    def job(rank):
        os.environ.update(RANK=str(rank), WORLD_SIZE="3")
        # An operator that sleeps is slow by a known time, however busy the machine is.
        library = torch.library.Library("fleet", "DEF")
        library.define("product(Tensor values) -> ()")
        library.impl("product", lambda values: time.sleep(len(values) / 100), "CPU")
        with opscope.profile(f"rank-{rank}.opscope", shapes=True, device="off") as profile:
            for step in range(6):
                with opscope.scope("request", id=10 * rank + step):
                    torch.ops.fleet.product(torch.ones(150 if (rank, step) == (1, 4) else 1))
                with opscope.scope("gloo:all_reduce"):
                    time.sleep(0.35 if rank == 2 and step > 0 else 0)
                opscope.step()
        profile.export(f"spans/rank-{rank}.parquet")

    Path("spans").mkdir()
    assert [status_of(fork(lambda rank=rank: job(rank))) for rank in range(3)] == [0] * 3


def check_answers(first_rows):
    time_by_operator, slow_rank, slow_step, shapes, request = first_rows
    assert time_by_operator[:2] == ["fleet::product", 18] and time_by_operator[2] >= 1500 + 17 * 10
    assert (slow_rank[0], slow_rank[2]) == (1, "fleet::product")
    assert slow_step[:2] == [4, 1] and slow_step[2] >= 1500
    assert shapes[:3] == ["fleet::product", "[[150]]", 1]
    assert request[:3] == ["request", '{"id":14}', "fleet::product"] and request[3] >= 1500

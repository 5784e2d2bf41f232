"""What Holistic Trace Analysis 0.5.0 finds in the shared traces, in microseconds. tests/interop checks these."""

from dataclasses import dataclass


@dataclass
class Figures:
    idle: float
    compute: float
    other: float
    top_kernel: float
    by_type: dict


# triton.json.gz is left out: one of its host operators has a "stream" argument, so HTA mistakes it for a kernel.
FIGURES = {
    "alexnet": Figures(12929684, 10637, 55690, 55503, {"copies": 55511, "compute": 10637}),
    "event-sync": Figures(19132, 371, 3, 369, {"compute": 371, "copies": 3}),
    "nanoseconds": Figures(7575, 468154, 4301, 26304, {"compute": 465797, "copies": 3581}),
    "nccl": Figures(
        503051,
        115656,
        41844,
        46762,
        {"compute": 107156, "communication": 39061, "compute+communication": 7196, "copies": 1743},
    ),
    "two-ranks/rank-0": Figures(
        675191, 210320, 337336, 396199, {"communication": 336033, "compute": 151094, "compute+communication": 59204}
    ),
    "two-ranks/rank-1": Figures(
        651136, 271973, 308077, 379053, {"communication": 299495, "compute": 196425, "compute+communication": 67626}
    ),
}

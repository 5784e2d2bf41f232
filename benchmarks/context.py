"""Time added per operator with shapes, memory, and stacks and modules, beside torch.profiler with the same option."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from harness import heading, in_child, row, spread
from overhead import BASELINE, NOISE, Setups, Stop, count_operators, run_rounds
from workloads import Work


@dataclass(frozen=True)
class Context:
    """Options of opscope, the matching options of torch.profiler, and the target for the ratio of their costs."""

    ours: tuple[str, ...]
    theirs: tuple[str, ...]
    max_ratio: float

    @property
    def name(self) -> str:
        return " and ".join(self.ours)


CONTEXTS = (
    Context(("shapes",), ("record_shapes",), 0.45),
    Context(("memory",), ("profile_memory",), 0.3),
    Context(("stacks", "modules"), ("with_stack", "with_modules"), 0.2),
)
STOPPED = "all of these, after stop"
BOXING = "empty callback with inputs and outputs"
DISABLED = "all of these, disabled"


def measure(title: str, setups: Setups, work: Work, rounds: int, contexts: Sequence[Context] = CONTEXTS) -> None:
    everything = {option: True for context in contexts for option in context.ours}
    work()
    in_child(lambda: setups.stopped(**everything)())  # Builds the hooks.
    operators = in_child(count_operators, setups, work)
    cases: dict[str, Callable[[], Stop]] = {
        BASELINE: setups.not_loaded,
        NOISE: setups.not_loaded,
        BOXING: setups.boxing_callback,
        STOPPED: partial(setups.stopped, **everything),
        DISABLED: partial(setups.disabled, **everything),
    }
    for context in contexts:
        cases[f"opscope, {context.name}"] = partial(setups.opscope, **dict.fromkeys(context.ours, True))
        cases[f"torch.profiler, {context.name}"] = partial(setups.torch_profiler, **dict.fromkeys(context.theirs, True))
    results, added, median, noise = run_rounds(cases, work, rounds, operators)

    heading(f"{title}, with context: ns added per operator, to {median[BASELINE]:,.0f} ns ({rounds} rounds)")
    for name in (NOISE, BOXING):
        row(name, spread(added[name]))
    for name in (STOPPED, DISABLED):
        row(name, spread(added[name]), "within noise", abs(median[name]) <= noise)
    for context in contexts:
        ours, theirs = f"opscope, {context.name}", f"torch.profiler, {context.name}"
        row(ours, spread(added[ours]))
        row("  of which opscope's own threads", spread([result[ours][1] / operators for result in results]))
        row(theirs, spread(added[theirs]))
        ratio = median[ours] / median[theirs]
        row(
            "  opscope / torch.profiler",
            f"{ratio:.2f}",
            f"at most {context.max_ratio}",
            ratio <= context.max_ratio,
        )

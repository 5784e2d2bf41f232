"""The list of jobs that `explain` is scored on, and what it must say of each."""

import dataclasses
from collections.abc import Callable


@dataclasses.dataclass
class Case:
    run: Callable
    kinds: tuple = ()  # The kinds of finding that may name the cause. Empty for a healthy job.
    words: tuple = ()  # What that finding's message must contain.
    also: tuple = ()  # Other kinds of finding that are true of this job.
    options: dict = dataclasses.field(default_factory=dict)
    reads: str = "run.opscope"
    needs: tuple = ()  # Packages.

    def is_cause(self, finding):
        return finding["kind"] in self.kinds and all(word in finding["message"] for word in self.words)

    def is_true(self, finding):
        return self.is_cause(finding) or finding["kind"] in self.also


CASES = {}


def case(kinds="", *words, also="", **more):
    """Registers a job. Without `kinds` it is healthy, and must get no finding."""

    def register(run):
        CASES[run.__name__] = Case(run, tuple(kinds.split()), words, tuple(also.split()), **more)
        return run

    return register

"""How an iterative solve ended, and how a long one tells of its progress."""

from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple

Progress = Callable[[str, float], object]


class Stop(IntEnum):
    """Why an iterative solve ended. `reason` says it in words.

    Examples:
        >>> import rankthree as r3
        >>> r3.Stop.OUT_OF_STEPS.reason
        'it ran out of steps'
    """

    CONVERGED = 0
    OUT_OF_STEPS = 1
    STALLED = 2

    @property
    def reason(self) -> str:
        return ("it converged", "it ran out of steps", "no step lowers the cost, though the gradient is not zero")[self]


class SolveReport(NamedTuple):
    cost: float
    iterations: int
    stop: Stop

    @property
    def converged(self) -> bool:
        return self.stop is Stop.CONVERGED


def rising(progress: Progress | None) -> Progress:
    """Stages may be repeated, but the fraction never falls."""
    reached = 0.0

    def report(stage: str, fraction: float) -> None:
        nonlocal reached
        reached = max(reached, fraction)
        if progress:
            progress(stage, reached)

    return report

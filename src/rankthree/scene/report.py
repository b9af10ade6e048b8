"""How an iterative solve ended, and how a long one tells of its progress."""

from collections.abc import Callable
from enum import Enum
from typing import NamedTuple

Progress = Callable[[str, float], object]


class Stop(Enum):
    """Why an iterative solve ended. The value says it in words.

    Examples:
        >>> import rankthree as r3
        >>> r3.Stop.OUT_OF_STEPS.value
        'it ran out of steps'
    """

    CONVERGED = "it converged"
    OUT_OF_STEPS = "it ran out of steps"
    STALLED = "no step lowers the cost, though the gradient is not zero"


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

"""What is noted of one solve, ours or a peer's."""

import time
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Score:
    solver: str
    seconds: float
    error: float  # the median one of the rotations in degrees, or a problem's RMS in pixels; NaN if it is unknown
    placed: int = 0
    frames: int = 0  # that the solver was given
    stages: dict[str, float] = field(default_factory=dict)  # seconds
    errors: dict[str, tuple[float, float]] = field(default_factory=dict)  # each, and the same over its uncertainty
    refusal: str = ""


def timed(run, rounds=1):
    """The result, and the seconds, of the quickest of some calls."""

    def once():
        start = time.perf_counter()
        return run(), time.perf_counter() - start

    return min((once() for _ in range(rounds)), key=lambda outcome: outcome[1])


def median_degrees(reference, numbers, rotations):
    degrees = reference.degrees(numbers, rotations)[1] if reference else []
    return float(np.median(degrees)) if len(degrees) > 1 else np.nan

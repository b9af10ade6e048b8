"""Short, sparse sets have false affine minima, which random starts get out of."""

import math

import numpy as np

from .._kernels.bundle.views import ByTrack
from ..factorization.solution import Progress
from ..factorization.varpro import MAX_STEPS, Fit, Refiner, evaluate

SHORT, LONGEST, MOST_OBSERVATIONS = 250, 600, 100_000  # frames, frames, observations
SPARSE = 0.8  # share of the observations that are present
MAX_RESTARTS, CONFIRMATIONS = 20, 3


def best_of_restarts(tracks: ByTrack, best: Fit, noise: float, rng: np.random.Generator, report: Progress) -> Fit:
    """Start again until the lowest cost has been reached three times.

    Longer sets are slow to start at random, so they are restarted only if they fit far worse than the `noise`.
    """
    frames, observations, found = len(best.cameras), len(tracks.frame), 1
    suspect = frames <= SHORT or (frames <= LONGEST and best.cost > 2 * observations * (3 * noise) ** 2)
    if not suspect or observations > min(MOST_OBSERVATIONS, SPARSE * frames * len(best.points)):
        return best
    for attempt in range(MAX_RESTARTS):
        report("random starts", 0.1 + 0.2 * attempt / MAX_RESTARTS)
        rig = best.rig.moved(1e3 * rng.standard_normal((frames, 8)) * [1, 1, 1, 0, 1, 1, 1, 0])
        fit = Refiner(damping=1e-2).refine(tracks, evaluate(tracks, rig), MAX_STEPS, 1e-7)
        if math.isclose(fit.cost, best.cost, rel_tol=1e-5, abs_tol=1e-12):
            found += 1
        elif fit.cost < best.cost:
            best, found = fit, 1
        if found == CONFIRMATIONS:
            break
    return best

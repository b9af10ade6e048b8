"""Short, sparse sets have false affine minima, which random starts get out of."""

import math

import numpy as np

from ..bundle.adjust import adjust
from ..bundle.triangulate import triangulate
from ..scene.estimate import Estimate
from ..scene.report import Progress

SHORT, LONGEST, MOST_OBSERVATIONS = 250, 600, 100_000  # frames, frames, observations
SPARSE = 0.8  # share of the observations that are present
MAX_RESTARTS, CONFIRMATIONS, MAX_STEPS = 20, 3, 200


def best_of_restarts(best: Estimate, noise: float, rng: np.random.Generator, report: Progress) -> Estimate:
    """Start again until the lowest cost has been reached three times.

    Longer sets are slow to start at random, so they are restarted only if they fit far worse than the `noise`.
    """
    frames, observations, rows = len(best.frames), best.tiles.observations, np.flatnonzero(best.kept)
    least, found = adjust(best, MAX_STEPS, 1e-7).cost, 1
    suspect = frames <= SHORT or (frames <= LONGEST and least > 2 * observations * (3 * noise) ** 2)
    if not suspect or observations > min(MOST_OBSERVATIONS, SPARSE * frames * len(rows)):
        return best
    for attempt in range(MAX_RESTARTS):
        report("random starts", 0.1 + 0.2 * attempt / MAX_RESTARTS)
        trial = best.copy()
        trial.cameras = best.cameras.with_matrices(rng.standard_normal((frames, 2, 4)) * [1, 1, 1, 0])
        trial.points.position[:] = np.nan
        triangulate(trial)
        cost = adjust(trial, MAX_STEPS, 1e-7, damping=1e-2).cost
        if math.isclose(cost, least, rel_tol=1e-5, abs_tol=1e-12):
            found += 1
        elif cost < least:
            best, least, found = trial, cost, 1
        if found == CONFIRMATIONS:
            break
    return best

"""The 3-D affine subspace, through four tracks, that lies nearest to the median track (Rousseeuw, 1984)."""

import math

import numpy as np

from .jit import Array, kernel, step
from .outliers import median
from .ritz import project_out
from .span import Span, section, span
from .vectors import add_multiple, dot, norm, rescale


@kernel
def least_median(tracks: Array, draws: Array, best: Array) -> float:
    """Each row of `draws`, uniform in [0, 1), picks four `tracks`. Gives the least median squared distance.

    `best`, (4, length), gets that subspace's origin and its orthonormal basis.
    """
    count, least = len(tracks), math.inf
    trial, distances = np.empty((5, tracks.shape[1])), np.empty(count)
    for draw in range(len(draws)):
        if _measure(span(tracks), span(draws)[draw], trial, distances, least) > count // 2:
            least = _keep(trial, distances, best)
    return least


@step
def _keep(trial: Array, distances: Array, best: Array) -> float:
    for k in range(len(best)):
        rescale(span(best)[k], 1.0, span(trial)[k])
    return median(span(distances))


@step
def _measure(tracks: Span, draw: Span, scratch: Array, distances: Array, bound: float) -> int:
    """Fill in the `distances` from one subspace, and count those under `bound`."""
    trial, count = span(scratch), 0
    for k in range(4):
        rescale(trial[k], 1.0, tracks[int(draw[k] * len(tracks))])
        if k:
            add_multiple(trial[k], -1.0, trial[0])
            rounding = 1e-6 * norm(trial[k])  # all that is left of a track that was drawn twice
            size = project_out(trial[k], section(trial, 1, k))
            rescale(trial[k], 1 / size if size > rounding else 0.0, trial[k])
    for p in range(len(tracks)):
        offset = trial[4]
        for j in range(len(offset)):
            offset[j] = tracks[p, j] - trial[0, j]
        along = dot(offset, trial[1]) ** 2 + dot(offset, trial[2]) ** 2 + dot(offset, trial[3]) ** 2
        distances[p] = max(dot(offset, offset) - along, 0.0)
        count += distances[p] < bound
    return count

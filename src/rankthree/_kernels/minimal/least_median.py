"""The 3-D affine subspace, through four tracks, that lies nearest to the median track (Rousseeuw, 1984)."""

import math

import numpy as np

from ..dense.order import select
from ..dense.vectors import add_multiple, norm, rescale
from ..runtime.jit import Array, kernel, step
from ..runtime.simd import LANES, broadcast
from ..runtime.span import Span, as_lanes, flattened, section, span
from ..svd.ritz import project_out


@kernel
def least_median(tracks: Array, draws: Array, best: Array) -> float:
    """Each row of `draws`, uniform in [0, 1), picks four `tracks`. Gives the least median squared distance.

    `best`, (4, length), gets that subspace's origin and its orthonormal basis.
    """
    count, length = tracks.shape
    padded = (count + LANES - 1) // LANES * LANES
    return search_subspaces(
        span(tracks), span(draws), count // 2, np.empty((length + 1, padded)), np.empty((4, length)), span(best)
    )


@step
def search_subspaces(tracks: Span, draws: Span, rank: int, scratch: Array, trial: Array, best: Span) -> float:
    """For the least distance of that `rank`. `scratch` takes the tracks as columns, and then a row of distances."""
    (count, length), least = tracks.shape, math.inf
    for j in range(length):
        for p in range(scratch.shape[1]):
            span(scratch)[j, p] = tracks[min(p, count - 1), j]
    distances = section(span(scratch)[length], 0, count)
    for draw in range(len(draws)):
        _subspace_through(tracks, draws[draw], span(trial))
        _measure(as_lanes(scratch), span(trial))
        nearer = 0
        for p in range(count):
            nearer += distances[p] < least
        if nearer > rank:
            least = select(distances, rank)
            rescale(flattened(best), 1.0, flattened(trial))
    return least


@step
def _subspace_through(tracks: Span, draw: Span, out: Span) -> None:
    for k in range(4):
        rescale(out[k], 1.0, tracks[int(draw[k] * len(tracks))])
        if k:
            add_multiple(out[k], -1.0, out[0])
            rounding = 1e-6 * norm(out[k])  # all that is left of a track that was drawn twice
            size = project_out(out[k], section(out, 1, k))
            rescale(out[k], 1 / size if size > rounding else 0.0, out[k])


@step
def _measure(columns: Span, subspace: Span) -> None:
    length = len(columns) - 1
    for p in range(columns.shape[1]):
        squares = first = second = third = broadcast(0.0, columns[0, 0])
        for j in range(length):
            offset = columns[j, p] - subspace[0, j]
            squares, first = squares + offset * offset, first + offset * subspace[1, j]
            second, third = second + offset * subspace[2, j], third + offset * subspace[3, j]
        columns[length, p] = max(squares - (first * first + second * second + third * third), 0.0)

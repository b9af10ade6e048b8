"""Guesses at where warps have gone in the next picture."""

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.tracking.flow import flow, move_with_neighbours
from .arrays import in_vectors
from .picture import Picture

NEIGHBOURHOOD = 16.0  # pixels, within which all neighbours count about alike


def with_flow(warps: Array, last: Picture, picture: Picture) -> Array:
    moves = np.zeros((len(warps), 2))
    flow(last.pyramid, picture.pyramid, last.contrast / picture.contrast, warps[:, :, 2].copy(), moves)
    return _moved(warps, moves)


def with_neighbours(warps: Array, sources: Array, targets: Array) -> Array:
    """As other points have moved, from `sources` to `targets`."""
    moves = np.empty((len(warps), 2))
    move_with_neighbours(in_vectors([*sources.T, *(targets - sources).T]), NEIGHBOURHOOD, warps[:, :, 2].copy(), moves)
    return _moved(warps, moves)


def _moved(warps: Array, moves: Array) -> Array:
    warps = warps.copy()
    warps[:, :, 2] += moves
    return warps

"""Guesses at where warps have gone in the next picture."""

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.tracking.flow import flow, move_with_neighbours
from .arrays import in_vectors
from .picture import Picture

NEIGHBOURHOOD = 16.0  # pixels, within which all neighbours count about alike
MOVE_WEIGHT = 20.0  # the distance that counts as much as a pixel between the last moves


def with_flow(warps: Array, last: Picture, picture: Picture) -> Array:
    moves = np.zeros((len(warps), 2))
    flow(last.pyramid, picture.pyramid, last.contrast / picture.contrast, warps[:, :, 2].copy(), moves)
    return _moved(warps, moves)


def with_neighbours(warps: Array, places: Array, known_places: Array, known_moves: Array) -> Array:
    """From the moves at other places. All places are from `places_of`."""
    moves = np.empty((len(warps), 2))
    move_with_neighbours(in_vectors([*known_places.T, *known_moves.T]), NEIGHBOURHOOD, places, moves)
    return _moved(warps, moves)


def places_of(xy: Array, last_moves: Array | float = 0.0) -> Array:
    """Points are neighbours if they lie near each other and have moved alike. So a passer-by drags none along."""
    places = np.empty((len(xy), 4))
    places[:, :2], places[:, 2:] = xy, MOVE_WEIGHT * last_moves
    return places


def _moved(warps: Array, moves: Array) -> Array:
    warps = warps.copy()
    warps[:, :, 2] += moves
    return warps

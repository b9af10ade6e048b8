"""The square roots of histograms of a patch's slopes (Lowe, 2004; Arandjelović and Zisserman, 2012)."""

import math

import numpy as np

from ..runtime.jit import Array, compact, inline, kernel
from ..runtime.pixels import as_patch_rows, columns
from ..runtime.simd import Vector, lane_sum
from ..runtime.span import Span, local_zeros, local_zeros_like, span, zero_item
from ..tracking.patches import ACROSS, DOWN, HALF, PADDED, SIDE, VALUES, Pyramid, cut_patch
from ..tracking.peaks import vertex

CELLS, DIRECTIONS = 4, 6  # along each side of the patch, and in each cell
LENGTH = CELLS * CELLS * DIRECTIONS
FINE_DIRECTIONS = 24  # among which a patch's own is sought
OWN_REACH, DESCRIBED_REACH = 7.0, 16.0  # radii at which a pixel's weight ends, in the patch's pixels
PARTS = 3

_FINE = np.array([[math.cos(a), math.sin(a)] for a in np.arange(FINE_DIRECTIONS) * 2 * math.pi / FINE_DIRECTIONS])
_WIDTH = math.cos(math.radians(55))  # a slope counts for the directions with a larger cosine


@kernel
def describe(pyramid: Pyramid, warps: Array, out: Array) -> None:
    """Turn each upright warp to its patch's main direction, and fill a row of `out`, float32 of norm 1."""
    rows = as_patch_rows(out)
    patch, scratch = local_zeros_like(rows, PARTS, SIDE), local_zeros_like(rows, PADDED)
    for k, warp in enumerate(span(warps)):
        _cut_slopes(pyramid, warp, OWN_REACH, scratch, patch)
        angle, spacing = _main_direction(patch), warp[0, 0]
        warp[0, 0] = warp[1, 1] = spacing * math.cos(angle)
        warp[1, 0] = spacing * math.sin(angle)
        warp[0, 1] = -warp[1, 0]
        _cut_slopes(pyramid, warp, DESCRIBED_REACH, scratch, patch)
        for direction in range(DIRECTIONS):
            _pool(patch, direction * (FINE_DIRECTIONS // DIRECTIONS), span(out)[k][CELLS * CELLS * direction :])
        _take_roots(rows[k])


@compact
def _cut_slopes(pyramid: Pyramid, warp: Span, reach: float, scratch: Span, patch: Span) -> None:
    """They fade towards `reach`. The patch's values give way to their lengths."""
    cut_patch(pyramid, warp, scratch, patch)
    x = columns() - HALF
    for row in range(SIDE):
        weight = max(1 - (x * x + (row - HALF) ** 2) * (1 / reach**2), 0.0)
        across, down = weight * weight * patch[ACROSS, row], weight * weight * patch[DOWN, row]
        patch[ACROSS, row], patch[DOWN, row] = across, down
        patch[VALUES, row] = math.sqrt(across * across + down * down)


@inline
def _votes(patch: Span, row: int, direction: int) -> Vector:
    along = patch[ACROSS, row] * _FINE[direction, 0] + patch[DOWN, row] * _FINE[direction, 1]
    return max(along - _WIDTH * patch[VALUES, row], 0.0)


@inline
def _main_direction(patch: Span) -> float:
    histogram, best = local_zeros(FINE_DIRECTIONS), 0
    for direction in range(FINE_DIRECTIONS):
        total = zero_item(patch)
        for row in range(1, SIDE - 1):
            total += _votes(patch, row, direction)
        histogram[direction] = lane_sum(total)
        if histogram[direction] > histogram[best]:
            best = direction
    before, after = histogram[(best + FINE_DIRECTIONS - 1) % FINE_DIRECTIONS], histogram[(best + 1) % FINE_DIRECTIONS]
    return (best + vertex(before, histogram[best], after)) * (2 * math.pi / FINE_DIRECTIONS)


@inline
def _share(place: Vector, cell: int) -> Vector:
    """Of a row or a column of pixels, in a row or a column of cells."""
    return max(1 - abs((place + 0.5) * (CELLS / SIDE) - (cell + 0.5)), 0.0)


@inline
def _pool(patch: Span, direction: int, out: Span) -> None:
    first = second = third = fourth = zero_item(patch)
    for row in range(SIDE):
        votes = _votes(patch, row, direction)
        first += votes * _share(row, 0)
        second += votes * _share(row, 1)
        third += votes * _share(row, 2)
        fourth += votes * _share(row, 3)
    for cell in range(CELLS):
        weights = _share(columns(), cell)
        for place, total in enumerate((first, second, third, fourth)):
            out[CELLS * place + cell] = lane_sum(weights * total)


@inline
def _take_roots(rows: Span) -> None:
    total = zero_item(rows)
    for row in rows:
        total += row
    reciprocal = 1 / (lane_sum(total) + 1e-9)
    for k in range(len(rows)):
        rows[k] = math.sqrt(rows[k] * reciprocal)

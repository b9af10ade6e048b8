"""Square patches of a pyramid, seen through affine warps.

A warp, (2, 3), takes a patch's pixels, counted from its centre, to those of the pyramid's finest level.
"""

import math
from typing import NamedTuple

from ..runtime.jit import Array, inline, step
from ..runtime.pixels import ROW, columns, load_pairs, picture_at, truncated
from ..runtime.simd import Vector, broadcast, where
from ..runtime.span import Span, as_numbers, load, span

SIDE = ROW
AREA, HALF = SIDE * SIDE, (SIDE - 1) / 2
PADDED = SIDE + 2
VALUES, ACROSS, DOWN = range(3)  # the parts of a patch: its pixels, and their slopes
MOST_SPACING = 1.5  # of a patch's pixels, in those of the level that is sampled


class Pyramid(NamedTuple):
    """Pixel x of a level is pixel 2x of the one before."""

    pixels: Array  # uint8, level after level
    levels: Array  # (L, 3) int64: each one's start, height and width


@inline
def level_of(pyramid: Pyramid, level: int) -> Span:
    layout = span(pyramid.levels)[level]
    return picture_at(span(pyramid.pixels), layout[0], layout[1], layout[2])


@step
def sample(pyramid: Pyramid, warp: Span, out: Span) -> None:
    """Fill a span of rows, as many above the centre as below it. Beyond the picture its edge is repeated."""
    level, unit = 0, 1.0
    spacing = math.sqrt(abs(warp[0, 0] * warp[1, 1] - warp[0, 1] * warp[1, 0]))
    while spacing * unit > MOST_SPACING and level + 1 < len(pyramid.levels):
        level += 1
        unit /= 2
    picture, across, top = level_of(pyramid, level), columns() - HALF, (1 - len(out)) / 2
    x = (across * warp[0, 0] + (top * warp[0, 1] + warp[0, 2])) * unit
    y = (across * warp[1, 0] + (top * warp[1, 1] + warp[1, 2])) * unit
    x_step, y_step = unit * warp[0, 1], unit * warp[1, 1]
    for row in range(len(out)):
        out[row] = _bilinear(picture, x + row * x_step, y + row * y_step)


@inline
def _bilinear(picture: Span, x: Vector, y: Vector) -> Vector:
    height, width = picture.shape
    x, y = min(max(0.0, x), width - 1.001), min(max(0.0, y), height - 1.001)  # NaN becomes 0
    left, top = truncated(x), truncated(y)
    places = top * width + left
    upper_left, upper_right = load_pairs(picture, places)
    lower_left, lower_right = load_pairs(picture[1:], places)
    upper = upper_left + (x - left) * (upper_right - upper_left)
    lower = lower_left + (x - left) * (lower_right - lower_left)
    return upper + (y - top) * (lower - upper)


@step
def cut_patch(pyramid: Pyramid, warp: Span, scratch: Span, out: Span) -> None:
    """Fill `out`, (3, SIDE) rows. `scratch` has `PADDED` rows."""
    sample(pyramid, warp, scratch)
    pixels, is_first, is_last = as_numbers(scratch), columns() == 0, columns() == SIDE - 1
    weights = where(is_first | is_last, broadcast(1.0, columns()), 0.5)  # a row's ends have one neighbour
    for row in range(SIDE):
        values = scratch[row + 1]
        left = where(is_first, values, load(pixels, SIDE * (row + 1) - 1, values))
        right = where(is_last, values, load(pixels, SIDE * (row + 1) + 1, values))
        out[VALUES, row] = values
        out[ACROSS, row] = weights * (right - left)
        out[DOWN, row] = 0.5 * (scratch[row + 2] - scratch[row])

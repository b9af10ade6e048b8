"""`Picture`: the rectangle in which the tracks lie."""

from typing import NamedTuple

from .._kernels.affine.outliers import rounding_variance
from .._kernels.dense.order import select
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Floats2

NORMALIZED_REACH = 1.25
MARGIN = 0.005  # of the picture's width

Range = tuple[float, float]


class Picture(NamedTuple):
    """The frame's rectangle, or else the one that the tracks cover."""

    middle: tuple[float, float]
    width: float  # of its longer side
    is_known: bool
    is_normalized: bool  # whether x and y seem to have been divided by the width and the height
    rounding: float  # the variance that float32 coordinates could owe to rounding alone
    focal_guess: float = 0.0  # 0 if there is none


@routine
def picture_of(xy: Floats2, size: tuple[int, int] = (0, 0), focal_guess: float = 0.0) -> Picture:
    """From observations, (N, 2), and the frame's size unless that is (0, 0). One wild value must not set the scale."""
    (left, right), (top, bottom) = extremes(xy, 2_000, 100)
    largest, extent = max(max(-left, right), max(-top, bottom)), max(right - left, bottom - top)
    rounding, is_normalized, side = rounding_variance(largest), seems_normalized(largest, extent), max(size[0], size[1])
    if side and (not is_normalized or side <= 2):
        return Picture(((size[0] - 1) / 2, (size[1] - 1) / 2), float(side), True, False, rounding, focal_guess)
    return Picture(((left + right) / 2, (top + bottom) / 2), extent or 1.0, False, is_normalized, rounding, focal_guess)


@inline
def size_of(picture: Picture) -> tuple[float, float]:
    """If that is not known, the size of a picture with the same middle whose corner is at the origin, or larger."""
    least = 0.0 if picture.is_known else picture.width / 2
    return max(2 * picture.middle[0] + 1, least), max(2 * picture.middle[1] + 1, least)


@inline
def lies_outside(picture: Picture, x: float, y: float) -> bool:
    """By more than a tracker's error."""
    reach_x, reach_y = picture.middle[0] + MARGIN * picture.width, picture.middle[1] + MARGIN * picture.width
    return picture.is_known & ((abs(x - picture.middle[0]) > reach_x) | (abs(y - picture.middle[1]) > reach_y))


@routine
def extremes(xy: Floats2, sample: int, rarity: int) -> tuple[Range, Range]:
    """Of x and of y in a sample of at most that size, but for one in `rarity` at each end."""
    stride = len(xy) // sample + 1
    some = zeros((2, (len(xy) + stride - 1) // stride))
    for k in range(some.shape[1]):
        some[0, k], some[1, k] = xy[stride * k, 0], xy[stride * k, 1]
    low = some.shape[1] // rarity
    high = some.shape[1] - 1 - low
    return (select(some[0], low), select(some[0], high)), (select(some[1], low), select(some[1], high))


@inline
def seems_normalized(largest: float, extent: float) -> bool:
    """Whether coordinates look like shares of the picture's width and height, from 0 or −1 to 1. Also for arrays."""
    return (largest < NORMALIZED_REACH) & (extent > 0.05)

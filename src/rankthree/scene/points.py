"""Homogeneous points, each with the three directions in which it may move.

A point keeps its depth at 1 in one of its cameras, the anchor, and moves by δ = (θ, 0) + (θ · normal) pivot, where the
pivot is the anchor's look-at point. Under perspective this is inverse depth, which passes smoothly through infinity
and in which images are nearly linear. Without perspective the normal is zero, and it is a plain shift.

The steps that take a `table` and a place in it work on its numbers, or on its vectors with a track in each lane.
"""

import math
from typing import NamedTuple

from .._kernels.dense.space import Vec3, apply, inner, plus, times
from .._kernels.runtime.jit import Array, inline, step
from .._kernels.runtime.simd import LANES, Vector, broadcast, spread, where, with_lane
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats2, struct
from ..camera.fields import PERSPECTIVE
from ..camera.poses import Vec4, axes, look_at, squared_scale, to_camera
from ..camera.projection import Image

RIDGE = 5e-8  # as a share of one view's information: as much as a parallax of 0.02° tells of a depth

# The rows of the table.
POSITION = 0  # four, which are NaN for a track without enough views
PIVOT, NORMAL = 4, 8
WHITENING = 11  # the lower triangle of the W for which WᵀW is the covariance of θ under unit noise
SQUARES = 17  # the sum of its inliers' squared residuals, or of their losses
INLIERS = 18  # observations that count
VIEWS = 19  # observations in frames that have a camera
WEIGHT = 20  # in the system that was last linearised
IS_FIXED, STAYS_IN_FRONT, POINT_ROWS = range(21, 24)

Triangle = tuple[float, float, float, float, float, float]  # a symmetric or a lower matrix: 00, 10, 11, 20, 21, 22


@struct
class Points:
    """What is known of each track under the present cameras."""

    table: Floats2  # a column for each track, and spare ones up to whole vectors
    count: int

    @property
    def position(self) -> Array:
        """(P, 4), as a view. For Python."""
        return self.table[POSITION:PIVOT, : self.count].T

    @property
    def squares(self) -> Array:
        return self.table[SQUARES][: self.count]

    @property
    def inliers(self) -> Array:
        return self.table[INLIERS][: self.count]

    @property
    def views(self) -> Array:
        return self.table[VIEWS][: self.count]


class Chart(NamedTuple):
    pivot: Vec4
    normal: Vec3


@inline
def get3(table: Span, row: int, p: int) -> Vec3:
    return table[row, p], table[row + 1, p], table[row + 2, p]


@inline
def put3(table: Span, row: int, p: int, vector: Vec3) -> None:
    table[row, p], table[row + 1, p], table[row + 2, p] = vector


@inline
def get4(table: Span, row: int, p: int) -> Vec4:
    return table[row, p], table[row + 1, p], table[row + 2, p], table[row + 3, p]


@inline
def chart_of(table: Span, p: int) -> Chart:
    return Chart(get4(table, PIVOT, p), get3(table, NORMAL, p))


@inline
def whitening_at(table: Span, p: int) -> Triangle:
    return get3(table, WHITENING, p) + get3(table, WHITENING + 3, p)


@step
def lanes_of(mask: Span, tile: int) -> Vector:
    """1 for the tracks of a tile that are under a mask, and else 0."""
    chosen = spread(0.0)
    for lane, is_chosen in enumerate(mask[LANES * tile : LANES * (tile + 1)]):
        chosen = with_lane(chosen, lane, 1.0 if is_chosen else 0.0)
    return chosen


@inline
def chart_at(anchor: Span, at_infinity: bool) -> Chart:
    """A point that is held `at_infinity` pivots on the direction of view instead."""
    axis, rho = axes(anchor)[2], anchor[PERSPECTIVE]
    x, y, z = where(at_infinity, times(1 / (rho * squared_scale(anchor)), axis), look_at(anchor))
    return Chart((x, y, z, broadcast(0.0 if at_infinity else 1.0, x)), times(-rho, axis))


@inline
def moved(point: Vec4, chart: Chart, change: Vec3) -> Vec4:
    along = inner(change, chart.normal)
    x, y, z = plus(plus(point[:3], 1.0, change), along, chart.pivot[:3])
    return x, y, z, point[3] + along * chart.pivot[3]


@inline
def by_point(camera: Span, image: Image, chart: Chart) -> tuple[Vec3, Vec3]:
    """The derivatives of the pixel's two coordinates by θ."""
    pivot = to_camera(camera, chart.pivot)
    return (
        along_chart(camera, image.by_seen[0], image.by_weight[0], chart, pivot),
        along_chart(camera, image.by_seen[1], image.by_weight[1], chart, pivot),
    )


@inline
def along_chart(camera: Span, by_seen: Vec3, by_weight: float, chart: Chart, seen_pivot: Vec3) -> Vec3:
    by_pivot = inner(by_seen, seen_pivot) + by_weight * chart.pivot[3]
    return plus(apply(by_seen, axes(camera)), by_pivot, chart.normal)


@inline
def no_information() -> Triangle:
    zero = spread(0.0)
    return zero, zero, zero, zero, zero, zero


@inline
def plus_square(total: Triangle, weight: float, row: Vec3) -> Triangle:
    """total + weight · rowᵀrow"""
    (a, b, c), (x, y, z) = times(weight, row), row
    return total[0] + a * x, total[1] + b * x, total[2] + b * y, total[3] + c * x, total[4] + c * y, total[5] + c * z


@step
def whitening_of(information: Triangle, share: float) -> Triangle:
    """With a `share` of the trace as a ridge, so that a point whose depth is open stays where it is.

    The ridge fades as the point's own parallax grows, or it would pass for knowledge of the depth of the whole scene.
    """
    xx, xy, yy, xz, yz, zz = information
    trace = xx + yy + zz + 1e-100
    determinant = xx * (yy * zz - yz * yz) + xy * (yz * xz - xy * zz) + xz * (xy * yz - yy * xz)
    weakest = 4.0 * max(determinant, 0.0) / (trace * trace)  # the least eigenvalue, roughly
    parallax = weakest / (10.0 * share * trace)
    ridge = share * trace / (1.0 + parallax * parallax) + 1e-100
    a = 1.0 / math.sqrt(xx + ridge)
    first, second = xy * a, xz * a
    c = 1.0 / math.sqrt(yy + ridge - first * first)
    third = (yz - second * first) * c
    f = 1.0 / math.sqrt(zz + ridge - second * second - third * third)
    b = -first * a * c
    return a, b, c, -(second * a + third * b) * f, -third * c * f, f


@inline
def whitened(whitening: Triangle, row: Vec3) -> Vec3:
    """W row"""
    (a, b, c, d, e, f), (x, y, z) = whitening, row
    return a * x, b * x + c * y, d * x + e * y + f * z


@inline
def colored(whitening: Triangle, row: Vec3) -> Vec3:
    """Wᵀ row, which is the θ of a whitened move."""
    (a, b, c, d, e, f), (x, y, z) = whitening, row
    return a * x + b * y + d * z, c * y + e * z, f * z

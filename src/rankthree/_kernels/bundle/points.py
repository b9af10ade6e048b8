"""Homogeneous points, each with the three directions in which it may move.

A point keeps its depth at 1 in one of its cameras, the anchor, and moves by δ = (θ, 0) + (θ · normal) pivot, where the
pivot is the anchor's look-at point. Under perspective this is inverse depth, which passes smoothly through infinity
and in which images are nearly linear. Without perspective the normal is zero, and it is a plain shift.
"""

from typing import NamedTuple

from ..dense.space import (
    IDENTITY,
    Mat3,
    Vec3,
    apply,
    cross,
    inner,
    inverse,
    lower_root,
    plus,
    plus_multiple,
    summed,
    times,
    trace,
    vec3,
)
from ..projection.camera import PERSPECTIVE, Image, Vec4, axes, look_at, to_camera
from ..runtime.jit import Array, inline, step
from ..runtime.span import Span, span

RIDGE = 5e-8  # as a share of one view's information: as much as a parallax of 0.02° tells of a depth

Symmetric = tuple[float, float, float, float, float, float]  # 00, 01, 02, 11, 12, 22


class Points(NamedTuple):
    """What is known of each track under the present cameras. Without enough views, its position is NaN."""

    position: Array  # (P, 4)
    chart: Array  # (P, 7): the pivot, then the normal
    whitening: Array  # (P, 3, 3): the W for which WᵀW is the covariance of θ under unit noise
    squares: Array  # the sum of its inliers' squared residuals
    inliers: Array  # observations that count
    views: Array  # observations in frames that have a camera


class Chart(NamedTuple):
    pivot: Vec4
    normal: Vec3


@inline
def vec4(items: Span) -> Vec4:
    return items[0], items[1], items[2], items[3]


@inline
def chart_of(points: Points, track: int) -> Chart:
    row = span(points.chart)[track]
    return Chart(vec4(row), (row[4], row[5], row[6]))


@inline
def chart_at(anchor: Span, at_infinity: bool) -> Chart:
    """A point that is held `at_infinity` pivots on the direction of view instead."""
    axis, rho = axes(anchor)[2], anchor[PERSPECTIVE]
    x, y, z = times(1 / (rho * inner(axis, axis)), axis) if at_infinity else look_at(anchor)
    return Chart((x, y, z, 0.0 if at_infinity else 1.0), times(-rho, axis))


@inline
def moved(point: Vec4, chart: Chart, change: Vec3) -> Vec4:
    along = inner(change, chart.normal)
    x, y, z = plus(plus(vec3(point), 1.0, change), along, vec3(chart.pivot))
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
def plus_square(total: Symmetric, weight: float, row: Vec3) -> Symmetric:
    """total + weight · rowᵀrow"""
    (a, b, c), (x, y, z) = times(weight, row), row
    return total[0] + a * x, total[1] + a * y, total[2] + a * z, total[3] + b * y, total[4] + b * z, total[5] + c * z


@step
def whitening_of(information: Symmetric, ridge: float) -> Mat3:
    """From an information matrix in lanes."""
    return ridged_whitening(in_full(summed(information[:3]) + summed(information[3:])), ridge)


@inline
def in_full(upper: Symmetric) -> Mat3:
    a, b, c, d, e, f = upper
    return (a, b, c), (b, d, e), (c, e, f)


@inline
def ridged_whitening(matrix: Mat3, share: float) -> Mat3:
    """With a `share` of the trace as a ridge, so that a point whose depth is open stays where it is.

    The ridge fades as the point's own parallax grows, or it would pass for knowledge of the depth of the whole scene.
    """
    ridge, size = share * trace(matrix), trace(matrix) / 2
    weakest = max(inner(matrix[0], cross(matrix[1], matrix[2])), 0.0) / (size * size)  # the least eigenvalue, roughly
    parallax = weakest / (10 * ridge)
    return inverse(lower_root(plus_multiple(matrix, ridge / (1 + parallax * parallax) + 1e-100, IDENTITY)))


@inline
def whitened(whitening: Mat3, row: Vec3) -> Vec3:
    """W row, for a lower triangular W."""
    first, second, third = whitening
    return first[0] * row[0], second[0] * row[0] + second[1] * row[1], inner(third, row)

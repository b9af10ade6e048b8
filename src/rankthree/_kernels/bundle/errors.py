"""Homogeneous points and their errors in Euclidean terms."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..dense.order import median, select
from ..dense.space import ZERO, Mat3, Vec3, inner, mat3, plus, plus_outer, product, put, store, times, trace, vec3
from ..projection.camera import Vec4
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.span import Span, section, span
from .points import Chart, Points, chart_of, vec4


class PointError(NamedTuple):
    """Under fixed cameras, and independent noise of unit variance."""

    position: Vec3
    root: Mat3  # the D for which DᵀD is the covariance
    worst: float  # the standard error along the worst direction
    relative: float  # the standard error of the inverse depth, over that; negative for a point beyond infinity


@inline
def point_error(point: Vec4, chart: Chart, whitening: Mat3) -> PointError:
    weight, (a, b, c) = point[3], whitening
    x = times(1 / weight, vec3(point))
    root = _shift(x, weight, chart, a), _shift(x, weight, chart, b), _shift(x, weight, chart, c)
    covariance = plus_outer(plus_outer(plus_outer(ZERO, root[0]), root[1]), root[2])
    in_depth = inner(a, chart.normal), inner(b, chart.normal), inner(c, chart.normal)
    return PointError(
        x, root, math.sqrt(_largest_eigenvalue(covariance)), math.sqrt(inner(in_depth, in_depth)) / weight
    )


@kernel
def point_errors(points: Points, rows: Array, position: Array, root: Array, worst: Array, relative: Array) -> None:
    for k in range(len(rows)):
        p = rows[k]
        found = point_error(vec4(span(points.position)[p]), chart_of(points, p), mat3(span(points.whitening)[p]))
        put(span(position)[k], found.position)
        store(span(root)[k], found.root)
        worst[k], relative[k] = found.worst, found.relative


@kernel
def scene_size_kernel(columns: Array, worst: Array, relative: Array, most_relative: float, scratch: Array) -> float:
    return scene_size(span(columns), span(worst), span(relative), most_relative, span(scratch))


@step
def scene_size(columns: Span, worst: Span, relative: Span, most_relative: float, scratch: Span) -> float:
    """The scene's standard deviation along an axis, from the quartiles of the better known half of its near points."""
    near = _of_better(worst, worst, relative, most_relative, math.inf, scratch)
    if len(near) < 2:
        return math.nan
    typical, total = median(near), 0.0
    for axis in range(3):
        values = _of_better(columns[axis], worst, relative, most_relative, typical, scratch)
        total += (select(values, len(values) * 3 // 4) - select(values, len(values) // 4)) ** 2
    return math.sqrt(total / 3) / 1.35


@step
def _of_better(values: Span, worst: Span, relative: Span, most_relative: float, most_worst: float, out: Span) -> Span:
    count = 0
    for p in range(len(values)):
        out[count] = values[p]
        count += (relative[p] >= 0) & (relative[p] < most_relative) & (worst[p] <= most_worst)
    return section(out, 0, count)


@inline
def looseness(worst: Any, relative: Any, most_worst: float, most_relative: float) -> Any:
    """A point's standard error over the most that a used one may have. It is infinite or NaN beyond infinity.

    This and the next two take numbers or arrays.
    """
    return np.maximum(worst / most_worst, np.abs(relative) / most_relative) / (relative >= 0)


@inline
def most_looseness(jitter: Any, weight: Any, jitter_share: float, scene_share: float) -> Any:
    """That at which errors in the cameras account for their share of a point's parallax.

    A camera on n points tilts by 1 / √n of a point's noise, and `jitter` sums 1 / n. Its shift shows most in near
    points, which have a large `weight`.
    """
    return np.sqrt(jitter_share / (jitter * np.maximum(weight * weight, 1.0))) / scene_share


@inline
def is_behind(relative: Any, variance: float, inliers: Any, standard_errors: float) -> Any:
    """Whether a point lies beyond infinity by more than chance, even if its errors are all drift."""
    return (relative < 0) & (relative * standard_errors * np.sqrt(variance * (inliers + 4)) > -1)


@kernel
def euclidean_moves(points: Points, rows: Array, moves: Array, out: Array) -> None:
    """How the points of `rows` shift for steps θ, which `moves` holds for every track."""
    for k in range(len(rows)):
        point = span(points.position)[rows[k]]
        x = times(1 / point[3], vec3(point))
        put(span(out)[k], _shift(x, point[3], chart_of(points, rows[k]), vec3(span(moves)[rows[k]])))


@inline
def _shift(x: Vec3, weight: float, chart: Chart, change: Vec3) -> Vec3:
    return times(1 / weight, plus(change, inner(change, chart.normal), plus(vec3(chart.pivot), -1.0, x)))


@inline
def _largest_eigenvalue(matrix: Mat3) -> float:
    """To 12% at worst: the mean of the eigenvalues, each weighted by its own square."""
    square = product(matrix, matrix)
    return trace(product(square, matrix)) / trace(square)

"""Homogeneous points and their errors in Euclidean terms."""

import math

from ..dense.space import ZERO, Mat3, Vec3, inner, mat3, plus, plus_outer, product, put, store, times, trace, vec3
from ..runtime.jit import Array, inline, kernel
from ..runtime.span import span
from .points import Chart, Points, chart_of


@kernel
def point_errors(points: Points, rows: Array, position: Array, root: Array, worst: Array, relative: Array) -> None:
    for k in range(len(rows)):
        point, chart = span(points.position)[rows[k]], chart_of(points, rows[k])
        weight, (a, b, c) = point[3], mat3(span(points.whitening)[rows[k]])
        x = times(1 / weight, vec3(point))
        moves = _shift(x, weight, chart, a), _shift(x, weight, chart, b), _shift(x, weight, chart, c)
        put(span(position)[k], x)
        store(span(root)[k], moves)
        worst[k] = math.sqrt(
            _largest_eigenvalue(plus_outer(plus_outer(plus_outer(ZERO, moves[0]), moves[1]), moves[2]))
        )
        in_depth = inner(a, chart.normal), inner(b, chart.normal), inner(c, chart.normal)
        relative[k] = math.sqrt(inner(in_depth, in_depth)) / weight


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

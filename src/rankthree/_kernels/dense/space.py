"""3-vectors and 3×3 matrices as tuples, which live in registers. A matrix is a tuple of its rows."""

import math

from ..runtime.jit import inline, step
from ..runtime.simd import lane_sum, where
from ..runtime.span import Span

Vec3 = tuple[float, float, float]
Mat3 = tuple[Vec3, Vec3, Vec3]

ZERO: Mat3 = (0.0, 0.0, 0.0), (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
IDENTITY: Mat3 = (1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0)


@inline
def vec3(items: Span) -> Vec3:
    return items[0], items[1], items[2]


@inline
def mat3(items: Span) -> Mat3:
    return vec3(items[0]), vec3(items[1]), vec3(items[2])


@inline
def put(out: Span, vector: Vec3) -> None:
    out[0], out[1], out[2] = vector


@inline
def store(out: Span, matrix: Mat3) -> None:
    """Write as many rows of `matrix` as `out` has."""
    for i in range(len(out)):
        out[i, 0], out[i, 1], out[i, 2] = matrix[i]


@inline
def inner(a: Vec3, b: Vec3) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def summed(lanes: Vec3) -> Vec3:
    return lane_sum(lanes[0]), lane_sum(lanes[1]), lane_sum(lanes[2])


@inline
def cross(a: Vec3, b: Vec3) -> Vec3:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def times(factor: float, a: Vec3) -> Vec3:
    return factor * a[0], factor * a[1], factor * a[2]


@inline
def length_of(a: Vec3) -> float:
    return math.sqrt(inner(a, a))


@inline
def normalized(a: Vec3) -> Vec3:
    return times(1 / length_of(a), a)


@inline
def plus(a: Vec3, factor: float, b: Vec3) -> Vec3:
    """a + factor · b"""
    return a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]


@inline
def apply(row: Vec3, m: Mat3) -> Vec3:
    """row @ m"""
    return plus(plus(times(row[0], m[0]), row[1], m[1]), row[2], m[2])


@step
def product(a: Mat3, b: Mat3) -> Mat3:
    return apply(a[0], b), apply(a[1], b), apply(a[2], b)


@inline
def transpose(m: Mat3) -> Mat3:
    (a, b, c), (d, e, f), (g, h, i) = m
    return (a, d, g), (b, e, h), (c, f, i)


@inline
def multiple(factor: float, m: Mat3) -> Mat3:
    return times(factor, m[0]), times(factor, m[1]), times(factor, m[2])


@inline
def plus_multiple(a: Mat3, factor: float, b: Mat3) -> Mat3:
    return plus(a[0], factor, b[0]), plus(a[1], factor, b[1]), plus(a[2], factor, b[2])


@inline
def plus_outer(m: Mat3, a: Vec3) -> Mat3:
    """m + aᵀa"""
    return plus(m[0], a[0], a), plus(m[1], a[1], a), plus(m[2], a[2], a)


@inline
def trace(m: Mat3) -> float:
    return m[0][0] + m[1][1] + m[2][2]


@inline
def ridged(m: Mat3) -> Mat3:
    """An information matrix made just invertible, for a point whose depth no view fixes."""
    ridge = 1e-11 * trace(m) + 1e-100
    return plus_multiple(m, ridge, IDENTITY)


@inline
def longest(rows: Mat3) -> Vec3:
    longer = where(inner(rows[0], rows[0]) > inner(rows[1], rows[1]), rows[0], rows[1])
    return where(inner(longer, longer) > inner(rows[2], rows[2]), longer, rows[2])


@inline
def cofactors(m: Mat3) -> Mat3:
    return cross(m[1], m[2]), cross(m[2], m[0]), cross(m[0], m[1])


@step
def inverse(m: Mat3) -> Mat3:
    rows = cofactors(m)
    return multiple(1 / inner(m[0], rows[0]), transpose(rows))


@step
def lower_root(m: Mat3) -> Mat3:
    """The lower triangular R with R Rᵀ = m. Its last item is positive only if m is positive definite."""
    a = math.sqrt(m[0][0])
    b, d = m[1][0] / a, m[2][0] / a
    c = math.sqrt(m[1][1] - b * b)
    e = (m[2][1] - d * b) / c
    return (a, 0.0, 0.0), (b, c, 0.0), (d, e, math.sqrt(m[2][2] - d * d - e * e))


@step
def nearest_rotation(i: Vec3, j: Vec3) -> tuple[float, Mat3]:
    """The scale s and the rotation R whose first two rows, times s, lie closest to `i` and `j`."""
    k = normalized(cross(i, j))
    doubled = plus(i, 1.0, cross(j, k))  # i, and j turned a quarter onto it
    length = length_of(doubled)
    x = times(1 / length, doubled)
    return length / 2, (x, cross(k, x), k)

"""The poses of a calibrated camera that sees three known points, with a problem in each lane.

The points' depths satisfy two homogeneous quadrics. One combination of those is a pair of planes, each of which meets
another combination in two lines (Persson and Nordberg, 2018; Ding and others, 2023).
"""

import math

from ..dense.space import (
    Mat3,
    Vec3,
    apply,
    cofactors,
    cross,
    inner,
    longest,
    multiple,
    nearest_rotation,
    plus,
    plus_multiple,
    product,
    put,
    times,
    trace,
    transpose,
)
from ..runtime.jit import inline, step
from ..runtime.simd import Vector, any_lane, spread, where
from ..runtime.span import Span

SOLUTIONS = 4
NEWTON_STEPS = 40
THINNEST = 1e-12  # a triangle's squared height over its squared length, under which it is a line


@step
def three_point_poses(points: Mat3, rays: Mat3, out: Span) -> None:
    """`out`, (SOLUTIONS, 4, 3), gets R's rows and t, for which R x + t lies along x's unit ray. NaN is no solution."""
    first, second = _quadrics(points, rays)
    share = _singular_share(first, second)
    other = plus_multiple(second, -share, first)
    common, normals = _split_planes(plus_multiple(first, share, second))
    for plane in range(2):
        lines = _meet(other, common, cross(normals[plane], common))
        for line in range(2):
            _put_pose(points, rays, lines[line], out[2 * plane + line])


@inline
def _squared_distance(a: Vec3, b: Vec3) -> Vector:
    apart = plus(a, -1.0, b)
    return inner(apart, apart)


@inline
def _quadrics(points: Mat3, rays: Mat3) -> tuple[Mat3, Mat3]:
    """From the law of cosines on each side of the triangle, with the sides' lengths eliminated."""
    a = _squared_distance(points[1], points[2])
    b = _squared_distance(points[0], points[2])
    c = _squared_distance(points[0], points[1])
    normal = cross(plus(points[1], -1.0, points[0]), plus(points[2], -1.0, points[0]))
    total = a + b + c
    a, b, c = times(where(inner(normal, normal) > THINNEST * total * total, 1.0 / total, math.nan), (a, b, c))
    cos_a, cos_b, cos_c = inner(rays[1], rays[2]), inner(rays[0], rays[2]), inner(rays[0], rays[1])
    zero = spread(0.0)
    return (
        ((a, -a * cos_c, zero), (-a * cos_c, a - c, c * cos_a), (zero, c * cos_a, -c)),
        ((a, zero, -a * cos_b), (zero, -b, b * cos_a), (-a * cos_b, b * cos_a, a - b)),
    )


@inline
def _contracted(a: Mat3, b: Mat3) -> Vector:
    return inner(a[0], b[0]) + inner(a[1], b[1]) + inner(a[2], b[2])


@inline
def _singular_share(first: Mat3, second: Mat3) -> Vector:
    """The γ for which `first` + γ `second` is singular: of a cubic's roots, the one furthest from the rest."""
    of_first, of_second = cofactors(first), cofactors(second)
    leading = inner(of_second[0], second[0])
    scale = 1.0 / where(abs(leading) > 1e-30, leading, 1e-30)  # a symmetric view makes it zero
    b = scale * _contracted(of_second, first) / 3.0
    c = scale * _contracted(of_first, second)
    d = scale * inner(of_first[0], first[0])
    return _outer_root(c - 3.0 * b * b, d + b * (2.0 * b * b - c)) - b


@inline
def _outer_root(p: Vector, q: Vector) -> Vector:
    """The real root of t³ + p t + q that is largest in size, by Newton's method from where the cubic is convex."""
    fourth = math.sqrt(math.sqrt(abs(q)))
    sixteenth = math.sqrt(math.sqrt(fourth))
    root = math.sqrt(max(-p, 0.0)) + fourth * sixteenth * math.sqrt(math.sqrt(sixteenth))  # nearly ∛|q|
    for _ in range(NEWTON_STEPS):
        change = (root * (root * root + p) - abs(q)) / (3.0 * root * root + p)
        root -= change
        if not any_lane(abs(change) > 1e-8 * root):
            break
    return where(q > 0.0, -root, root)


@inline
def _split_planes(quadric: Mat3) -> tuple[Vec3, tuple[Vec3, Vec3]]:
    """For the quadric a bᵀ + b aᵀ: a × b, which lies in both planes, and their normals. NaN if they are not real."""
    outer = multiple(-1.0, cofactors(quadric))  # that of a × b with itself
    row = longest(outer)
    x, y, z = common = times(math.sqrt(trace(outer) / inner(row, row)), row)
    zero = spread(0.0)
    rank_one = plus_multiple(quadric, 1.0, ((zero, -z, y), (z, zero, -x), (-y, x, zero)))
    return common, (longest(rank_one), longest(transpose(rank_one)))


@inline
def _meet(quadric: Mat3, u: Vec3, v: Vec3) -> tuple[Vec3, Vec3]:
    """The lines of the quadric in the plane of u and v. Where noise has lifted it off, the nearest line counts."""
    along_u = apply(u, quadric)
    a, b, c = inner(along_u, u), inner(along_u, v), inner(apply(v, quadric), v)
    root = math.sqrt(max(b * b - a * c, 0.0))
    q = -b - where(b < 0.0, -root, root)
    return plus(times(q, u), a, v), plus(times(c, u), q, v)


@inline
def _triangle_frame(corners: Mat3) -> tuple[Vector, Mat3, Vec3]:
    """A size, axes and a middle that move with the triangle."""
    a, b, c = corners
    size, axes = nearest_rotation(plus(b, -1.0, a), plus(c, -1.0, a))
    return size, axes, times(1 / 3, plus(plus(a, 1.0, b), 1.0, c))


@inline
def _put_pose(points: Mat3, rays: Mat3, depths: Vec3, out: Span) -> None:
    """The `depths` have any scale and sign."""
    is_in_front = (depths[0] * depths[1] > 0.0) & (depths[0] * depths[2] > 0.0)
    if not any_lane(is_in_front):
        out[:] = math.nan
        return
    a, b, c = times(where(is_in_front, 1.0 / depths[0], math.nan), depths)
    seen_size, seen_axes, seen_middle = _triangle_frame((times(a, rays[0]), times(b, rays[1]), times(c, rays[2])))
    size, axes, middle = _triangle_frame(points)
    rotation = product(transpose(seen_axes), axes)
    for row in range(3):
        put(out[row], rotation[row])
    put(out[3], plus(times(size / seen_size, seen_middle), -1.0, apply(middle, transpose(rotation))))

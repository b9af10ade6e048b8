"""Triangulation from given 3×4 cameras, a point to a SIMD lane: planes intersected, then Gauss–Newton on the pixels."""

import math
from typing import NamedTuple

import numpy as np

from ..dense.space import inner, plus
from ..lstsq.gather import Operand, copy_lanes, spaced
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.raw import FLOAT64, Addresses
from ..runtime.simd import LANES, Vector, any_lane, broadcast, in_lane, where
from ..runtime.span import Span, as_lanes, section, span
from ..status import Status

MAX_STEPS = 100
EPSILON = 2.0**-50
SHORTEST = 1e-4  # of a step, after halving
SETTLED = 1e-7  # a step that removes under this share of the squared error is the last, and needs no check
PARALLEL = 1e-14  # the squared sine of the widest angle between rays, under which rounding decides the depth

Triple = tuple[Vector, Vector, Vector]


class Views(NamedTuple):
    """C-ordered float64 arrays, by their addresses. Point k is seen by the set of cameras `picks[k]`."""

    cameras: int  # (sets, each, 3, 4)
    pixels: int  # (points, each, 2)
    each: int
    picks: Array


class Points(NamedTuple):
    xyz: Array
    rms: Array
    in_front: Array
    status: Array


class Normal(NamedTuple):
    """The normal equations of a step in three unknowns, with the squared error that they start from."""

    diagonal: Triple
    across: Triple  # the items (1, 2), (2, 0) and (0, 1)
    right: Triple
    cost: Vector


@block_kernel
def intersect_rays(block: int, blocks: int, views: Views, out: Points) -> None:
    cameras, pixels = np.empty((1, 12 * views.each * LANES)), np.empty((1, 2 * views.each * LANES))
    start, stop = share((len(out.rms) + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(views, tile * LANES, cameras, pixels, out)


@inline
def _solve_tile(views: Views, first: int, camera_space: Array, pixel_space: Array, out: Points) -> None:
    lanes, stride, packed = min(LANES, len(out.rms) - first), 16 * views.each, Operand(FLOAT64, 8, 8)
    addresses = spaced(views.pixels + first * stride, stride, lanes)
    copy_lanes(packed, addresses, 0, LANES * stride, 2 * views.each, as_lanes(pixel_space))
    copy_lanes(packed, _camera_addresses(views, first, lanes), 0, 0, 12 * views.each, as_lanes(camera_space))
    cameras, pixels = as_lanes(camera_space)[0], as_lanes(pixel_space)[0]

    planes, seen = _planes(cameras, pixels)
    point, spread = _solve(planes)
    fixed = (seen > 1) & (spread > PARALLEL) & _is_clear_of_centers(cameras, pixels, point, 16 * EPSILON / spread)
    point, cost, moving = _refine(cameras, pixels, point, fixed)
    rms, depth = math.sqrt(cost / (2 * seen)), _least_depth(cameras, pixels, point)
    for lane in range(lanes):
        status = _status(in_lane(planes.cost, lane), in_lane(fixed & (cost < math.inf), lane), in_lane(moving, lane))
        blank = 0.0 if status == Status.OK else math.nan
        for k in range(3):
            span(out.xyz)[first + lane, k] = in_lane(point[k], lane) + blank
        out.rms[first + lane], out.status[first + lane] = in_lane(rms, lane) + blank, status.value
        out.in_front[first + lane] = in_lane(depth, lane) + blank >= 0


@inline
def _status(size: float, fixed: bool, moving: bool) -> Status:
    if not math.isfinite(size):
        return Status.NOT_FINITE
    return Status.DEGENERATE if not fixed else Status.NOT_CONVERGED if moving else Status.OK


@inline
def _camera_addresses(views: Views, first: int, lanes: int) -> Addresses:
    a, b, c, d, e, f, g, h = spaced(first, 1, lanes)
    picks, size, at = span(views.picks), 96 * views.each, views.cameras
    low = at + size * picks[a], at + size * picks[b], at + size * picks[c], at + size * picks[d]
    return (*low, at + size * picks[e], at + size * picks[f], at + size * picks[g], at + size * picks[h])


@inline
def _is_seen(cameras: Span, pixels: Span, view: int) -> Vector:
    """A camera of NaN, such as that of a frame that was not placed, sees nothing."""
    x, y, corner = pixels[2 * view], pixels[2 * view + 1], cameras[12 * view]
    return (x == x) & (y == y) & (corner == corner)


@step
def _planes(cameras: Span, pixels: Span) -> tuple[Normal, Vector]:
    """Each coordinate puts the point on a plane. Gives the equations of the distances, and the views' count."""
    normal, seen = _no_equations(pixels[0]), broadcast(0.0, pixels[0])
    for view in range(len(pixels) // 2):
        camera, visible = section(cameras, 12 * view, 12 * view + 12), _is_seen(cameras, pixels, view)
        seen += where(visible, 1.0, 0.0)
        for axis in range(2):
            pixel = pixels[2 * view + axis]
            plane = _plane(camera, axis, pixel)
            unit = 1 / math.sqrt(inner(plane, plane))
            normal = _with_equation(normal, plane, unit, (pixel * camera[11] - camera[4 * axis + 3]) * unit, visible)
    return normal, seen


@step
def _refine(cameras: Span, pixels: Span, point: Triple, moving: Vector) -> tuple[Triple, Vector, Vector]:
    """The best point, its squared error, and the lanes that ran out of steps. A step that fails is halved."""
    trial, best, length = point, broadcast(math.inf, point[0]), broadcast(1.0, point[0])
    change = length * 0, length * 0, length * 0
    for _ in range(MAX_STEPS):
        normal = _linearize(cameras, pixels, trial)
        following, better = _solve(normal)[0], moving & (normal.cost < best)
        point, change = _choose(better, trial, point), _choose(better, following, change)
        best, length = where(better, normal.cost, best), where(better, 1.0, length / 2)
        gain = inner(following, normal.right)
        is_last = better & (gain <= SETTLED * best)
        point, best = _choose(is_last, plus(point, 1.0, change), point), where(is_last, best - gain, best)
        above_rounding = inner(change, change) * length * length > EPSILON**2 * inner(point, point)
        moving = moving & (where(is_last, 0.0, length) > SHORTEST) & above_rounding
        if not any_lane(moving):
            break
        trial = plus(point, length, change)
    return point, best, moving


@inline
def _linearize(cameras: Span, pixels: Span, point: Triple) -> Normal:
    normal = _no_equations(point[0])
    for view in range(len(pixels) // 2):
        camera, visible = section(cameras, 12 * view, 12 * view + 12), _is_seen(cameras, pixels, view)
        nearness = 1 / _apply(camera, 2, point)
        for axis in range(2):
            projected = _apply(camera, axis, point) * nearness
            miss = pixels[2 * view + axis] - projected
            normal = _with_equation(normal, _plane(camera, axis, projected), nearness, miss, visible)
    return normal


@step
def _is_clear_of_centers(cameras: Span, pixels: Span, point: Triple, rounding: Vector) -> Vector:
    """The rays of cameras that share their centre meet there, at a depth of mere rounding."""
    least = broadcast(math.inf, point[0])
    for view in range(len(pixels) // 2):
        camera = section(cameras, 12 * view, 12 * view + 12)
        margin = abs(_apply(camera, 2, point)) - rounding * abs(camera[11])
        least = min(least, where(_is_seen(cameras, pixels, view), margin, math.inf))
    return least > 0


@step
def _least_depth(cameras: Span, pixels: Span, point: Triple) -> Vector:
    """Only its sign means anything. It does not depend on the sign of a camera matrix, and is 0 for an affine one."""
    least = broadcast(math.inf, point[0])
    for view in range(len(pixels) // 2):
        c = section(cameras, 12 * view, 12 * view + 12)
        forward = c[1] * c[6] - c[2] * c[5], c[2] * c[4] - c[0] * c[6], c[0] * c[5] - c[1] * c[4]
        depth = inner(forward, (c[8], c[9], c[10])) * _apply(c, 2, point)
        least = min(least, where(_is_seen(cameras, pixels, view), depth, math.inf))
    return least


@inline
def _plane(camera: Span, axis: int, pixel: Vector) -> Triple:
    row = section(camera, 4 * axis, 4 * axis + 3)
    return row[0] - pixel * camera[8], row[1] - pixel * camera[9], row[2] - pixel * camera[10]


@inline
def _apply(camera: Span, row: int, point: Triple) -> Vector:
    return inner((camera[4 * row], camera[4 * row + 1], camera[4 * row + 2]), point) + camera[4 * row + 3]


@inline
def _no_equations(like: Vector) -> Normal:
    zero = broadcast(0.0, like)
    return Normal((zero, zero, zero), (zero, zero, zero), (zero, zero, zero), zero)


@inline
def _with_equation(normal: Normal, row: Triple, factor: Vector, miss: Vector, counts: Vector) -> Normal:
    x, y, z = (
        where(counts, factor * row[0], 0.0),
        where(counts, factor * row[1], 0.0),
        where(counts, factor * row[2], 0.0),
    )
    miss, (diagonal, across, right, cost) = where(counts, miss, 0.0), normal
    return Normal(
        (diagonal[0] + x * x, diagonal[1] + y * y, diagonal[2] + z * z),
        (across[0] + y * z, across[1] + z * x, across[2] + x * y),
        (right[0] + x * miss, right[1] + y * miss, right[2] + z * miss),
        cost + miss * miss,
    )


@inline
def _solve(normal: Normal) -> tuple[Triple, Vector]:
    """By cofactors. Also gives about the ratio of the least eigenvalue to the largest."""
    (xx, yy, zz), (yz, zx, xy) = normal.diagonal, normal.across
    first = yy * zz - yz * yz, yz * zx - xy * zz, xy * yz - yy * zx
    second = first[1], xx * zz - zx * zx, xy * zx - xx * yz
    third = first[2], second[2], xx * yy - xy * xy
    determinant, trace = inner(first, (xx, xy, zx)), xx + yy + zz
    right, reciprocal = normal.right, 1 / determinant
    change = inner(first, right) * reciprocal, inner(second, right) * reciprocal, inner(third, right) * reciprocal
    return change, determinant / (trace * trace * trace)


@inline
def _choose(mask: Vector, a: Triple, b: Triple) -> Triple:
    return where(mask, a[0], b[0]), where(mask, a[1], b[1]), where(mask, a[2], b[2])

"""Triangulation from given 3×4 cameras, a point to a SIMD lane: planes intersected, then Gauss–Newton on the pixels.

A span of `weights` has a vector for each view, which is 1 in the lanes where that view counts and 0 in the others.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.dense.space import cofactors, inner, plus, times
from .._kernels.lstsq.gather import Operand, copy_lanes, spaced
from .._kernels.minimal.consensus import SLACK
from .._kernels.runtime.jit import Array, compact, inline, step
from .._kernels.runtime.parallel import block_kernel, share
from .._kernels.runtime.raw import FLOAT64, Addresses
from .._kernels.runtime.simd import LANES, Vector, any_lane, broadcast, in_lane, lane_bits, spread, where
from .._kernels.runtime.span import Span, as_lanes, section, span
from .._kernels.status import Status
from ..camera.fields import PERSPECTIVE
from ..camera.projection import project, undistorted

MAX_STEPS = 100
EPSILON = 2.0**-50
SHORTEST = 1e-4  # of a step, after halving
SETTLED = 1e-7  # a step that removes under this share of the squared error is the last, and needs no check
PARALLEL = 1e-14  # the squared sine of the widest angle between rays, under which rounding decides the depth
PIXEL_TOLERANCE = 1e-7
MOST_FITS = 4  # each on the inliers of the one before
MOST_FIRSTS, MOST_GAPS = 16, 4  # of the pairs of views that are tried. Up to nine views, that is every pair

Triple = tuple[Vector, Vector, Vector]


class Views(NamedTuple):
    """C-ordered float64 arrays, by their addresses. Point k is seen by the set of cameras `picks[k]`."""

    cameras: int  # (sets, each, 3, 4)
    pixels: int  # (points, each, 2)
    each: int
    picks: Array
    lenses: Array  # a camera at the identity for each view, or none. With them, `cameras` are the poses [R | t]
    limit: float  # the squared threshold, or inf


class Points(NamedTuple):
    xyz: Array
    rms: Array
    in_front: Array
    status: Array
    inliers: Array  # (points, each), or empty


class Fit(NamedTuple):
    point: Triple
    cost: Vector
    views: Vector
    size: Vector  # finite if the input is
    is_fixed: Vector
    is_moving: Vector


class Normal(NamedTuple):
    """The normal equations of a step in three unknowns, with the squared error that they start from."""

    diagonal: Triple
    across: Triple  # the items (1, 2), (2, 0) and (0, 1)
    right: Triple
    cost: Vector


@block_kernel
def intersect_rays(block: int, blocks: int, views: Views, out: Points) -> None:
    cameras, pixels = np.empty((1, 12 * views.each * LANES)), np.empty((1, 2 * views.each * LANES))
    weights = np.empty((3, views.each * LANES))
    start, stop = share((len(out.rms) + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(views, tile * LANES, cameras, pixels, weights, out)


@inline
def _solve_tile(
    views: Views, first: int, camera_space: Array, pixel_space: Array, weight_space: Array, out: Points
) -> None:
    lanes, stride, packed = min(LANES, len(out.rms) - first), 16 * views.each, Operand(FLOAT64, 8, 8)
    addresses = spaced(views.pixels + first * stride, stride, lanes)
    copy_lanes(packed, addresses, 0, LANES * stride, 2 * views.each, as_lanes(pixel_space))
    copy_lanes(packed, _camera_addresses(views, first, lanes), 0, 0, 12 * views.each, as_lanes(camera_space))
    cameras, pixels, weights = as_lanes(camera_space)[0], as_lanes(pixel_space)[0], as_lanes(weight_space)
    for view, lens in enumerate(span(views.lenses)):
        _through_lens(lens, section(cameras, 12 * view, 12 * view + 12), section(pixels, 2 * view, 2 * view + 2))

    used = weights[0]
    _mark_seen(cameras, pixels, used)
    if views.limit < math.inf:
        fit = _fit_inliers(cameras, pixels, views.limit, used, weights[1], weights[2])
    else:
        fit = _fit(cameras, pixels, used)
    rms, depth = math.sqrt(fit.cost / (2 * fit.views)), _least_depth(cameras, used, fit.point)
    for lane in range(lanes):
        status = _status(in_lane(fit.size, lane), in_lane(fit.is_fixed, lane), in_lane(fit.is_moving, lane))
        blank = 0.0 if status == Status.OK else math.nan
        for k in range(3):
            span(out.xyz)[first + lane, k] = in_lane(fit.point[k], lane) + blank
        out.rms[first + lane], out.status[first + lane] = in_lane(rms, lane) + blank, status.value
        out.in_front[first + lane] = in_lane(depth, lane) + blank >= 0
    if len(out.inliers):
        _put_inliers(used, fit.is_fixed & ~fit.is_moving, section(span(out.inliers), first, first + lanes))


@inline
def _put_inliers(used: Span, is_solved: Vector, out: Span) -> None:
    for view, weight in enumerate(used):
        bits = lane_bits(is_solved & (weight > 0.0))
        for lane in range(len(out)):
            out[lane, view] = bits >> lane & 1 == 1


@step
def _through_lens(lens: Span, camera: Span, pixel: Span) -> None:
    """Turn a pose into the pinhole camera that agrees with the lens to first order around the observed `pixel`."""
    x, y, distance = undistorted(lens, pixel[0], pixel[1], PIXEL_TOLERANCE)
    image, focal = project(lens, (x, y, spread(0.0), spread(1.0))), 1 / lens[PERSPECTIVE]
    for column in range(4):
        depth = camera[8 + column]
        across, down = focal * camera[column] - x * depth, focal * camera[4 + column] - y * depth
        for axis in range(2):
            slopes = image.by_seen[axis]
            camera[4 * axis + column] = slopes[0] * across + slopes[1] * down + pixel[axis] * depth
    is_reached = distance <= PIXEL_TOLERANCE
    camera[0] = where(is_reached, camera[0], math.nan)


@step
def _fit(cameras: Span, pixels: Span, used: Span) -> Fit:
    planes, views = _planes(cameras, pixels, used)
    point, width = _solve(planes)
    is_fixed = (views > 1) & (width > PARALLEL) & _is_clear_of_centers(cameras, used, point, 16 * EPSILON / width)
    point, cost, is_moving = _refine(cameras, pixels, used, point, is_fixed)
    return Fit(point, cost, views, planes.cost, is_fixed & (cost < math.inf), is_moving)


@compact
def _fit_inliers(cameras: Span, pixels: Span, limit: float, used: Span, seen: Span, scratch: Span) -> Fit:
    """Cut `used` down to the views that agree. Among more than three, two may agree by chance, and are too few."""
    seen[:] = used
    count = spread(0.0)
    for weight in seen:
        count += weight
    _mark_inliers(cameras, pixels, seen, _best_of_pairs(cameras, pixels, seen, count, limit, used), SLACK * limit, used)
    fit = _fit(cameras, pixels, used)
    for _ in range(1, MOST_FITS):
        _mark_inliers(cameras, pixels, seen, fit.point, limit, scratch)
        changes = spread(0.0)
        for view, weight in enumerate(scratch):
            changes += abs(weight - used[view])
            used[view] = weight
        if not any_lane(changes > 0.0):
            break
        fit = _fit(cameras, pixels, used)
    is_fixed = fit.is_fixed & ((fit.views > 2.0) | (count <= 3.0))
    return Fit(fit.point, fit.cost, fit.views, fit.size, is_fixed, fit.is_moving)


@inline
def _best_of_pairs(cameras: Span, pixels: Span, seen: Span, count: Vector, limit: float, used: Span) -> Triple:
    """The point of the pair of views that most others agree with. Pairs that lie far apart in the order come first."""
    first = gap = spread(0.0)
    for view in range(len(seen) // 2):
        gap += where(count >= 2 * view + 2, 1.0, 0.0)
    first_step, gap_step = max(count / MOST_FIRSTS, 1.0), max(gap / MOST_GAPS, 1.0)
    unknown, least = spread(math.nan), spread(math.inf)
    best, is_open = (unknown, unknown, unknown), count > 1.0
    while any_lane(is_open):
        _mark_pair(seen, first, where(first + gap < count, first + gap, first + gap - count), used)
        point = _solve(_planes(cameras, pixels, used)[0])[0]
        cost, inliers = _mark_inliers(cameras, pixels, seen, point, SLACK * limit, used)
        is_better = is_open & (cost < least)
        best, least = where(is_better, point, best), where(is_better, cost, least)
        first += first_step
        gap = where(first < count, gap, gap - gap_step)
        first = where(first < count, first, 0.0)
        # Any larger set of views that agree would share two with this one, and so have the same point.
        is_open = is_open & (gap >= 1.0) & ~(is_better & (2.0 * inliers >= count + 2.0))
    return best


@inline
def _mark_seen(cameras: Span, pixels: Span, out: Span) -> None:
    """A camera of NaN, such as that of a frame that was not placed, sees nothing."""
    for view in range(len(out)):
        x, y, corner = pixels[2 * view], pixels[2 * view + 1], cameras[12 * view]
        out[view] = where((x == x) & (y == y) & (corner == corner), 1.0, 0.0)


@inline
def _mark_pair(seen: Span, first: Vector, second: Vector, out: Span) -> None:
    """The two are places among the views that are seen, and are rounded down."""
    place = spread(0.0)
    for view, weight in enumerate(seen):
        following = place + weight
        is_chosen = ((place <= first) & (first < following)) | ((place <= second) & (second < following))
        out[view] = where(is_chosen, 1.0, 0.0)
        place = following


@step
def _mark_inliers(
    cameras: Span, pixels: Span, seen: Span, point: Triple, limit: float, out: Span
) -> tuple[Vector, Vector]:
    """Gives the sum of the squared errors, each cut off at `limit`, and the number that are under it."""
    cost = inliers = spread(0.0)
    for view, weight in enumerate(seen):
        camera = section(cameras, 12 * view, 12 * view + 12)
        nearness = 1 / _apply(camera, 2, point)
        across = pixels[2 * view] - _apply(camera, 0, point) * nearness
        down = pixels[2 * view + 1] - _apply(camera, 1, point) * nearness
        square = min(spread(limit), across * across + down * down)  # never NaN
        cost += weight * square
        out[view] = where(square < limit, weight, 0.0)
        inliers += out[view]
    return cost, inliers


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


@step
def _planes(cameras: Span, pixels: Span, used: Span) -> tuple[Normal, Vector]:
    """Each coordinate puts the point on a plane. Gives the equations of the distances, and the views' count."""
    normal, seen = _no_equations(pixels[0]), broadcast(0.0, pixels[0])
    for view, weight in enumerate(used):
        camera, visible = section(cameras, 12 * view, 12 * view + 12), weight > 0.0
        if not any_lane(visible):
            continue
        seen += weight
        for axis in range(2):
            pixel = pixels[2 * view + axis]
            plane = _plane(camera, axis, pixel)
            unit = 1 / math.sqrt(inner(plane, plane))
            normal = _with_equation(normal, plane, unit, (pixel * camera[11] - camera[4 * axis + 3]) * unit, visible)
    return normal, seen


@step
def _refine(cameras: Span, pixels: Span, used: Span, point: Triple, moving: Vector) -> tuple[Triple, Vector, Vector]:
    """The best point, its squared error, and the lanes that ran out of steps. A step that fails is halved."""
    trial, best, length = point, broadcast(math.inf, point[0]), broadcast(1.0, point[0])
    change = length * 0, length * 0, length * 0
    for _ in range(MAX_STEPS):
        normal = _linearize(cameras, pixels, used, trial)
        following, better = _solve(normal)[0], moving & (normal.cost < best)
        point, change = where(better, trial, point), where(better, following, change)
        best, length = where(better, normal.cost, best), where(better, 1.0, length / 2)
        gain = inner(following, normal.right)
        is_last = better & (gain <= SETTLED * best)
        point, best = where(is_last, plus(point, 1.0, change), point), where(is_last, best - gain, best)
        above_rounding = inner(change, change) * length * length > EPSILON**2 * inner(point, point)
        moving = moving & (where(is_last, 0.0, length) > SHORTEST) & above_rounding
        if not any_lane(moving):
            break
        trial = plus(point, length, change)
    return point, best, moving


@inline
def _linearize(cameras: Span, pixels: Span, used: Span, point: Triple) -> Normal:
    normal = _no_equations(point[0])
    for view, weight in enumerate(used):
        camera, visible = section(cameras, 12 * view, 12 * view + 12), weight > 0.0
        if not any_lane(visible):
            continue
        nearness = 1 / _apply(camera, 2, point)
        for axis in range(2):
            projected = _apply(camera, axis, point) * nearness
            miss = pixels[2 * view + axis] - projected
            normal = _with_equation(normal, _plane(camera, axis, projected), nearness, miss, visible)
    return normal


@step
def _is_clear_of_centers(cameras: Span, used: Span, point: Triple, rounding: Vector) -> Vector:
    """The rays of cameras that share their centre meet there, at a depth of mere rounding."""
    least = broadcast(math.inf, point[0])
    for view, weight in enumerate(used):
        camera = section(cameras, 12 * view, 12 * view + 12)
        margin = abs(_apply(camera, 2, point)) - rounding * abs(camera[11])
        least = min(least, where(weight > 0.0, margin, math.inf))
    return least > 0


@step
def _least_depth(cameras: Span, used: Span, point: Triple) -> Vector:
    """Only its sign means anything. It does not depend on the sign of a camera matrix, and is 0 for an affine one."""
    least = broadcast(math.inf, point[0])
    for view, weight in enumerate(used):
        c = section(cameras, 12 * view, 12 * view + 12)
        forward = c[1] * c[6] - c[2] * c[5], c[2] * c[4] - c[0] * c[6], c[0] * c[5] - c[1] * c[4]
        depth = inner(forward, (c[8], c[9], c[10])) * _apply(c, 2, point)
        least = min(least, where(weight > 0.0, depth, math.inf))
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
    first, second, third = cofactors(((xx, xy, zx), (xy, yy, yz), (zx, yz, zz)))
    determinant, trace, right = inner(first, (xx, xy, zx)), xx + yy + zz, normal.right
    change = times(1 / determinant, (inner(first, right), inner(second, right), inner(third, right)))
    return change, determinant / (trace * trace * trace)

"""The best point for each track under fixed cameras: the inner problem of variable projection."""

import math
from typing import NamedTuple

from ..dense.space import ZERO, Mat3, Vec3, apply, inner, plus, store, summed, times
from ..projection.camera import FIELDS, PERSPECTIVE, PLACED, Vec4, from_camera, project, roughly_undistorted, to_camera
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, any_lane, broadcast, in_lane, lane_sum, where
from ..runtime.span import Span, as_lanes, local_zeros, section, span
from .packets import Packets, residual
from .points import Chart, Points, along_chart, by_point, chart_at, moved, plus_square, vec4, whitened, whitening_of
from .robust import REWEIGHTINGS, reweighted

MAX_EVALUATIONS = 8
ASTRAY = 100.0  # a point whose squares grow so much has been carried behind a near camera, and is found afresh


class Options(NamedTuple):
    tolerance: float  # stop once a step would gain less than this share of the track's squared residuals
    ridge: float  # as a share of one view's information
    at_infinity: bool
    reset: bool  # whether every observation in a placed frame starts as an inlier again
    variance: float  # of the typical track's noise
    cut: float  # after a reset, a squared residual over this many variances is rejected
    least_cut: float  # but never one under this
    most_rejected: float  # a track that would lose over this share, and one more, loses none: it is to be judged whole


class Track(NamedTuple):
    """One track's packets. All but `group` are vectors."""

    group: Span
    xy: Span
    weights: Span
    squares: Span


class Fit(NamedTuple):
    point: Vec4
    whitening: Mat3
    squares: float


@block_kernel
def triangulate(
    block: int,
    blocks: int,
    packets: Packets,
    cameras: tuple[Array, Array],
    chosen: Array,
    options: Options,
    points: Points,
    lanes: tuple[Array, Array],
) -> None:
    """Improve the `chosen` points in place, or find them afresh where they are NaN.

    `cameras` are the present ones and those under which the points were last found: a point first moves with its
    anchor.
    `lanes` holds each observation's weight, 1 for an inlier and else 0, and gets its squared residual.
    """
    first, last = share(len(chosen), block, blocks)
    for k in range(first, last):
        p = chosen[k]
        start, stop = packets.starts[p], packets.starts[p + 1]
        track = Track(
            section(span(packets.group), start, stop),
            section(as_lanes(packets.xy), start, stop),
            section(as_lanes(lanes[0]), start, stop),
            section(as_lanes(lanes[1]), start, stop),
        )
        _solve_track(track, as_lanes(cameras[0]), as_lanes(cameras[1]), options, points, p)


@step
def _solve_track(track: Track, cameras: Span, previous: Span, options: Options, points: Points, p: int) -> None:
    if options.reset:
        _admit_all(track, cameras)
        points.views[p] = _total(track.weights)
    count, position = _total(track.weights), span(points.position)[p]
    plausible = ASTRAY * (points.squares[p] + count * options.variance)
    points.inliers[p], points.squares[p] = count, 0.0
    if count < (1 if options.at_infinity else 2):
        position[0] = position[1] = position[2] = position[3] = math.nan
        return
    ridge, anchor, before = options.ridge / count, local_zeros(FIELDS), local_zeros(FIELDS)
    _copy_middle_camera(track, cameras, anchor)
    _copy_middle_camera(track, previous, before)
    chart, point = chart_at(anchor, options.at_infinity), _carried(vec4(position), before, anchor)
    fit = Fit(point, ZERO, math.inf)
    if not math.isnan(point[0]):
        fit = _minimize(track, cameras, chart, point, ridge, options.tolerance)
    if not fit.squares < plausible:
        fit = _minimize(track, cameras, chart, _linear_point(track, cameras, chart, ridge), ridge, options.tolerance)
    if options.reset and count > 2 and _any_over(track, max(options.cut * options.variance, options.least_cut)):
        fit = _without_glitches(track, cameras, chart, fit, count, options)
        points.inliers[p] = _total(track.weights)
    position[0], position[1], position[2], position[3] = fit.point
    row = span(points.chart)[p]
    (row[0], row[1], row[2], row[3]), (row[4], row[5], row[6]) = chart
    store(span(points.whitening)[p], fit.whitening)
    points.squares[p] = fit.squares


@inline
def _carried(point: Vec4, before: Span, anchor: Span) -> Vec4:
    """With the image and the inverse depth in `anchor` that it had `before`, and a depth of 1. NaN if it was behind."""
    seen, rho = to_camera(before, point), anchor[PERSPECTIVE]
    depth = point[3] + before[PERSPECTIVE] * seen[2]
    nearness = 1 / depth if depth > 0 else math.nan
    (x, y, z), weight = times(nearness, seen), nearness * point[3]
    # Where perspective is weak, w says little of the depth, and Y₃ is what carries over.
    is_deep = abs(1 - weight) > 0.1 and rho * before[PERSPECTIVE] > 0
    return (
        from_camera(anchor, (x, y, (1 - weight) / rho), weight)
        if is_deep
        else from_camera(anchor, (x, y, z), 1 - rho * z)
    )


@inline
def _admit_all(track: Track, cameras: Span) -> None:
    for k in range(len(track.group)):
        track.weights[k] = where(track.xy[k, 0] == track.xy[k, 0], cameras[track.group[k], PLACED], 0.0)


@inline
def _total(items: Span) -> float:
    total = broadcast(0.0, items[0])
    for k in range(len(items)):
        total += items[k]
    return lane_sum(total)


@inline
def _any_over(track: Track, limit: float) -> bool:
    worst = broadcast(0.0, track.squares[0])
    for k in range(len(track.group)):
        worst = max(worst, track.weights[k] * track.squares[k])
    return any_lane(worst > limit)


@inline
def _copy_middle_camera(track: Track, cameras: Span, out: Span) -> None:
    k, lane = len(track.group) // 2, 0
    while not any_lane(track.weights[k] > 0.0):
        k = (k + 1) % len(track.group)
    while not in_lane(track.weights[k], lane) > 0:
        lane += 1
    for field in range(FIELDS):
        out[field] = in_lane(cameras[track.group[k], field], lane % LANES)


@step
def _linear_point(track: Track, cameras: Span, chart: Chart, ridge: float) -> Vec4:
    """With the division multiplied out: Y₁₂ − p (w + ρ Y₃) = 0."""
    zero = broadcast(0.0, track.weights[0])
    information, gradient = (zero, zero, zero, zero, zero, zero), (zero, zero, zero)
    for k in range(len(track.group)):
        camera, weight = cameras[track.group[k]], track.weights[k]
        u, v = residual(track.xy[k], (0.0, 0.0))
        (x, y), rho = roughly_undistorted(camera, u, v), camera[PERSPECTIVE]
        pivot = to_camera(camera, chart.pivot)
        for by_seen, by_weight in (((zero + 1.0, zero, -rho * x), -x), ((zero, zero + 1.0, -rho * y), -y)):
            row = along_chart(camera, by_seen, by_weight, chart, pivot)
            information = plus_square(information, weight, row)
            gradient = plus(gradient, -weight * (inner(by_seen, pivot) + by_weight * chart.pivot[3]), row)
    whitening = whitening_of(information, ridge)
    return moved(chart.pivot, chart, apply(whitened(whitening, summed(gradient)), whitening))


@step
def _minimize(track: Track, cameras: Span, chart: Chart, point: Vec4, ridge: float, tolerance: float) -> Fit:
    """Gauss–Newton, with a step halved if it fails. The last, small step is credited to the squares but not taken."""
    best, change = Fit(point, ZERO, math.inf), ZERO[0]
    for _ in range(MAX_EVALUATIONS):
        whitening, gradient, squares = _evaluate(track, cameras, chart, point, ridge)
        gain = inner(gradient, gradient)
        if gain <= tolerance * squares + 1e-24 and squares <= best.squares * (1 + 1e-9):
            return Fit(point, whitening, max(squares - gain, 0.0))
        if squares < best.squares:
            best, change = Fit(point, whitening, squares), apply(gradient, whitening)
        else:
            change = times(0.25, change)
        point = moved(best.point, chart, change)
    whitening, _, squares = _evaluate(track, cameras, chart, best.point, ridge)
    return Fit(best.point, whitening, squares)


@step
def _evaluate(track: Track, cameras: Span, chart: Chart, point: Vec4, ridge: float) -> tuple[Mat3, Vec3, float]:
    """The whitening, the whitened gradient, and the weighted sum of the squares, which are left in the track."""
    zero = total = broadcast(0.0, track.weights[0])
    information, gradient = (zero, zero, zero, zero, zero, zero), (zero, zero, zero)
    for k in range(len(track.group)):
        camera, weight = cameras[track.group[k]], track.weights[k]
        image = project(camera, point)
        (u, v), (u_slope, v_slope) = residual(track.xy[k], image.pixel), by_point(camera, image, chart)
        information = plus_square(plus_square(information, weight, u_slope), weight, v_slope)
        gradient = plus(plus(gradient, weight * u, u_slope), weight * v, v_slope)
        track.squares[k] = u * u + v * v
        total += weight * track.squares[k]
    whitening = whitening_of(information, ridge)
    return whitening, whitened(whitening, summed(gradient)), lane_sum(total)


@step
def _without_glitches(track: Track, cameras: Span, chart: Chart, fit: Fit, count: float, options: Options) -> Fit:
    """Reject what lies far off, for this track or for a typical one, from a fit under Geman and McClure's loss."""
    variance, ridge = fit.squares / count, options.ridge / count
    for _ in range(REWEIGHTINGS):
        for k in range(len(track.group)):
            track.weights[k] = reweighted(track.weights[k], track.squares[k], variance)
        fit = _minimize(track, cameras, chart, fit.point, ridge, 0.1)
        previous, variance = variance, max(fit.squares / _total(track.weights), options.variance)
        if variance > 0.8 * previous:
            break
    limit = max(options.cut * variance, options.least_cut)
    for k in range(len(track.group)):
        track.weights[k] = where((track.weights[k] > 0.0) & (track.squares[k] < limit), 1.0, 0.0)
    if count - _total(track.weights) > 1 + options.most_rejected * count:
        _admit_all(track, cameras)
    return _minimize(track, cameras, chart, fit.point, ridge, options.tolerance)

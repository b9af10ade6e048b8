"""The best point for each track under fixed cameras: the inner problem of variable projection.

A tile's tracks are solved side by side. One that has settled stays as it is, so none depends on its neighbours.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.dense.space import Vec3, inner, plus, times
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline, step
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, any_lane, spread, where, with_lane
from .._kernels.runtime.span import Span, as_lanes, local_zeros, local_zeros_like
from .._kernels.runtime.structs import Floats2, Floats3, Indices2, Ints, Mask, struct
from ..camera.fields import FIELDS, PERSPECTIVE, PLACED
from ..camera.poses import Vec4, from_camera, to_camera
from ..camera.projection import project, undistorted
from ..scene.estimate import Estimate, load_cameras, start_cameras
from ..scene.points import (
    INLIERS,
    IS_FIXED,
    POSITION,
    SQUARES,
    STAYS_IN_FRONT,
    VIEWS,
    Chart,
    Triangle,
    along_chart,
    by_point,
    chart_at,
    colored,
    get4,
    lanes_of,
    moved,
    no_information,
    plus_square,
    whitened,
    whitening_of,
)
from ..scene.thresholds import THRESHOLDS
from ..scene.tiles import WORK_PER_ROW, blocks_for, is_seen, residual, share_by_rows, tiles_with
from .losses import geman_mcclure_weight, loss_and_slope

CAMERA_ITEMS = FIELDS * LANES
MAX_EVALUATIONS, REWEIGHTINGS = 9, 7
TOLERANCE = 1e-3
STIFFNESS = 1e6  # times its own information, which holds a point's depth
ASTRAY = 100.0  # a point whose squares grow so much has been carried behind a near camera, and is found afresh


class Options(NamedTuple):
    cut: float  # as for `triangulate`
    tolerance: float  # stop once a step would gain less than this share of the track's squared residuals
    least_views: float


@struct
class _Job:
    chosen: Mask
    tiles: Ints  # that hold those tracks
    ends: Ints  # 0, and then the rows up to the end of each
    previous: Floats2
    options: Options


@struct
class Views:
    """One tile's rows."""

    estimate: Estimate
    frame: Indices2
    xy: Floats3
    weights: Floats2
    squares: Floats2  # of the residuals, as last evaluated
    tile: int = 0


class Fit(NamedTuple):
    point: Vec4
    whitening: Triangle
    squares: Vector


@routine
def triangulate(estimate: Estimate, cut: float = 0.0, tolerance: float = TOLERANCE) -> None:
    """Improve every point in place, or find it afresh where it is NaN.

    With a `cut`, each track's inliers are chosen anew: all its observations in placed frames, less those whose squared
    residual is over that many variances.
    """
    every = zeros(len(estimate.tracks), np.bool_)
    every[:] = True
    triangulate_some(estimate, every, estimate.cameras.table, cut, tolerance)


@routine
def triangulate_some(
    estimate: Estimate, chosen: Mask, previous: Floats2, cut: float = 0.0, tolerance: float = TOLERANCE
) -> None:
    """The points were last found under the cameras `previous`, and each first moves with its anchor."""
    needs_one_view = estimate.unknowns.at_infinity or estimate.constraints.keeps_every_point
    options = Options(cut, tolerance, 1.0 if needs_one_view else 2.0)
    listed = tiles_with(chosen)
    ends = zeros(len(listed) + 1, np.int64)
    for k, tile in enumerate(listed):
        ends[k + 1] = ends[k] + estimate.tiles.starts[tile + 1] - estimate.tiles.starts[tile]
    rows = ends[len(listed)]
    _solve_tiles(blocks_for(rows), WORK_PER_ROW * rows, estimate, _Job(chosen, listed, ends, previous, options))


@block_routine
def _solve_tiles(block: int, blocks: int, estimate: Estimate, job: _Job) -> None:
    tiles = estimate.tiles
    views = Views(estimate, tiles.frame, tiles.xy, estimate.inliers, zeros((tiles.longest, LANES)))
    for k in share_by_rows(job.ends, block, blocks):
        views.tile = tile = job.tiles[k]
        start, stop = tiles.starts[tile], tiles.starts[tile + 1]
        views.frame = tiles.frame[start:stop]
        views.xy = tiles.xy[start:stop]
        views.weights = estimate.inliers[start:stop]
        _solve_tile(views, lanes_of(job.chosen, tile) > 0.0, job.previous, job.options)


@inline
def _solve_tile(views: Views, is_chosen: Vector, previous: Span, options: Options) -> None:
    estimate, table, tile = views.estimate, as_lanes(views.estimate.points.table), views.tile
    if options.cut:
        _admit_all(views, is_chosen)
    count = _count_inliers(views)
    if options.cut:
        table[VIEWS, tile] = where(is_chosen, count, table[VIEWS, tile])
    is_located, is_fixed = is_chosen & (count >= options.least_views), table[IS_FIXED, tile] > 0.0
    is_free, ridge = is_located & ~is_fixed, estimate.ridge / max(count, 1.0)

    old = get4(table, POSITION, tile)
    point, chart = _at_anchors(views, old, previous)
    point = where(is_fixed, old, point)
    is_new = is_free & ~(point[0] == point[0])
    if any_lane(is_new):
        point = where(is_new, _linear_point(views, chart, ridge), point)
    fit = _minimize(views, chart, point, ridge, options.tolerance, is_free)
    is_astray = is_free & ~is_new & ~(fit.squares < ASTRAY * (table[SQUARES, tile] + count * estimate.variance))
    if any_lane(is_astray):
        point = where(is_astray, _linear_point(views, chart, ridge), fit.point)
        afresh = _minimize(views, chart, point, ridge, options.tolerance, is_astray)
        fit = where(is_astray & ~(fit.squares < afresh.squares), afresh, fit)
    if options.cut:
        is_glitchy = is_free & (count > 2.0) & _has_glitch(views, options.cut)
        if any_lane(is_glitchy):
            fit = _without_glitches(views, chart, fit, ridge, is_glitchy, options)
            count = _count_inliers(views)

    unknown, nothing = spread(math.nan), no_information()
    point = where(is_located, fit.point, (unknown, unknown, unknown, unknown))
    squares = where(is_located, fit.squares, 0.0)
    found = point + chart.pivot + chart.normal + where(is_free, fit.whitening, nothing) + (squares, count)
    for row in range(INLIERS + 1):
        table[row, tile] = where(is_chosen, found[row], table[row, tile])


@step
def _admit_all(views: Views, lanes: Vector) -> None:
    """Every observation in a placed frame."""
    cameras, weights = views.estimate.cameras.table, as_lanes(views.weights)
    for row, frames in enumerate(views.frame):
        is_placed = spread(0.0)
        for lane in range(LANES):
            is_placed = with_lane(is_placed, lane, cameras[frames[lane], PLACED])
        weights[row, 0] = where(lanes, where(is_seen(as_lanes(views.xy)[row]), is_placed, 0.0), weights[row, 0])


@step
def _count_inliers(views: Views) -> Vector:
    count = spread(0.0)
    for weight in as_lanes(views.weights):
        count += where(weight[0] > 0.0, 1.0, 0.0)
    return count


@inline
def _at_anchors(views: Views, point: Vec4, previous: Span) -> tuple[Vec4, Chart]:
    """The anchor is a track's middle inlier. The point keeps its image and its inverse depth there, at a depth of 1.

    It becomes NaN if it was behind.
    """
    frames, rows = local_zeros_like(views.frame, LANES), len(views.frame)
    for lane in range(LANES):
        row = rows // 2
        for _ in range(rows):
            if views.weights[row, lane] > 0:
                break
            row = row - 1 if row else rows - 1
        frames[lane] = views.frame[row, lane]
    anchor, before = as_lanes(local_zeros(CAMERA_ITEMS)), as_lanes(local_zeros(CAMERA_ITEMS))
    load_cameras(views.estimate.cameras.table, frames, True, anchor)
    load_cameras(previous, frames, True, before)

    seen, rho = to_camera(before, point), anchor[PERSPECTIVE]
    depth = point[3] + before[PERSPECTIVE] * seen[2]
    nearness = where(depth > 0.0, 1.0 / depth, math.nan)
    (x, y, z), weight = times(nearness, seen), nearness * point[3]
    # Where perspective is weak, w says little of the depth, and Y₃ is what carries over.
    is_deep = (abs(1.0 - weight) > 0.1) & (rho * before[PERSPECTIVE] > 0.0)
    z, weight = where(is_deep, ((1.0 - weight) / rho, weight), (z, 1.0 - rho * z))
    return from_camera(anchor, (x, y, z), weight), chart_at(anchor, views.estimate.unknowns.at_infinity)


@compact
def _linear_point(views: Views, chart: Chart, ridge: Vector) -> Vec4:
    """With the division multiplied out: Y₁₂ − p (w + ρ Y₃) = 0."""
    zero, one, camera = spread(0.0), spread(1.0), as_lanes(local_zeros(CAMERA_ITEMS))
    information, gradient = no_information(), (zero, zero, zero)
    precision = THRESHOLDS.plain_miss * views.estimate.unknowns.picture.width / 4
    for row, frames in enumerate(views.frame):
        load_cameras(views.estimate.cameras.table, frames, False, camera)
        weight, rho, pivot = as_lanes(views.weights)[row, 0], camera[PERSPECTIVE], to_camera(camera, chart.pivot)
        u, v = as_lanes(views.xy)[row, 0, 0], as_lanes(views.xy)[row, 1, 0]
        x, y, _ = where(weight > 0.0, undistorted(camera, u, v, precision), (zero, zero, zero))
        for by_seen, by_weight in (((one, zero, -rho * x), -x), ((zero, one, -rho * y), -y)):
            slope = along_chart(camera, by_seen, by_weight, chart, pivot)
            information = plus_square(information, weight, slope)
            gradient = plus(gradient, -weight * (inner(by_seen, pivot) + by_weight * chart.pivot[3]), slope)
    return moved(chart.pivot, chart, _gauss_newton(views, chart, chart.pivot, information, gradient, ridge)[1])


@step
def _gauss_newton(
    views: Views, chart: Chart, point: Vec4, information: Triangle, gradient: Vec3, ridge: Vector
) -> tuple[Triangle, Vec3, Vector]:
    """The whitening, the step and its gain. A point that must stay in front stops at infinity, and is held there."""
    whitening = whitening_of(information, ridge)
    pull, normal = whitened(whitening, gradient), whitened(whitening, chart.normal)
    overshoot, gain = point[3] + inner(normal, pull), inner(pull, pull)
    is_stopped = (overshoot < 0.0) & (as_lanes(views.estimate.points.table)[STAYS_IN_FRONT, views.tile] > 0.0)
    if not any_lane(is_stopped):
        return whitening, colored(whitening, pull), gain
    precision = where(is_stopped, 1.0 / inner(normal, normal), 0.0)
    change = colored(whitening, plus(pull, -overshoot * precision, normal))
    held = whitening_of(plus_square(information, STIFFNESS * precision, chart.normal), ridge / STIFFNESS)
    return where(is_stopped, held, whitening), change, gain - overshoot * overshoot * precision


@step
def _minimize(views: Views, chart: Chart, point: Vec4, ridge: Vector, tolerance: float, is_open: Vector) -> Fit:
    """Gauss–Newton, with a step quartered if it fails. The last, small step is credited but not taken."""
    zero = spread(0.0)
    best, least, change, count, may_move = point, spread(math.inf), (zero, zero, zero), 0, is_open
    while True:
        information, gradient, squares = _evaluate(views, chart, point)
        whitening, full_step, gain = _gauss_newton(views, chart, point, information, gradient, ridge)
        is_better = squares <= least * (1 + 1e-9)
        is_settled = is_better & (gain <= tolerance * squares + 1e-24)
        is_open, count = is_open & ~is_settled, count + 1
        if count == MAX_EVALUATIONS or not any_lane(is_open):
            return Fit(point, whitening, max(squares - where(is_settled & may_move, max(gain, 0.0), 0.0), 0.0))
        best, least = where(is_better, point, best), where(is_better, squares, least)
        change = where(is_better, full_step, times(0.25, change))
        trial = best if count == MAX_EVALUATIONS - 1 else moved(best, chart, change)
        point = where(is_open, trial, point)


@inline
def _evaluate(views: Views, chart: Chart, point: Vec4) -> tuple[Triangle, Vec3, Vector]:
    """The information, the gradient, and the weighted sum of the squares, which are left in the views."""
    cameras, constraints, camera = (
        views.estimate.cameras.table,
        views.estimate.constraints,
        as_lanes(local_zeros(CAMERA_ITEMS)),
    )
    weights, xy, squares = as_lanes(views.weights), as_lanes(views.xy), as_lanes(views.squares)
    has_one_lens, loss = views.estimate.has_one_lens, constraints.loss
    zero = total = spread(0.0)
    information, gradient = no_information(), (zero, zero, zero)
    start_cameras(cameras, camera)
    for row, frames in enumerate(views.frame):
        load_cameras(cameras, frames, has_one_lens, camera)
        image = project(camera, point)
        u, v = residual(xy[row], image.pixel)
        squares[row, 0] = cost = u * u + v * v
        weight = given = weights[row, 0]
        if loss:
            cost, slope = loss_and_slope(loss, constraints.loss_scale, cost)
            weight = given * slope
        total += given * cost
        u_slope, v_slope = by_point(camera, image, chart)
        information = plus_square(plus_square(information, weight, u_slope), weight, v_slope)
        gradient = plus(plus(gradient, weight * u, u_slope), weight * v, v_slope)
    return information, gradient, total


@inline
def _glitch_limit(estimate: Estimate, cut: float, variance: Vector) -> Vector:
    return max(cut * variance, (THRESHOLDS.least_glitch * estimate.unknowns.picture.width) ** 2)


@inline
def _has_glitch(views: Views, cut: float) -> Vector:
    worst = spread(0.0)
    for row, weight in enumerate(as_lanes(views.weights)):
        worst = max(worst, weight[0] * as_lanes(views.squares)[row, 0])
    return worst > _glitch_limit(views.estimate, cut, spread(views.estimate.variance))


@inline
def _without_glitches(views: Views, chart: Chart, fit: Fit, ridge: Vector, lanes: Vector, options: Options) -> Fit:
    """Reject what lies far off, for this track or for a typical one, from a fit under Geman and McClure's loss.

    With a width of twice the weighted mean square, its weights settle where that mean is the variance of a coordinate.
    """
    weights, squares, count = as_lanes(views.weights), as_lanes(views.squares), _count_inliers(views)
    variance, is_open, robust = fit.squares / count, lanes, fit
    for _ in range(REWEIGHTINGS):
        total = spread(0.0)
        for row, weight in enumerate(weights):
            lighter = max(geman_mcclure_weight(squares[row, 0], 2.0 * variance), 1e-30)
            weight[0] = where(is_open & (weight[0] > 0.0), lighter, weight[0])
            total += weight[0]
        robust = _minimize(views, chart, robust.point, ridge, 0.1, is_open)
        previous = variance
        variance = where(is_open, max(robust.squares / total, views.estimate.variance), variance)
        is_open = is_open & (variance <= 0.8 * previous)
        if not any_lane(is_open):
            break
    limit = _glitch_limit(views.estimate, options.cut, variance)
    for row, weight in enumerate(weights):
        weight[0] = where(lanes, where((weight[0] > 0.0) & (squares[row, 0] < limit), 1.0, 0.0), weight[0])
    # A track that loses many observations has jumped, and is to be judged whole.
    _admit_all(views, lanes & (count - _count_inliers(views) > 1.0 + THRESHOLDS.rejected_share * count))
    return where(lanes, _minimize(views, chart, robust.point, ridge, options.tolerance, lanes), fit)

"""The best points for a clip's cameras, a vector of tracks at a time."""

import math

from ..bundle.points import RIDGE, Chart, by_point, chart_at, in_full, moved, plus_square, ridged_whitening, whitened
from ..bundle.robust import REWEIGHTINGS, reweighted
from ..dense.space import Mat3, Vec3, apply, inner, plus, times
from ..projection.camera import Vec4, from_camera, project, roughly_undistorted
from ..runtime.jit import inline, step
from ..runtime.simd import LANES, Vector, any_lane, broadcast, where
from ..runtime.span import as_lanes
from .state import (
    GRADIENT,
    INLIERS,
    NORMAL,
    PIVOT,
    POSITION,
    SQUARES,
    VIEWS,
    WEIGHT,
    WHITENING,
    Clip,
    chart_of,
    error_at,
    get4,
    put3,
    put4,
)

MAX_EVALUATIONS = 5
TOLERANCE = 1e-2  # the share of a track's squares that its point may leave to gain


@step
def admit_all(clip: Clip) -> None:
    """Every observation becomes an inlier, and every track that has two gets its full weight."""
    tracks = as_lanes(clip.tracks)
    for group in range(tracks.shape[1]):
        views = broadcast(0.0, tracks[VIEWS, group])
        for slot in range(len(clip.cameras)):
            x = as_lanes(clip.xy)[slot, 0, group]
            as_lanes(clip.weights)[slot, group] = weight = where(x == x, 1.0, 0.0)
            views += weight
        tracks[VIEWS, group] = tracks[INLIERS, group] = views
        tracks[WEIGHT, group] = where(views > 1.0, 1.0, 0.0)


@step
def locate(clip: Clip) -> None:
    """Find every point afresh, from the scene's depth on its ray in its last slot, which becomes its anchor."""
    admit_all(clip)
    for p in range(clip.tracks.shape[1]):
        slot = len(clip.cameras) - 1
        while slot and not clip.weights[slot, p]:
            slot -= 1
        anchor, x, y = clip.cameras[slot], 0.0, 0.0
        if clip.weights[slot, p]:
            x, y = roughly_undistorted(anchor, clip.xy[slot, 0, p], clip.xy[slot, 1, p])
        chart = chart_at(anchor, False)
        put4(clip.tracks, POSITION, p, from_camera(anchor, (x, y, 0.0), 1.0))
        put4(clip.tracks, PIVOT, p, chart.pivot)
        put3(clip.tracks, NORMAL, p, chart.normal)
    improve(clip)


@step
def improve(clip: Clip) -> None:
    for group in range(clip.tracks.shape[1] // LANES):
        _minimize(clip, group, TOLERANCE)


@step
def _minimize(clip: Clip, group: int, tolerance: float) -> None:
    """Gauss–Newton, with a step quartered if it fails. The last, small step is credited but not taken."""
    tracks = as_lanes(clip.tracks)
    point, chart, zero = get4(tracks, POSITION, group), chart_of(tracks, group), broadcast(0.0, tracks[0, 0])
    least, taken = zero + math.inf, (zero, zero, zero)
    for count in range(1, MAX_EVALUATIONS + 1):
        whitening, gradient, squares = _evaluate(clip, group, point, chart)
        gain = inner(gradient, gradient)
        is_open = ((gain > tolerance * squares) | (squares > least)) & (tracks[WEIGHT, group] > 0.0)
        if count == MAX_EVALUATIONS or not any_lane(is_open):
            break
        failed = where(squares > least * (1 + 1e-9), 1.0, 0.0)
        change = plus(times(1.0 - failed, apply(gradient, whitening)), 0.25 * failed, taken)
        point, least, taken = moved(point, chart, plus(change, -failed, taken)), min(least, squares), change
    put4(tracks, POSITION, group, point)
    put3(tracks, GRADIENT, group, gradient)
    for row in range(3):
        put3(tracks, WHITENING + 3 * row, group, whitening[row])
    tracks[SQUARES, group] = squares - min(gain, tolerance * squares)


@inline
def _evaluate(clip: Clip, group: int, point: Vec4, chart: Chart) -> tuple[Mat3, Vec3, Vector]:
    """The whitening, the whitened gradient, and the weighted sum of the squares, which are left in the clip."""
    zero = total = broadcast(0.0, point[0])
    tiny = zero + 1e-30  # for a track that is not seen at all
    information, gradient = (tiny, zero, zero, tiny, zero, tiny), (zero, zero, zero)
    for slot in range(len(clip.cameras)):
        camera, weight = clip.cameras[slot], as_lanes(clip.weights)[slot, group]
        image = project(camera, point)
        u, v = error_at(as_lanes(clip.xy)[slot], group, image.pixel)
        u_slope, v_slope = by_point(camera, image, chart)
        information = plus_square(plus_square(information, weight, u_slope), weight, v_slope)
        gradient = plus(plus(gradient, weight * u, u_slope), weight * v, v_slope)
        as_lanes(clip.squares)[slot, group] = square = u * u + v * v
        total += weight * square
    whitening = ridged_whitening(in_full(information), RIDGE / max(as_lanes(clip.tracks)[INLIERS, group], 1.0))
    return whitening, whitened(whitening, gradient), total


@step
def reject_glitches(clip: Clip, typical: float, cut: float, least_cut: float, most_rejected: float) -> None:
    """As `bundle.triangulate` does it, with the same options. Every observation must have been admitted."""
    tracks, weights, squares = as_lanes(clip.tracks), as_lanes(clip.weights), as_lanes(clip.squares)
    for group in range(tracks.shape[1]):
        views = tracks[VIEWS, group]
        if any_lane((views > 2.0) & (_count_over(clip, group, broadcast(max(cut * typical, least_cut), views)) > 0.0)):
            limit = max(cut * _robust_variance(clip, group, typical), least_cut)
            lost = _count_over(clip, group, limit)
            limit = where((views > 2.0) & (lost <= 1.0 + most_rejected * views), limit, math.inf)
            tracks[INLIERS, group] = views - where(limit < math.inf, lost, 0.0)
            for slot in range(len(clip.cameras)):
                weights[slot, group] = where((weights[slot, group] > 0.0) & (squares[slot, group] <= limit), 1.0, 0.0)
            _minimize(clip, group, TOLERANCE)


@step
def _count_over(clip: Clip, group: int, limit: Vector) -> Vector:
    count = broadcast(0.0, limit)
    for slot in range(len(clip.cameras)):
        count += where(as_lanes(clip.squares)[slot, group] > limit, 1.0, 0.0)
    return count


@inline
def _robust_variance(clip: Clip, group: int, typical: float) -> Vector:
    """Of a coordinate, in a fit under Geman and McClure's loss, whose weights are left in the clip."""
    tracks, weights = as_lanes(clip.tracks), as_lanes(clip.weights)
    variance = max(tracks[SQUARES, group] / max(tracks[VIEWS, group], 1.0), typical)
    for _ in range(REWEIGHTINGS):
        total = broadcast(1e-30, variance)
        for slot in range(len(clip.cameras)):
            weights[slot, group] = reweighted(weights[slot, group], as_lanes(clip.squares)[slot, group], variance)
            total += weights[slot, group]
        _minimize(clip, group, 10 * TOLERANCE)
        previous, variance = variance, max(tracks[SQUARES, group] / total, typical)
        if not any_lane(variance < 0.8 * previous):
            break
    return variance

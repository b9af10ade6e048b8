"""What the residuals of a few frames say of a Tomasi–Kanade fit: perspective, drift, and single bad observations."""

import math
from typing import NamedTuple

from ..dense.space import ZERO, Mat3, Vec3, apply, cross, inner, inverse, plus, plus_outer, times, vec3
from ..runtime.jit import inline, step
from ..runtime.simd import LANES, Vector, broadcast, where
from ..runtime.span import Span, as_lanes, local_zeros

COHERENCE_TRACKS = 48


class Sample(NamedTuple):
    """Some tracks in short runs of consecutive frames."""

    frames: Span
    tracks: Span
    xy: Span  # (tracks, 2 frames)


class Perspective(NamedTuple):
    """The best ρ, one over the focal length, to first order."""

    value: float
    variance: float


@step
def subtract_fit(sample: Sample, cameras: Span, points: Span, out: Span) -> None:
    """`out`, (2 frames, tracks), gets the residuals."""
    for row in range(len(out)):
        camera = cameras[sample.frames[row // 2], row % 2]
        slope, shift = vec3(camera), camera[3]
        for p in range(len(sample.tracks)):
            out[row, p] = sample.xy[p, row] - shift - inner(slope, vec3(points[sample.tracks[p]]))


@step
def persistence(sample: Sample, residuals: Span) -> float:
    """The share of the residuals' variance that carries over from one frame to the next, beyond chance."""
    products, squares, count = 0.0, 1e-300, 0
    for row in range(2, len(residuals)):
        if sample.frames[row // 2] == sample.frames[row // 2 - 1] + 1:
            for p in range(len(sample.tracks)):
                before, now = residuals[row - 2, p], residuals[row, p]
                products, squares = products + before * now, squares + 0.5 * (before * before + now * now)
            count += len(sample.tracks)
    return max(products / squares - 2 / math.sqrt(count + 1), 0.0)


@step
def coherence(sample: Sample, residuals: Span) -> float:
    """The correlation of some tracks' residuals with their nearest neighbours'. A tracker's drift has little."""
    products, squares, neighbours = 0.0, 1e-300, local_zeros(LANES)
    for p in range(min(len(sample.tracks), COHERENCE_TRACKS)):
        if p % LANES == 0:
            as_lanes(neighbours)[0] = _nearest(sample.xy, p)
        nearest = int(neighbours[p % LANES])
        for row in range(len(residuals)):
            own, other = residuals[row, p], residuals[row, nearest]
            products, squares = products + own * other, squares + 0.5 * (own * own + other * other)
    return products / squares


@inline
def _nearest(xy: Span, first: int) -> Vector:
    """For the tracks from `first` on, one to a lane: in the first and the last frame together."""
    ends, last = local_zeros(5, LANES), xy.shape[1] - 2
    for lane in range(LANES):
        ends[4, lane] = p = min(first + lane, len(xy) - 1)
        ends[0, lane], ends[1, lane], ends[2, lane], ends[3, lane] = xy[p, 0], xy[p, 1], xy[p, last], xy[p, last + 1]
    own = as_lanes(ends)
    nearest, least = own[4, 0], broadcast(math.inf, own[4, 0])
    for q in range(len(xy)):
        a, b, c, d = own[0, 0] - xy[q, 0], own[1, 0] - xy[q, 1], own[2, 0] - xy[q, last], own[3, 0] - xy[q, last + 1]
        distance = where(own[4, 0] == q, math.inf, a * a + b * b + c * c + d * d)
        nearest, least = where(distance < least, q, nearest), min(least, distance)
    return nearest


@step
def worst_residual(sample: Sample, residuals: Span, track_squares: Span, freedom: int, typical: float) -> float:
    """The largest squared residual, in its own track's variances or the typical one's."""
    worst = 0.0
    for p in range(len(sample.tracks)):
        largest = 0.0
        for row in range(0, len(residuals), 2):
            largest = max(largest, residuals[row, p] ** 2 + residuals[row + 1, p] ** 2)
        worst = max(worst, largest / max(track_squares[sample.tracks[p]] / freedom, typical))
    return worst


@step
def perspective(
    sample: Sample, cameras: Span, points: Span, residuals: Span, noise: float, scratch: Span
) -> Perspective:
    """Regress the residuals on −Y₁₂Y₃, less all that other affine cameras and other points could do as well."""
    slopes, count = scratch, len(sample.tracks)
    rows, scatter, center = ZERO, ZERO, ZERO[0]
    for p in range(count):
        center = plus(center, 1 / count, vec3(points[sample.tracks[p]]))
    for p in range(count):
        scatter = plus_outer(scatter, plus(vec3(points[sample.tracks[p]]), -1.0, center))
    of_points = inverse(scatter)
    for row in range(len(slopes)):
        camera = cameras[sample.frames[row // 2]]
        rows = plus_outer(rows, vec3(camera[row % 2]))
        _row_slopes(vec3(camera[row % 2]), _depth_axis(camera), sample.tracks, points, center, of_points, slopes[row])
    covariance, total, pull, spread = inverse(rows), 0.0, 0.0, ZERO[0]
    for p in range(count):
        absorbed = ZERO[0]
        for row in range(len(slopes)):
            absorbed = plus(absorbed, slopes[row, p], vec3(cameras[sample.frames[row // 2], row % 2]))
        absorbed, size, influence = apply(absorbed, covariance), 0.0, 0.0
        for row in range(len(slopes)):
            slope = slopes[row, p] - inner(absorbed, vec3(cameras[sample.frames[row // 2], row % 2]))
            size, influence = size + slope * slope, influence + slope * residuals[row, p]
        total, pull = total + size, pull + influence
        spread = plus(spread, 1.0, (influence * influence, influence * size, size * size))
    value = pull / total
    by_tracks = (spread[0] - 2 * value * spread[1] + value * value * spread[2]) / (total * total)
    return Perspective(value, max(by_tracks, noise / total))


@inline
def _depth_axis(camera: Span) -> Vec3:
    normal = cross(vec3(camera[0]), vec3(camera[1]))
    return times(inner(normal, normal) ** -0.25, normal)


@inline
def _row_slopes(axis: Vec3, depth: Vec3, tracks: Span, points: Span, center: Vec3, covariance: Mat3, out: Span) -> None:
    mean, moment = 0.0, ZERO[0]
    for p in range(len(tracks)):
        point = plus(vec3(points[tracks[p]]), -1.0, center)
        out[p] = -inner(axis, point) * inner(depth, point)
        mean, moment = mean + out[p], plus(moment, out[p], point)
    mean, linear = mean / len(tracks), apply(moment, covariance)
    for p in range(len(tracks)):
        out[p] -= mean + inner(linear, plus(vec3(points[tracks[p]]), -1.0, center))

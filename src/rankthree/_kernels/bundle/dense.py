"""A pass over complete tracks as they lie in memory, with tracks along the SIMD lanes. It returns factor-sized sums."""

import math
from typing import NamedTuple

from ..dense.space import Vec3, apply, cross, inner, mat3, plus, store, times, vec3
from ..projection.camera import PLACED, Image, by_lens, project, to_camera
from ..runtime.jit import Array, inline, kernel
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, any_lane, broadcast, in_lane, unzip, where
from ..runtime.span import Span, as_lanes, flattened, load, local_zeros, span
from .points import Chart, Points, along_chart, chart_of, moved, plus_square, ridged_whitening, vec4, whitened

TWO_VECTORS = 2 * LANES

# What is known of each track: its homogeneous point, its inliers' largest squared residual, and 1 if it counts.
LIMIT, COUNTS, KNOWN = 4, 5, 6
# By track: the count and the squares of its observations and of its inliers, the gradient, and the information.
VIEWS, ALL_SQUARES, INLIERS, SQUARES, GRADIENT, INFORMATION, BY_TRACK = 0, 1, 2, 3, 4, 7, 13
# By frame, over the inliers of the tracks that count: their count, their squares, and the gradient.
BY_POSE, BY_LENS = 2, 8


class Known(NamedTuple):
    cameras: Array  # (F, FIELDS)
    tracks: Array  # (groups, KNOWN) vectors
    chart: Array  # which all the points share
    fields: Array  # the lens's unknowns that each frame has to itself
    slopes: bool  # whether gradients and information are wanted


class Sums(NamedTuple):
    by_track: Array  # (groups, BY_TRACK) vectors
    by_frame: Array  # (blocks, F, BY_LENS + fields) vectors
    rejected: Array  # (F, groups): a bit for each lane


@block_kernel
def dense_pass(block: int, blocks: int, xy: Array, known: Known, out: Sums) -> None:
    first, last = share(len(known.tracks), block, blocks)
    chart, tail = (
        Chart(vec4(span(known.chart)), (known.chart[4], known.chart[5], known.chart[6])),
        local_zeros(TWO_VECTORS),
    )
    for frame in range(len(xy)):
        camera, row, by_frame = (
            span(known.cameras)[frame],
            flattened(span(xy)[frame]),
            as_lanes(out.by_frame)[block, frame],
        )
        pivot = to_camera(camera, chart.pivot)
        for group in range(first, last if camera[PLACED] else first):
            track, by_track = as_lanes(known.tracks)[group], as_lanes(out.by_track)[group]
            image, (x, y) = project(camera, vec4(track)), _pixels(row, group, tail, track[0])
            u, v = x - image.pixel[0], y - image.pixel[1]
            square = u * u + v * v
            is_inlier = square <= track[LIMIT]
            weight, u, v = where(is_inlier, 1.0, 0.0), where(is_inlier, u, 0.0), where(is_inlier, v, 0.0)
            by_track[VIEWS] += where(abs(x + y) < math.inf, 1.0, 0.0)
            by_track[ALL_SQUARES] += square
            by_track[INLIERS] += weight
            by_track[SQUARES] += u * u + v * v
            by_frame[0] += track[COUNTS] * weight
            by_frame[1] += track[COUNTS] * (u * u + v * v)
            if known.slopes:
                _add_to_point(camera, image, chart, pivot, weight, u, v, by_track)
                _add_to_camera(camera, image, span(known.fields), track[COUNTS] * u, track[COUNTS] * v, by_frame)
            elif any_lane(track[COUNTS] > weight):
                for lane in range(LANES):
                    out.rejected[frame, group] |= (in_lane(track[COUNTS], lane) > in_lane(weight, lane)) << lane


@kernel
def step_points(points: Points, information: Array, gradient: Array, ridge: float) -> None:
    """One Gauss–Newton step for each point, whose gain comes off its squares."""
    for p in range(len(gradient)):
        whitening = ridged_whitening(mat3(span(information)[p]), ridge / points.inliers[p])
        pull, position = whitened(whitening, vec3(span(gradient)[p])), span(points.position)[p]
        position[0], position[1], position[2], position[3] = moved(
            vec4(position), chart_of(points, p), apply(pull, whitening)
        )
        store(span(points.whitening)[p], whitening)
        points.squares[p] = max(points.squares[p] - inner(pull, pull), 0.0)


@inline
def _pixels(row: Span, group: int, tail: Span, like: Vector) -> tuple[Vector, Vector]:
    start = TWO_VECTORS * group
    if start + TWO_VECTORS > len(row):
        for k in range(TWO_VECTORS):
            tail[k] = row[start + k] if start + k < len(row) else math.nan
        return unzip(load(tail, 0, like), load(tail, LANES, like))
    return unzip(load(row, start, like), load(row, start + LANES, like))


@inline
def _add_to_point(
    camera: Span, image: Image, chart: Chart, pivot: Vec3, weight: Vector, u: Vector, v: Vector, sums: Span
) -> None:
    across = along_chart(camera, image.by_seen[0], image.by_weight[0], chart, pivot)
    down = along_chart(camera, image.by_seen[1], image.by_weight[1], chart, pivot)
    zero = broadcast(0.0, weight)
    information = plus_square(plus_square((zero, zero, zero, zero, zero, zero), weight, across), weight, down)
    terms = plus(times(u, across), v, down) + information
    for j in range(len(terms)):
        sums[GRADIENT + j] += terms[j]


@inline
def _add_to_camera(camera: Span, image: Image, fields: Span, u: Vector, v: Vector, sums: Span) -> None:
    by_seen = plus(times(u, image.by_seen[0]), v, image.by_seen[1])
    a, b, c = cross(image.seen, by_seen)
    terms = a, b, c, image.weight * by_seen[0], image.weight * by_seen[1], inner(by_seen, image.seen)
    for j in range(len(terms)):
        sums[BY_POSE + j] += terms[j]
    for j in range(len(fields)):
        across, down = by_lens(camera, image, fields[j])
        sums[BY_LENS + j] += across * u + down * v

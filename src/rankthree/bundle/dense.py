"""Passes over complete tracks under known cameras. They stay in memory, in their file or on their cluster.

Tracks run along the SIMD lanes as they lie there, and a pass returns sums of the size of the factors.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._kernels.dense.space import inner, plus, times
from .._kernels.dense.vectors import sum_copies
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, inline
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.parallel import count_blocks, share
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, lane_bits, lane_sum, spread, unzip, where
from .._kernels.runtime.span import Span, as_lanes, flattened, load, local_zeros
from .._kernels.runtime.structs import Codes2, Floats2, Floats3, Ints, struct
from ..camera.cameras import Cameras
from ..camera.fields import PLACED, POSE_SIZE, listed
from ..camera.poses import by_pose
from ..camera.projection import Image, by_lens, project
from ..scene import points as rows
from ..scene.points import (
    Chart,
    Points,
    by_point,
    chart_of,
    colored,
    get3,
    get4,
    moved,
    no_information,
    plus_square,
    whitened,
    whitening_of,
)
from ..scene.unknowns import Unknowns
from ..storage.stores import Store, Tile
from .tally import ALL_SQUARES, COUNT, INLIER_SQUARES, SQUARES

GROUPS_PER_BLOCK, MOST_BLOCKS = 48, 16
TWO_VECTORS = 2 * LANES

# What is known of each track, after its point and its chart: its inliers' largest squared residual, and 1 if it counts.
LIMIT, COUNTS = rows.WHITENING, rows.WHITENING + 1
# By track, after the two sums of squares: its observations, its inliers, and its point's gradient and information.
VIEWS, INLIERS, PULL, INFORMATION, BY_TRACK = 2, 3, 4, 7, 13
# By frame, after the count and the squares of the inliers of the tracks that count: the gradient by its own unknowns.
GRADIENT, BY_FRAME = 2, 2 + LANES


class DenseSums(NamedTuple):
    by_track: Array
    by_frame: Array
    rejected: Array  # (N, 2): the frame and the track, if no slopes were asked for


@struct
class _Pass:
    xy: Floats3
    cameras: Floats2
    tracks: Floats2
    fields: Ints  # the lens's unknowns that each frame has to itself
    slopes: bool  # whether gradients and information are wanted
    by_track: Floats2
    rejected: Codes2  # (F, groups): a bit for each lane


def dense_sums(
    xy: Store, cameras: Cameras, unknowns: Unknowns, points: Points, limits: Array, counts: Array, *, slopes: bool
) -> DenseSums:
    """`limits` are the largest squared residuals of each track's inliers, and `counts` tells which tracks count."""
    fields, tracks = listed(unknowns.own_lens_fields), np.vstack([points.table[:LIMIT, : points.count], limits, counts])
    parts, by_track = xy.map(
        _of_tile, lambda tile: (cameras.table[tile.slices[0]], tracks[:, tile.columns], fields, slopes)
    )
    by_frame = np.zeros((len(cameras), BY_FRAME))
    for tile, (own, _) in parts:
        by_frame[tile.slices[0]] += own
    rejected = np.concatenate([pairs + _corner(tile) for tile, (_, pairs) in parts])
    return DenseSums(np.ascontiguousarray(by_track), by_frame, rejected)


def _corner(tile: Tile) -> tuple[int, int]:
    return tile.slices[0].start, tile.columns.start


def _of_tile(xy: Array, cameras: Array, tracks: Array, fields: Array, slopes: bool) -> tuple[Any, Array]:
    count, padded = tracks.shape[1], round_up(tracks.shape[1], LANES)
    tracks, by_track = np.pad(tracks, ((0, 0), (0, padded - count))), np.zeros((BY_TRACK, padded))
    bits = np.zeros((len(xy), padded // LANES), np.int8)
    by_frame = _run(_Pass(np.ascontiguousarray(xy, np.float64), cameras, tracks, fields, slopes, by_track, bits))
    frame, group = np.divmod(np.flatnonzero(bits), bits.shape[1])
    row, lane = np.nonzero(np.unpackbits(bits[frame, group, None].view(np.uint8), axis=1, bitorder="little"))
    return (by_frame, np.column_stack([frame[row], LANES * group[row] + lane])), by_track[:, :count]


@routine
def _run(job: _Pass) -> Floats2:
    blocks = min(count_blocks(job.rejected.shape[1], GROUPS_PER_BLOCK), MOST_BLOCKS)
    by_frame = zeros((blocks, len(job.xy), BY_FRAME))
    _add_groups(blocks, 100 * len(job.xy) * job.xy.shape[1], job, by_frame)
    sum_copies(by_frame)
    return by_frame[0]


@block_routine
def _add_groups(block: int, blocks: int, job: _Pass, by_frame: Floats3) -> None:
    first, last = share(job.rejected.shape[1], block, blocks)
    # Each group's figures lie together here, or their rows would compete for the same sets of the cache.
    known, found = _by_group(as_lanes(job.tracks), first, last), _by_group(as_lanes(job.by_track), first, last)
    tail, sums = local_zeros(TWO_VECTORS), as_lanes(zeros(BY_FRAME * LANES))
    for frame, camera in enumerate(job.cameras):
        if not camera[PLACED]:
            continue
        sums[:] = 0.0
        for group in range(last - first):
            track, by_track = known[group], found[group]
            point, counts = get4(track, rows.POSITION, 0), track[COUNTS, 0]
            image, (x, y) = project(camera, point), _pixels(flattened(job.xy[frame]), first + group, tail)
            u, v = x - image.pixel[0], y - image.pixel[1]
            square = u * u + v * v
            weight, u, v = where(square <= track[LIMIT, 0], (spread(1.0), u, v), (0.0, 0.0, 0.0))
            by_track[VIEWS, 0] += where(abs(x + y) < math.inf, 1.0, 0.0)
            by_track[ALL_SQUARES, 0] += square
            by_track[INLIERS, 0] += weight
            by_track[INLIER_SQUARES, 0] += u * u + v * v
            sums[COUNT] += counts * weight
            sums[SQUARES] += counts * (u * u + v * v)
            if job.slopes:
                _add_to_point(camera, image, chart_of(track, 0), weight, u, v, by_track)
                _add_to_camera(camera, image, point[3], job.fields, counts * u, counts * v, sums[GRADIENT:])
            else:
                job.rejected[frame, first + group] = lane_bits(counts > weight)
        for k, total in enumerate(sums):
            by_frame[block, frame, k] = lane_sum(total)
    for group, by_track in enumerate(found):
        for row in range(BY_TRACK):
            as_lanes(job.by_track)[row, first + group] = by_track[row, 0]


@inline
def _by_group(table: Span, first: int, last: int) -> Span:
    groups = as_lanes(zeros((last - first, len(table), LANES)))
    for group in range(first, last):
        for row in range(len(table)):
            groups[group - first, row, 0] = table[row, group]
    return groups


@inline
def _pixels(row: Span, group: int, tail: Span) -> tuple[Vector, Vector]:
    start, like = TWO_VECTORS * group, spread(0.0)
    if start + TWO_VECTORS > len(row):
        tail[:] = math.nan
        tail[: len(row) - start] = row[start:]
        return unzip(load(tail, 0, like), load(tail, LANES, like))
    return unzip(load(row, start, like), load(row, start + LANES, like))


@inline
def _add_to_point(camera: Span, image: Image, chart: Chart, weight: Vector, u: Vector, v: Vector, sums: Span) -> None:
    across, down = by_point(camera, image, chart)
    terms = plus(times(u, across), v, down) + plus_square(plus_square(no_information(), weight, across), weight, down)
    for k in range(len(terms)):
        sums[PULL + k, 0] += terms[k]


@inline
def _add_to_camera(camera: Span, image: Image, w: Vector, fields: Span, u: Vector, v: Vector, sums: Span) -> None:
    terms = by_pose(image.seen, w, plus(times(u, image.by_seen[0]), v, image.by_seen[1]))
    for k in range(POSE_SIZE):
        sums[k] += terms[k]
    for k, field in enumerate(fields):
        across, down = by_lens(camera, image, field)
        sums[POSE_SIZE + k] += across * u + down * v


@routine
def step_points(points: Points, by_track: Floats2, ridge: float) -> None:
    """One Gauss–Newton step for each point, whose gain comes off its squares."""
    table = points.table
    for p in range(points.count):
        information = get3(by_track, INFORMATION, p) + get3(by_track, INFORMATION + 3, p)
        whitening = whitening_of(information, ridge / points.inliers[p])
        pull = whitened(whitening, get3(by_track, PULL, p))
        for k, item in enumerate(moved(get4(table, rows.POSITION, p), chart_of(table, p), colored(whitening, pull))):
            table[rows.POSITION + k, p] = item
        for k, item in enumerate(whitening):
            table[rows.WHITENING + k, p] = item
        points.squares[p] = max(points.squares[p] - inner(pull, pull), 0.0)

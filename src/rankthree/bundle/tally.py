"""Sums over an estimate's observations, by frame and by track."""

import numpy as np

from .._kernels.dense.skyline import LANE_SQUARE
from .._kernels.dense.vectors import sum_copies
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import Array, inline
from .._kernels.runtime.routines import block_routine, routine
from .._kernels.runtime.simd import LANES, Vector, any_lane, spread, where, with_lane
from .._kernels.runtime.span import Span, as_lanes, load, local_zeros
from .._kernels.runtime.structs import Floats, Floats2, Floats3, Ints2, Mask, struct
from .._kernels.runtime.transpose import scatter_add
from ..camera.fields import CENTER_X, CENTER_Y, PERSPECTIVE, PLACED
from ..camera.projection import project
from ..scene.estimate import Estimate, load_cameras, start_cameras
from ..scene.points import POSITION, get4, lanes_of
from ..scene.tiles import is_seen, residual, rows_of, share_by_rows
from .triangulate import CAMERA_ITEMS

# By frame: the inliers of some tracks, the views of others, and of a third set the inliers that the last frame shares.
INLIER_COUNT, VIEW_COUNT, LINK_COUNT = range(3)
# By frame, of a residual (u, v) at (x, y): their count, u² + v², x, y, x² + y², and the moments of stretch and shear.
COUNT, SQUARES, SUM_X, SUM_Y, RADII, STRETCH, SHEAR = range(7)
# By track: the squares of its inliers and of all its views, the products of its inliers' residuals in neighbouring
# frames, what those would be if the residuals did not change, the sum and the largest of their squared changes, and
# its inliers that lie behind their cameras.
INLIER_SQUARES, ALL_SQUARES, PRODUCTS, PAIRS, CHANGES, JUMP, BEHIND, TRACK_SUMS = range(8)


@struct
class Residuals:
    by_frame: Floats2  # over the inliers of the chosen tracks
    by_track: Floats2

    @property
    def frame_squares(self) -> Array:
        return self.by_frame[:, SQUARES]


@routine
def count_by_frame(estimate: Estimate, inlying: Mask, viewed: Mask, linking: Mask) -> Floats2:
    """For three masks of tracks, any of which may be empty."""
    tiles = estimate.tiles
    sums = zeros((min(tiles.blocks, 4), len(estimate.frames), LANES))
    _count_tiles(len(sums), tiles.work // 4, estimate, inlying, viewed, linking, sums)
    sum_copies(sums)
    return sums[0]


@block_routine
def _count_tiles(
    block: int, blocks: int, estimate: Estimate, inlying: Mask, viewed: Mask, linking: Mask, out: Floats3
) -> None:
    tiles, terms, zero = estimate.tiles, as_lanes(local_zeros(LANE_SQUARE)), spread(0.0)
    for tile in share_by_rows(tiles.starts, block, blocks):
        counted, tested, joining = _lanes(inlying, tile), _lanes(viewed, tile), _lanes(linking, tile)
        if any_lane(counted + tested + joining > 0.0):
            before = spread(-2.0)  # the frame of the last inlier
            for row in rows_of(tiles, tile):
                frame, is_inlier = load(tiles.frame[row], 0, zero), as_lanes(estimate.inliers)[row, 0] > 0.0
                terms[INLIER_COUNT] = where(is_inlier, counted, 0.0)
                terms[VIEW_COUNT] = where(is_seen(as_lanes(tiles.xy)[row]), tested, 0.0)
                terms[LINK_COUNT] = where(is_inlier & (frame == before + 1.0), joining, 0.0)
                before = where(is_inlier, frame, before)
                scatter_add(as_lanes(out[block]), tiles.frame[row], 0, terms)


@inline
def _lanes(mask: Span, tile: int) -> Vector:
    return lanes_of(mask, tile) if len(mask) else spread(0.0)


def inliers_by_frame(estimate: Estimate, tracks: Array) -> Array:
    """How many inliers each frame has among the `tracks` of a mask."""
    return count_by_frame(estimate, tracks, tracks[:0], tracks[:0])[:, INLIER_COUNT]


@routine
def sum_over_inliers(estimate: Estimate, by_frame: Floats) -> Floats:
    """For each track, the sum of the values of the frames in which it is an inlier."""
    out = zeros(estimate.points.table.shape[1])
    _sum_tiles(estimate.tiles.blocks, estimate.tiles.work // 8, estimate, by_frame, out)
    return out[: len(estimate.tracks)]


@block_routine
def _sum_tiles(block: int, blocks: int, estimate: Estimate, by_frame: Floats, out: Floats) -> None:
    tiles, weights = estimate.tiles, as_lanes(estimate.inliers)
    for tile in share_by_rows(tiles.starts, block, blocks):
        total = values = spread(0.0)
        for row in rows_of(tiles, tile):
            for lane in range(LANES):
                values = with_lane(values, lane, by_frame[tiles.frame[row, lane]])
            total += weights[row, 0] * values
        as_lanes(out)[tile] = total


@routine
def ends_of_tracks(estimate: Estimate) -> Ints2:
    """(2, P): the frames of each track's first and last inlier."""
    tiles, ends = estimate.tiles, zeros((2, len(estimate.tracks)), np.int64)
    for p in range(len(estimate.tracks)):
        first, last = tiles.starts[p // LANES], tiles.starts[p // LANES + 1] - 1
        while first < last and not estimate.inliers[first, p % LANES]:
            first += 1
        while first < last and not estimate.inliers[last, p % LANES]:
            last -= 1
        ends[0, p], ends[1, p] = tiles.frame[first, p % LANES], tiles.frame[last, p % LANES]
    return ends


@routine
def residual_sums(estimate: Estimate, chosen: Mask) -> Residuals:
    tiles = estimate.tiles
    by_frame = zeros((min(tiles.blocks, 4), len(estimate.frames), LANES))
    by_track = zeros((TRACK_SUMS, estimate.points.table.shape[1]))
    _add_residuals(len(by_frame), tiles.work // 2, estimate, chosen, by_frame, by_track)
    sum_copies(by_frame)
    return Residuals(by_frame[0], by_track)


def count_behind(estimate: Estimate) -> Array:
    """For each track, its inliers whose cameras have its point behind them."""
    return residual_sums(estimate, estimate.kept).by_track[BEHIND, : len(estimate.tracks)]


@block_routine
def _add_residuals(
    block: int, blocks: int, estimate: Estimate, chosen: Mask, by_frame: Floats3, by_track: Floats2
) -> None:
    tiles, cameras, zero = estimate.tiles, estimate.cameras.table, spread(0.0)
    camera, terms = as_lanes(local_zeros(CAMERA_ITEMS)), as_lanes(local_zeros(LANE_SQUARE))
    start_cameras(cameras, camera)
    for tile in share_by_rows(tiles.starts, block, blocks):
        point, is_chosen = get4(as_lanes(estimate.points.table), POSITION, tile), lanes_of(chosen, tile) > 0.0
        inlying = everything = products = pairs = changes = jump = behind = last_u = last_v = zero
        last_frame = spread(-2.0)
        for row in rows_of(tiles, tile):
            load_cameras(cameras, tiles.frame[row], estimate.has_one_lens, camera)
            image, is_inlier = project(camera, point), as_lanes(estimate.inliers)[row, 0] > 0.0
            u, v = residual(as_lanes(tiles.xy)[row], image.pixel)
            square, frame = _square(u, v), load(tiles.frame[row], 0, zero)
            everything += where(camera[PLACED] > 0.0, square, 0.0)
            inlying += where(is_inlier, square, 0.0)
            behind += where(is_inlier & ((point[3] + camera[PERSPECTIVE] * image.seen[2]) * point[3] < 0.0), 1.0, 0.0)
            follows = is_inlier & (frame == last_frame + 1.0)
            products += where(follows, u * last_u + v * last_v, 0.0)
            pairs += where(follows, 0.5 * (square + _square(last_u, last_v)), 0.0)
            change = where(is_inlier & (last_frame >= 0.0), _square(u - last_u, v - last_v), 0.0)
            changes, jump = changes + change, max(jump, change)
            last_u, last_v, last_frame = where(is_inlier, (u, v, frame), (last_u, last_v, last_frame))
            x, y = image.pixel[0] - camera[CENTER_X], image.pixel[1] - camera[CENTER_Y]
            sums = spread(1.0), square, x, y, x * x + y * y, u * x - v * y, u * y + v * x
            for k in range(SHEAR + 1):
                terms[k] = where(is_inlier & is_chosen, sums[k], 0.0)
            scatter_add(as_lanes(by_frame[block]), tiles.frame[row], 0, terms)
        for k, total in enumerate((inlying, everything, products, pairs, changes, jump, behind)):
            as_lanes(by_track)[k, tile] = total


@inline
def _square(u: Vector, v: Vector) -> Vector:
    return u * u + v * v


@routine
def rejected_observations(estimate: Estimate, tracks: Mask) -> Ints2:
    """The frame and the track, (N, 2) in no order, of what the `tracks` of a mask have lost in placed frames."""
    tiles, points, most = estimate.tiles, estimate.points, 0
    for p, is_chosen in enumerate(tracks):
        most += is_chosen * int(max(points.views[p] - points.inliers[p], 0.0))
    pairs, count = zeros((most, 2), np.int64), 0
    for p, is_chosen in enumerate(tracks):
        if is_chosen and points.inliers[p] < points.views[p]:
            for row in rows_of(tiles, p // LANES):
                frame, x = tiles.frame[row, p % LANES], tiles.xy[row, 0, p % LANES]
                if (
                    x == x
                    and not estimate.inliers[row, p % LANES]
                    and estimate.cameras.table[frame, PLACED]
                    and count < most
                ):
                    pairs[count, 0], pairs[count, 1] = estimate.frames[frame], estimate.tracks[p]
                    count += 1
    return pairs[:count]

"""Passes over complete tracks under known cameras. They stay in memory, in their file or on their cluster."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.bundle import dense as kernels
from .._kernels.projection.camera import TURN, UNKNOWNS
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros, frozen
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.simd import LANES
from ..scene.cameras import Cameras, by_frame, in_lanes
from ..scene.unknowns import Unknowns
from ..storage.stores import Store, Tile

GROUPS_PER_BLOCK, MOST_BLOCKS = 48, 16
UPPER = np.array([[0, 1, 2], [1, 3, 4], [2, 4, 5]])


class DenseSums(NamedTuple):
    views: Array  # by track
    all_squares: Array
    inliers: Array
    squares: Array
    gradient: Array  # (P, 3), in the chart
    information: Array  # (P, 3, 3)
    frame_counts: Array  # over the inliers of the tracks that count
    frame_squares: Array
    frame_gradient: Array  # (F, own)
    rejected: Array  # (N, 2): the frame and the track, if no slopes were asked for


def dense_sums(xy: Store, cameras: Cameras, unknowns: Unknowns, tracks: Array, chart: Array, slopes: bool) -> DenseSums:
    """A row of `tracks` is a homogeneous point, its inliers' largest squared residual, and 1 if it counts."""
    fields = np.array([field for field in unknowns.own if field < TURN], np.int64)
    parts, sums = xy.map(
        _of_tile, lambda tile: (cameras.table[tile.slices[0]], tracks[tile.columns], chart, fields, slopes)
    )
    by_frames = np.zeros((len(cameras), kernels.BY_LENS + len(fields)))
    for tile, (own, _) in parts:
        by_frames[tile.slices[0]] += own
    rejected = np.concatenate([pairs + _corner(tile) for tile, (_, pairs) in parts])
    own = [kernels.BY_POSE + [*range(TURN, UNKNOWNS), *fields].index(unknown) for unknown in unknowns.own]
    gradient, information = sums[kernels.GRADIENT : kernels.INFORMATION].T, sums[kernels.INFORMATION + UPPER].T
    (views, all_squares, inliers, squares), (counts, frame_squares) = sums[:4], by_frames.T[:2]
    rejected = rejected[np.lexsort(rejected.T[::-1])]
    return DenseSums(
        views, all_squares, inliers, squares, gradient, information, counts, frame_squares, by_frames[:, own], rejected
    )


def _corner(tile: Tile) -> tuple[int, int]:
    return tile.slices[0].start, tile.columns.start


def _of_tile(xy: Array, cameras: Array, tracks: Array, chart: Array, fields: Array, slopes: bool) -> tuple[Any, Array]:
    known = kernels.Known(frozen(cameras), in_lanes(tracks), frozen(chart), frozen(fields, np.int64), slopes)
    groups = len(known.tracks)
    blocks = min(count_blocks(groups, GROUPS_PER_BLOCK), MOST_BLOCKS)
    shapes = (groups, kernels.BY_TRACK * LANES), (blocks, len(xy), (kernels.BY_LENS + len(fields)) * LANES)
    by_track, by_frames = (aligned_zeros(shape, np.float64) for shape in shapes)
    out = kernels.Sums(by_track, by_frames, np.zeros((len(xy), groups), np.uint8))
    kernels.dense_pass(blocks, frozen(xy), known, out, work=50 * xy.size, types_key=0)
    frame, group = np.divmod(np.flatnonzero(out.rejected != 0), groups)
    row, lane = np.nonzero(np.unpackbits(out.rejected[frame, group, None], axis=1, bitorder="little"))
    pairs = np.column_stack([frame[row], LANES * group[row] + lane])
    own = np.einsum("bfkl->fk", by_frames.reshape(blocks, len(xy), -1, LANES))
    return (own, pairs), by_frame(by_track)[: len(tracks)].T

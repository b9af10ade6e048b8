"""Sums over an estimate's observations."""

from typing import NamedTuple

import numpy as np

from .._kernels.bundle import tally as kernels
from .._kernels.bundle.noise import distorted_squares
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.simd import LANES
from ..scene.cameras import by_frame
from ..scene.estimate import Estimate
from .triangulate import WORK_PER_PACKET, blocks_for

_EVERY_OBSERVATION = np.zeros(0)


class Residuals(NamedTuple):
    frame_counts: Array  # of the inliers of the chosen tracks
    frame_squares: Array  # of the same
    distorted: float  # the part of all those that a stretch and a shear of each picture would remove
    inlier_squares: Array  # by track
    track_squares: Array  # of all of each track's observations in placed frames
    products: Array  # by track: of its inliers' residuals in neighbouring frames
    pairs: Array  # by track: what `products` would be if the residuals did not change


def inliers_by_frame(estimate: Estimate, tracks: Array) -> Array:
    """How many inliers each frame has among the `tracks` of a mask."""
    return _add_by_frame(estimate, estimate.inliers, tracks)


def views_by_frame(estimate: Estimate, tracks: Array) -> Array:
    """How many of the `tracks`, a mask or rows, each frame sees, be it placed or not."""
    return _add_by_frame(estimate, _EVERY_OBSERVATION, tracks)


def _add_by_frame(estimate: Estimate, lanes: Array, tracks: Array) -> Array:
    out = np.zeros(round_up(len(estimate.frames), LANES))
    kernels.add_by_frame(estimate.packets, lanes, np.flatnonzero(tracks) if tracks.dtype == bool else tracks, out)
    return out[: len(estimate.frames)]


def sum_over_inliers(estimate: Estimate, by_frame: Array) -> Array:
    """For each track, the sum of the values of the frames in which it is an inlier."""
    values, out = np.zeros(round_up(len(by_frame), LANES)), np.empty(len(estimate.tracks))
    values[: len(by_frame)] = by_frame
    kernels.add_by_track(estimate.packets, estimate.inliers, values, out)
    return out


def ends_of_tracks(estimate: Estimate, tracks: Array) -> Array:
    """(2, N): the frames of the first and the last inlier of each of the `tracks` of a mask."""
    rows = np.flatnonzero(tracks)
    kernels.find_ends(estimate.packets, estimate.inliers, rows, ends := np.empty((2, len(rows)), np.int64))
    return ends


def tracks_across(estimate: Estimate, tracks: Array) -> Array:
    """For each frame but the last, how many of the `tracks` of a mask are inliers both up to it and after it."""
    first, last = ends_of_tracks(estimate, tracks)
    return count_across(first, last, len(estimate.frames))


def count_across(first: Array, last: Array, frames: int) -> Array:
    """For each frame but the last, how many of the spans from `first` to `last` go on past it."""
    return (np.bincount(first, minlength=frames) - np.bincount(last, minlength=frames)).cumsum()[:-1]


def residual_sums(estimate: Estimate, tracks: Array) -> Residuals:
    packets, cameras = estimate.packets, estimate.cameras.in_lanes()
    blocks = blocks_for(len(packets.group))
    out = kernels.Residuals(
        np.zeros((blocks, len(cameras), kernels.FRAME_SUMS * LANES)), *np.zeros((4, len(estimate.tracks)))
    )
    arguments = packets, cameras, estimate.points.position, estimate.inliers, tracks, out
    kernels.add_residuals(blocks, *arguments, work=WORK_PER_PACKET * len(packets.group) // 2, types_key=0)
    counts, squares, x, y, radii, stretch, shear = by_frame(out.by_frame.sum(axis=0))[: len(estimate.frames)].T
    distorted = distorted_squares(counts, x, y, radii, stretch, shear)
    return Residuals(counts, squares, distorted[counts > 1].sum(), *out[1:])


def rejected_observations(estimate: Estimate, tracks: Array) -> Array:
    """The frame and the track, (N, 2), of what the `tracks` of a mask have lost in placed frames."""
    (starts, group, xy), rows = (
        estimate.packets,
        np.flatnonzero(tracks & (estimate.points.inliers < estimate.points.views)),
    )
    lengths = starts[rows + 1] - starts[rows]
    packets = np.arange(lengths.sum()) + np.repeat(starts[rows] - (lengths.cumsum() - lengths), lengths)
    chosen, lane = np.nonzero(np.isfinite(xy[packets, :LANES]) & (estimate.inliers.reshape(-1, LANES)[packets] == 0))
    places = LANES * group[packets[chosen]] + lane
    pairs = np.column_stack([estimate.frames[places], estimate.tracks[rows].repeat(lengths)[chosen]])[
        estimate.cameras.placed[places]
    ]
    return pairs[np.lexsort(pairs.T[::-1])]

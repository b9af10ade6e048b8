"""Small groups of tracks that move alike. Each is likely to lie on one rigid body, however small its share.

Over a few frames, neighbouring tracks of one body lie near a 3-D affine subspace, whatever the lens.
"""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from ..judge.outliers import median
from ..linalg.svd import truncated_svd
from ..scene.observations import ByFrame
from ..scene.thresholds import THRESHOLDS

MEMBERS = 12
NEIGHBOURHOOD = 3  # times the members: the tracks from which those are chosen
MOST_GROUPS, ROUNDS, WIDENINGS = 24, 2, 3
MOTION_WEIGHT = 4.0  # how much more a difference of motion counts than one of place, each against its own spread


class Group(NamedTuple):
    frames: Array
    tracks: Array
    variance: float  # about their subspace


def compact_groups(seen: ByFrame, frames: Array) -> list[Group]:
    """Among the tracks that all the `frames` see, of which there must be three or more."""
    tracks, xy = _lasting(seen, frames)
    if len(tracks) < THRESHOLDS.body_tracks:
        return []
    size, paths = max(min(MEMBERS, len(tracks) // 3), THRESHOLDS.body_tracks), xy.reshape(len(tracks), -1)
    near = _neighbours(xy, np.arange(0, len(tracks), len(tracks) // MOST_GROUPS + 1), NEIGHBOURHOOD * size)
    members = near[:, : THRESHOLDS.body_tracks - 2]
    for _ in range(ROUNDS):
        distances = _off_subspace(paths[members], paths[near])
        members = np.take_along_axis(near, distances.argsort(axis=1)[:, :size], axis=1)
    variances = _off_subspace(paths[members], paths[members]).sum(axis=1) / ((size - 4) * (paths.shape[1] - 3))
    return [Group(frames, tracks[rows], variance) for rows, variance in zip(members, variances, strict=True)]


def widened(group: Group, seen: ByFrame, limit: float) -> Array:
    """All the tracks whose variance about the group's subspace is under `limit`, as that follows them."""
    tracks, xy = _lasting(seen, group.frames)
    paths, is_member = xy.reshape(1, len(tracks), -1), np.isin(tracks, group.tracks)
    for _ in range(WIDENINGS):
        is_member |= _off_subspace(paths[:, is_member], paths)[0] < limit * (paths.shape[2] - 3)
    return tracks[is_member]


def _lasting(seen: ByFrame, frames: Array) -> tuple[Array, Array]:
    """The tracks, and their pixels, (P, F, 2)."""
    rows = [slice(seen.starts[frame], seen.starts[frame + 1]) for frame in frames]
    tracks, counts = np.unique(np.concatenate([seen.track[row] for row in rows]), return_counts=True)
    tracks = tracks[counts == len(frames)]
    return tracks, np.stack([seen.xy[row][seen.track[row].searchsorted(tracks)] for row in rows], axis=1)


def _neighbours(xy: Array, centers: Array, count: int) -> Array:
    """(centers, count), the nearest first."""
    places = xy.mean(axis=1, keepdims=True)
    distances = np.zeros((len(centers), len(xy)))
    for weight, part in ((1.0, places), (MOTION_WEIGHT, xy - places)):
        part = part.reshape(len(xy), -1) - part.mean(axis=0).ravel()
        norms = np.einsum("pi,pi->p", part, part)
        squares = norms[centers, None] + norms - 2 * np.einsum("ci,pi->cp", part[centers], part)
        distances += weight * squares / max(median(squares.ravel()), math.ulp(1.0))
    return distances.argsort(axis=1)[:, :count]


def _off_subspace(members: Array, paths: Array) -> Array:
    """For each group, the squared distances of `paths` from the subspace that is nearest its `members`."""
    middle = members.mean(axis=1, keepdims=True)
    basis, offsets = truncated_svd(members - middle, 3, center=False).vt, paths - middle
    left = offsets - offsets @ basis.mT @ basis
    return np.einsum("gpi,gpi->gp", left, left)

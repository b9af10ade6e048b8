"""Without perspective, a plane looks the same from its mirror image. A *hinge* is a pair of neighbouring frames across
which only coplanar points carry over, as when a box shows one face: what follows may have been mirrored in that plane.
"""

import contextlib
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.routines import NothingFitsError
from ..bundle.resect import MOST_POINTS, resect_in_turn, scene_of
from ..bundle.tally import ends_of_tracks
from ..judge.points import point_errors
from ..judge.selection import refine_roughly
from ..scene.estimate import Estimate, rows_of_kept
from ..scene.labels import runs_of
from ..scene.thresholds import THRESHOLDS

SUSPECT, CLEARLY = 4.0, 1.3  # the thickness under which a mirror image is tried, and the factor by which it must add
NEARBY = 12  # frames


class Hinges(NamedTuple):
    """For each frame but the last, of the points that carry over to the next."""

    thickness: Array  # over that of a plane
    centroids: Array
    normals: Array


def without_hinges(estimate: Estimate) -> Estimate | None:
    """One side of each is mirrored if tracks off the plane then fit, and else the largest piece is left.

    None if nothing changes.
    """
    given, hinges = estimate, _hinges(estimate)
    for start, stop in runs_of(hinges.thickness < SUSPECT):
        with contextlib.suppress(NothingFitsError):
            at = start + hinges.thickness[start:stop].argmin()
            twin = _mirrored_after(estimate, at, hinges.centroids[at], hinges.normals[at])
            if (found := _hinges(twin)).thickness[at] > max(CLEARLY * hinges.thickness[at], 1):
                estimate, hinges = twin, found
    if (is_hinge := hinges.thickness < 1).any():
        estimate, pieces = estimate.copy(), np.append(0, is_hinge.cumsum())
        estimate.cameras.mark(pieces != np.bincount(pieces, estimate.cameras.placed).argmax(), False)
    return None if estimate is given else estimate


def _hinges(estimate: Estimate) -> Hinges:
    errors, frames = point_errors(estimate), len(estimate.frames)
    worst = errors.worst[estimate.firm]
    points = np.column_stack([errors.position[estimate.firm], np.ones(len(worst))])
    weights = 1 / np.maximum(worst, np.median(worst)) ** 2
    terms, changes = weights[:, None, None] * points[:, :, None] * points[:, None], np.zeros((frames + 1, 4, 4))
    first, last = ends_of_tracks(estimate)[:, estimate.firm]
    for i, j in np.ndindex(4, 4):
        changes[:-1, i, j] = np.bincount(first, terms[:, i, j], frames) - np.bincount(last, terms[:, i, j], frames)
    moments = changes.cumsum(axis=0)
    moments[-1] = terms.sum(axis=0)  # the whole scene, to compare with
    is_spanned = moments[:, 3, 3] > weights.min() / 2
    moments = np.where(is_spanned[:, None, None], moments / moments[:, 3:, 3:], 0.0)
    centroids = moments[:, 3, :3]
    extents, axes = np.linalg.eigh(moments[:, :3, :3] - centroids[:, :, None] * centroids[:, None])
    least = THRESHOLDS.hinge_thickness**2 * extents[-1, 0] + estimate.variance / weights.max()
    thickness = np.sqrt(np.abs(extents[:, 0]) / min(least, extents[-1, 0] / (2 * SUSPECT) ** 2))
    return Hinges(np.where(is_spanned, thickness, np.inf)[: frames - 1], centroids, axes[..., 0])


def _mirrored_after(estimate: Estimate, frame: int, centroid: Array, normal: Array) -> Estimate:
    twin, reflection = estimate.copy(), np.eye(4)
    reflection[:3] -= 2 * np.outer(normal, [*normal, -normal @ centroid])
    twin.cameras.poses[frame + 1 :] = twin.cameras.poses[frame + 1 :] @ reflection * [[1], [1], [-1]]
    twin.points.position[:] = np.nan
    refine_roughly(twin)
    # The frames nearby may each have taken either side.
    near = np.flatnonzero(twin.cameras.placed & (np.abs(np.arange(len(twin.frames)) - frame) <= NEARBY))
    jobs = np.column_stack([twin.frames[near[1:]], near[1:], near[:-1]])
    resect_in_turn(scene_of(twin, twin.seen, rows_of_kept(twin), MOST_POINTS), jobs, twin.cameras.table)
    refine_roughly(twin)
    return twin

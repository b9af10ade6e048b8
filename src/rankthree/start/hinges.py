"""Without perspective, a plane looks the same from its mirror image. A *hinge* is a pair of neighbouring frames across
which only coplanar points carry over, as when a box shows one face: what follows may have been mirrored in that plane.
"""

import contextlib

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.routines import NothingFitsError
from ..bundle.resect import MOST_POINTS, resect_in_turn, scene_of
from ..judge.flatness import SUSPECT, joints_of
from ..judge.selection import refine_roughly
from ..scene.estimate import Estimate, rows_of_kept
from ..scene.labels import runs_of

CLEARLY = 1.3  # the factor by which a mirror image must add to the thickness
NEARBY = 12  # frames


def without_hinges(estimate: Estimate) -> Estimate | None:
    """One side of each is mirrored if tracks off the plane then fit, and else the largest piece is left.

    None if nothing changes.
    """
    given, hinges = estimate, joints_of(estimate)
    for start, stop in runs_of(hinges.thickness < SUSPECT):
        with contextlib.suppress(NothingFitsError):
            at = start + hinges.thickness[start:stop].argmin()
            twin = _mirrored_after(estimate, at, hinges.centroids[at], hinges.normals[at])
            if (found := joints_of(twin)).thickness[at] > max(CLEARLY * hinges.thickness[at], 1):
                estimate, hinges = twin, found
    if (is_hinge := hinges.thickness < 1).any():
        estimate, pieces = estimate.copy(), np.append(0, is_hinge.cumsum())
        estimate.cameras.mark(pieces != np.bincount(pieces, estimate.cameras.placed).argmax(), False)
    return None if estimate is given else estimate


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

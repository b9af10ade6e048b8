"""From the solver's cameras to a `Solution`: in pixels, and in the package's axes, unit and mirror."""

import math

import numpy as np

from .._kernels.affine.cameras import settle_mirror
from .._kernels.bundle.views import ByTrack
from .._kernels.runtime.jit import Array
from .._kernels.status import TrackStatus
from ..linalg.records import DegenerateSceneError
from ..linalg.transform import transform
from .rigs import Rig, RigidRig
from .sightings import Sightings
from .solution import Solution
from .varpro import Fit, evaluate


def package(
    sightings: Sightings, kept: Array, tracks: ByTrack, rig: Rig, status: Array, uncertainty: float | None
) -> Solution:
    """`tracks` and `status` are those of the `kept` tracks, which have two views or more."""
    fit, used, lengths = evaluate(tracks, rig), status == TrackStatus.USED, np.diff(tracks.starts)
    center, rotations, scales = fit.points[used].mean(axis=0), None, None
    to_world = np.eye(3) / sightings.unit
    if isinstance(rig, RigidRig):
        rig = rig.about(center)
        if not (rig.scales > 0).all():
            raise DegenerateSceneError("the scene's centroid lies behind a camera; solve shorter stretches apart")
        rotations, scales = rig.rotations @ rig.rotations[0].T, rig.scales / rig.scales[0]
        flip = -1 if not rig.perspective and settle_mirror(rotations) else 1
        to_world = rig.rotations[0].T * [1, 1, flip] / (rig.scales[0] * sightings.unit)
    change = np.block([[to_world, center[:, None]], [np.zeros(3), 1]])
    cameras = sightings.to_pixels @ fit.cameras @ change
    cameras /= cameras[:, 2:, 3:]

    points, track_rms = np.full((sightings.tracks, 3), np.nan), np.full(sightings.tracks, np.nan)
    points[kept[used]] = np.einsum("ij,pj->pi", np.linalg.inv(to_world), fit.points[used] - center)
    track_status = np.full(sightings.tracks, TrackStatus.TOO_FEW_VIEWS, np.int8)
    track_status[kept] = status
    squares, rows = _pixel_squares(tracks, fit, sightings.to_pixels[:2, :2]), np.repeat(used, lengths)
    track_rms[kept] = np.sqrt(np.add.reduceat(squares, tracks.starts[:-1]) / (2 * lengths))
    by_frame, counts = (np.bincount(tracks.frame, weights, sightings.frames) for weights in (squares * rows, rows))
    rms = math.sqrt(by_frame.sum() / (2 * counts.sum()))
    return Solution(
        points, cameras, rotations, scales, track_status, rms, np.sqrt(by_frame / (2 * counts)), track_rms, uncertainty
    )


def _pixel_squares(tracks: ByTrack, fit: Fit, stretch: Array) -> Array:
    if stretch[0, 0] == stretch[1, 1] and stretch[0, 1] == 0:
        return fit.squares * stretch[0, 0] ** 2
    points = np.repeat(fit.points, np.diff(tracks.starts), axis=0)[:, None]
    misses = tracks.xy - transform(fit.cameras[tracks.frame], points)[:, 0]
    return np.square(misses @ stretch.T).sum(axis=1)

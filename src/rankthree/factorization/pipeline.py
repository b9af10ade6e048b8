"""`factorize`, and its stages for complete tracks."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.cameras import fit_cameras, triangulation_weights
from .._kernels.jit import Array
from .._kernels.status import Status
from .._kernels.uncertainty import depth_uncertainty
from ..linalg.inputs import check_choice
from ..linalg.metric import METRIC_CAMERAS, solve_metric
from ..linalg.passes import ArraySource, Residuals
from ..linalg.subspace import OutOfRangeError, estimates
from ..linalg.svd import default_tolerance
from . import verdict
from .reconstruction import Reconstruction
from .tracks import Tracks, as_tracks
from .verdict import AffineFactors

CAMERAS = (*METRIC_CAMERAS, "affine")

# The pass that triangulates is skipped on input of more items than this, when it provably cannot lower
# the squared residuals by this share.
CHEAP_PASS, NEGLIGIBLE_EXCESS = 2**21, 1e-5

Progress = Callable[[str, float], object]


class _Model(NamedTuple):
    motion: Array  # (F, 2, 3)
    points: Array  # (P, 3)
    rotations: Array | None = None
    scales: Array | None = None


def factorize(
    tracks: Tracks | ArrayLike, *, camera: str = "scaled", seed: int | None = 0, progress: Progress | None = None
) -> Reconstruction:
    """Recover 3-D points and cameras from `tracks`: a `Tracks`, or an `(F, P, 2)` array of pixels.

    `camera` is `"scaled"` (orthographic, with a scale per frame), `"orthographic"`, or `"affine"`, which
    skips the metric step. `progress(stage, fraction)` is called as the work goes on.

    Every track must be seen in every frame. Raises `DegenerateSceneError` if the tracks do not fix the
    scene's depth to 10%. The depth-reversed twin, `mirrored()`, always fits equally well.
    """
    check_choice(camera, "camera", CAMERAS)
    tracks, report = as_tracks(tracks), progress or (lambda *_: None)
    if tracks.dense is None:
        raise _incomplete(tracks)
    frames, points = tracks.dense.shape[:2]
    verdict.check_size(frames, points, camera)

    with np.errstate(all="ignore"):
        source, factors = _affine_factors(tracks, tracks.dense, camera, seed, report)
        report("cameras and points", 0.6)
        model = _affine_model(factors) if camera == "affine" else _metric_model(source, factors, camera)
        report("residuals", 0.8)
        residuals = source.residuals(model.motion, model.points.T)
        uncertainty = None if camera == "affine" else _judge_depth(factors, model, residuals, camera)
    report("done", 1.0)

    cameras = np.zeros((frames, 3, 4))
    cameras[:, :2, :3], cameras[:, :2, 3], cameras[:, 2, 3] = (model.motion, source.mean.reshape(-1, 2), 1.0)
    return Reconstruction(
        frame_ids=tracks.frame_ids,
        track_ids=tracks.track_ids,
        model=camera,
        points=model.points,
        cameras=cameras,
        rotations=model.rotations,
        scales=model.scales,
        track_status=np.zeros(points, np.int8),
        rms=math.sqrt(residuals.by_frame.sum() / (2 * frames * points)),
        frame_rms=np.sqrt(residuals.by_frame / (2 * points)),
        track_rms=np.sqrt(residuals.by_track / (2 * frames)),
        depth_uncertainty=uncertainty,
    )


def _affine_factors(
    tracks: Tracks, xy: Array, camera: str, seed: int | None, report: Progress, checked: bool = False
) -> tuple[ArraySource, AffineFactors]:
    source, size, tol = ArraySource(xy, "rows"), xy.shape[:2], default_tolerance(xy.dtype)
    report("affine factors", 0.0)
    try:
        for estimate in estimates(source, 3, tol, np.random.default_rng(seed), checked):
            report("affine factors", 0.6 * estimate.passes / (estimate.passes + 1))
            noise = verdict.noise_level(estimate.tail, *size)
            # A third direction lost in the noise would take hundreds of passes, only to be refused.
            if estimate.settled and camera != "affine" and verdict.dimensions(estimate.values, noise, *size) < 3:
                break
        else:
            if not estimate.error <= tol:
                raise np.linalg.LinAlgError("the tracks' third singular value cannot be told from the fourth")
    except OutOfRangeError:
        _check_values(tracks, xy)
        return _affine_factors(tracks, xy, camera, seed, report, checked=True)
    left, right = estimate.factors()
    motion = np.ascontiguousarray(left.T * estimate.values).reshape(-1, 2, 3)
    return source, AffineFactors(motion, right, estimate.values, noise)


def _affine_model(factors: AffineFactors) -> _Model:
    unit = math.sqrt(factors.shape.shape[1])  # gives the points a spread of 1 along each axis
    return _Model(factors.motion / unit, np.ascontiguousarray(factors.shape.T * unit))


def _metric_model(source: ArraySource, factors: AffineFactors, camera: str) -> _Model:
    (q,), _, _, (status,) = solve_metric(factors.motion[None], camera)
    if factors.dimensions() < 3 or status != Status.OK:
        raise verdict.explain(factors, camera)
    rotations, scales = np.empty((len(factors.motion), 3, 3)), np.empty(len(factors.motion))
    fit_cameras(factors.motion, q, camera == "scaled", rotations, scales)
    motion = rotations[:, :2] * scales[:, None, None]
    return _Model(motion, _triangulate(source, factors, motion.reshape(-1, 3)), rotations, scales)


def _triangulate(source: ArraySource, factors: AffineFactors, motion: Array) -> Array:
    """The least-squares points under the final cameras, (P, 3)."""
    weights = np.empty_like(motion)
    triangulation_weights(motion, weights)
    if math.prod(source.shape) > CHEAP_PASS:
        # Points fitted to the affine factors miss only the part of the cameras that lies outside those.
        left = factors.motion.reshape(-1, 3) / factors.values
        mixing, overlap = np.einsum("ri,rj->ij", weights, left), np.einsum("ri,rj->ij", motion, left)
        if 3 - np.sum(mixing * overlap) < NEGLIGIBLE_EXCESS:
            return np.ascontiguousarray(np.einsum("ij,jp->ip", mixing * factors.values, factors.shape).T)
    return np.ascontiguousarray(source.combine(weights.T).T)


def _judge_depth(factors: AffineFactors, model: _Model, residuals: Residuals, camera: str) -> float:
    squares = float(residuals.by_frame.sum())
    uncertainty = depth_uncertainty(model.motion, model.points, residuals.moments, squares, camera == "scaled")
    if not uncertainty <= verdict.MAX_DEPTH_UNCERTAINTY:
        raise verdict.explain(factors, camera, uncertainty)
    return uncertainty


def _check_values(tracks: Tracks, xy: Array) -> None:
    """Find out why the first pass overflowed or vanished. Points that merely coincide pass."""
    if np.isinf(xy).any():
        frame, track, _ = np.argwhere(np.isinf(xy))[0]
        raise ValueError(
            f"track {tracks.track_ids[track]} is infinite in frame {tracks.frame_ids[frame]}; "
            "coordinates must be finite"
        )
    if np.isnan(xy).any():
        raise _incomplete(tracks)
    if spread := np.ptp(xy, axis=1).max():
        raise ValueError(f"the tracks span {spread:.3g} units, too far from pixels to compute with; rescale them")


def _incomplete(tracks: Tracks) -> ValueError:
    total = len(tracks.frame_ids) * len(tracks.track_ids)
    return ValueError(
        f"the tracks are incomplete: {total - len(tracks.observations().xy):,} of {total:,} observations are "
        "missing, and gaps are not supported yet. Keep only the tracks that are seen in every frame."
    )

"""The fast route, for tracks that are seen in every frame: SVD, metric step, cameras, points, residuals."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.affine.cameras import metric_cameras, triangulation_weights
from .._kernels.affine.uncertainty import depth_uncertainty
from .._kernels.runtime.jit import Array
from .._kernels.status import TrackStatus
from .._kernels.svd.bounds import noise_level
from ..factorization.solution import Progress, Solution
from ..linalg.records import DegenerateSceneError
from ..linalg.subspace import estimates
from ..linalg.svd import default_tolerance
from ..quality import outliers
from ..quality import refusals as verdict
from ..quality.refusals import AffineFactors
from ..storage.passes import Source
from ..storage.stores import Store
from ..storage.tiled import Measurements, source_for

SCREENED_FRAMES, MAX_ROUNDS = 16, 6

# On input of more items than this, two passes are skipped when they provably could not matter.
CHEAP_PASS = 2**21
CLOSE_ENOUGH = 0.03  # the SVD's basis is this close: the cameras are then off by that share of what noise does
NEGLIGIBLE_EXCESS = 1e-5  # triangulating could not lower the squared residuals by this share


class _Model(NamedTuple):
    motion: Array  # (F, 2, 3)
    points: Array  # (P, 3)
    rotations: Array | None = None
    scales: Array | None = None


def fit_complete(xy: Measurements, camera: str, rng: np.random.Generator, report: Progress) -> Solution:
    """Fit every track of `xy`, (F, P, 2). Raises `OutOfRangeError` if it has gaps, or worse."""
    verdict.check_size(len(xy), xy.shape[1], camera)
    source, factors = affine_factors(xy, camera, rng, report)
    solution = finish(source, factors, camera)
    if not (solution.depth_uncertainty or 0) <= verdict.MAX_DEPTH_UNCERTAINTY:
        raise verdict.explain(factors, camera, solution.depth_uncertainty or 0)
    return solution


def fit_without_outliers(xy: Measurements, camera: str, rng: np.random.Generator, report: Progress) -> Solution:
    """As `fit_complete`, and as fast when no track stands out. Otherwise the good tracks are refitted."""
    frames, count = xy.shape[:2]
    freedom, screened = np.full(count, 2.0 * frames - 3), slice(None, None, frames // SCREENED_FRAMES + 1)
    draws = outliers.bend_draws(frames, count, rng)
    try:
        solution = fit_complete(xy, camera, rng, report)
    except DegenerateSceneError:  # bad tracks may be the reason
        if (good := outliers.screen(xy[screened], rng)).all():
            raise
    else:
        squares = 2 * frames * solution.track_rms**2
        plausible = outliers.all_plausible(outliers.excess(squares, freedom, _rounding_floor(xy)))
        if plausible and not outliers.is_bent(_at_hand(xy), draws, squares / freedom):
            return solution
        if (good := outliers.screen(xy[screened], rng)).all() and plausible:
            return solution
    for rounds_left in reversed(range(MAX_ROUNDS)):
        report("dropping bad tracks", 0.9 - 0.4 * rounds_left / MAX_ROUNDS)
        solution = fit_complete(xy.compress(good, axis=1), camera, rng, report)
        squares = _squares_under(solution.cameras, xy)
        passed = outliers.passing(outliers.excess(squares, freedom, _rounding_floor(xy)))
        if not rounds_left or (passed != good).sum() <= count // 500:
            break
        good = passed
    points = np.full((count, 3), np.nan)
    points[good] = solution.points
    status = np.where(good, TrackStatus.USED, TrackStatus.OUTLIER).astype(np.int8)
    return solution._replace(points=points, track_status=status, track_rms=np.sqrt(squares / (2 * frames)))


def _at_hand(xy: Measurements) -> Array:
    """Frames that cost nothing more to read: all of them, or those that the SVD started from."""
    return xy.sample(SCREENED_FRAMES) if isinstance(xy, Store) else xy


def _rounding_floor(xy: Measurements) -> float:
    return outliers.rounding_floor(_at_hand(xy)[0])


def _squares_under(cameras: Array, xy: Measurements) -> Array:
    """Each track's least sum of squared residuals under fixed affine `cameras`."""
    source, motion = source_for(xy, None, cameras[:, :2, 3].ravel()), np.ascontiguousarray(cameras[:, :2, :3])
    return source.residuals(motion, source.combine(_pseudo_inverse(motion))).by_track


def affine_factors(
    xy: Measurements, camera: str, rng: np.random.Generator, report: Progress
) -> tuple[Source, AffineFactors]:
    source, size, tol = source_for(xy, "rows"), (len(xy), xy.shape[1]), default_tolerance(xy.dtype)
    coincide = isinstance(xy, np.ndarray) and bool((xy[0, 0] == xy[0, -1]).all()) and not np.ptp(xy, axis=1).any()
    for estimate in estimates(source, 3, tol, rng, checked=coincide):
        report("affine factors", 0.5 * estimate.passes / (estimate.passes + 1))
        noise = noise_level(estimate.tail, *size)
        if estimate.angle < CLOSE_ENOUGH and xy.size > CHEAP_PASS and camera != "affine":
            break
        # A third direction lost in the noise would take hundreds of passes, only to be refused.
        if estimate.settled and camera != "affine" and verdict.dimensions(estimate.values, noise, *size) < 3:
            break
    else:
        if not estimate.error <= tol:
            raise np.linalg.LinAlgError("the tracks' third singular value cannot be told from the fourth")
    left, right = estimate.factors()
    motion = np.ascontiguousarray(left.T * estimate.values).reshape(-1, 2, 3)
    if estimate.error > tol and estimate.angle < CLOSE_ENOUGH:  # stopped early: take the best shape for this motion
        right = estimate.z * (np.sign(np.einsum("kr,kr->k", left, estimate.y)) / estimate.values**2)[:, None]
    return source, AffineFactors(motion, right, estimate.values, noise)


def finish(source: Source, factors: AffineFactors, camera: str) -> Solution:
    """Cameras, points and residuals. The depth's uncertainty is found, but not yet held against the scene."""
    model = _affine_model(factors) if camera == "affine" else _metric_model(source, factors, camera)
    residuals = source.residuals(model.motion, model.points.T)
    frames, points, squares = len(model.motion), len(model.points), float(residuals.by_frame.sum())
    uncertainty = None
    if camera != "affine":
        uncertainty = depth_uncertainty(model.motion, model.points, residuals.moments, squares, camera == "scaled")
    cameras = np.zeros((frames, 3, 4))
    cameras[:, :2, :3], cameras[:, :2, 3], cameras[:, 2, 3] = model.motion, source.mean.reshape(-1, 2), 1.0
    return Solution(
        model.points,
        cameras,
        model.rotations,
        model.scales,
        track_status=np.zeros(points, np.int8),
        rms=math.sqrt(squares / (2 * frames * points)),
        frame_rms=np.sqrt(residuals.by_frame / (2 * points)),
        track_rms=np.sqrt(residuals.by_track / (2 * frames)),
        depth_uncertainty=uncertainty,
    )


def _affine_model(factors: AffineFactors) -> _Model:
    unit = math.sqrt(factors.shape.shape[1])  # gives the points a spread of 1 along each axis
    return _Model(factors.motion / unit, np.ascontiguousarray(factors.shape.T * unit))


def _metric_model(source: Source, factors: AffineFactors, camera: str) -> _Model:
    frames = len(factors.motion)
    rotations, scales, motion = np.empty((frames, 3, 3)), np.empty(frames), np.empty((frames, 2, 3))
    if factors.dimensions() < 3 or not metric_cameras(factors.motion, camera == "scaled", rotations, scales, motion):
        raise verdict.explain(factors, camera)
    return _Model(motion, _triangulate(source, factors, motion), rotations, scales)


def _triangulate(source: Source, factors: AffineFactors, motion: Array) -> Array:
    """The least-squares points under the final cameras, (P, 3)."""
    weights = _pseudo_inverse(motion)
    if math.prod(source.shape) > CHEAP_PASS:
        # Points fitted to the affine factors miss only the part of the cameras that lies outside those.
        left = factors.motion.reshape(-1, 3) / factors.values
        mixing, overlap = np.einsum("ir,rj->ij", weights, left), np.einsum("ri,rj->ij", motion.reshape(-1, 3), left)
        if 3 - np.sum(mixing * overlap) < NEGLIGIBLE_EXCESS:
            return np.ascontiguousarray(np.einsum("ij,jp->ip", mixing * factors.values, factors.shape).T)
    return np.ascontiguousarray(source.combine(weights).T)


def _pseudo_inverse(motion: Array) -> Array:
    weights = np.empty((3, 2 * len(motion)))
    triangulation_weights(motion, weights)
    return weights

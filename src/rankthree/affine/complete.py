"""Tomasi–Kanade for tracks that are seen in every frame: SVD, metric step, cameras, points, residuals."""

import functools
import math
from typing import NamedTuple

import numpy as np

from .._kernels.affine.cameras import metric_cameras, triangulation_weights
from .._kernels.affine.examine import SUBSPACE_TRACKS, Doubt, Fit, Probe, Rules, examine
from .._kernels.affine.uncertainty import depth_uncertainty
from .._kernels.runtime.jit import Array
from .._kernels.svd.bounds import noise_level
from ..judge import outliers, refusals
from ..judge.refusals import AffineFactors
from ..linalg.subspace import estimates
from ..linalg.svd import default_tolerance
from ..scene.model import Solution
from ..scene.report import Progress
from ..scene.thresholds import THRESHOLDS
from ..storage.passes import Source, sample_rows, sampled_frames
from ..storage.stores import Store
from ..storage.tiled import Measurements, source_for

PROBED_TRACKS = 256

# On input of more items than this, two passes are skipped when they provably could not matter.
CHEAP_PASS = 2**21
CLOSE_ENOUGH = 0.03  # the SVD's basis is this close: the cameras are then off by that share of what noise does
NEGLIGIBLE_EXCESS = 1e-5  # triangulating could not lower the squared residuals by this share


_DOUBTS = tuple(Doubt)  # indexing is ten times faster than calling an enum


class _Model(NamedTuple):
    motion: Array  # (F, 2, 3)
    points: Array  # (P, 3)
    rotations: Array | None = None
    scales: Array | None = None


class Factorization(NamedTuple):
    factors: AffineFactors
    solution: Solution | None  # none if no true rotations fit
    doubt: Doubt


def tomasi_kanade(
    xy: Measurements, camera: str, robust: bool, rng: np.random.Generator, report: Progress
) -> Factorization:
    """Fit every track of `xy`, (F, P, 2), and examine the fit. Raises `OutOfRangeError` if it has gaps, or worse."""
    draws = outliers.subspace_draws(len(xy), xy.shape[1], rng, robust)
    source, factors = affine_factors(xy, camera, rng, report)
    if (model := _model(source, factors, camera)) is None:
        return Factorization(factors, None, Doubt.DEPTH)
    fit, point_errors, turn_errors = _fit(source, model), np.empty(len(model.points)), np.empty(len(model.motion))
    doubt, uncertainty = examine(fit, probe_for(xy, draws), rules_for(camera, robust), point_errors, turn_errors)
    (frames, points), is_metric = xy.shape[:2], camera != "affine"
    solution = Solution(
        camera,
        model.points,
        fit.cameras,
        model.rotations,
        model.scales,
        track_status=np.zeros(points, np.int8),
        rms=math.sqrt(fit.frame_squares.sum() / (2 * frames * points)),
        frame_rms=np.sqrt(fit.frame_squares / (2 * points)),
        track_rms=np.sqrt(fit.track_squares / (2 * frames)),
        depth_uncertainty=uncertainty if is_metric else None,
        point_uncertainty=point_errors if is_metric else None,
        rotation_uncertainty=turn_errors if is_metric else None,
    )
    return Factorization(factors, solution, _DOUBTS[doubt])


def window_cameras(source: Source, factors: AffineFactors, camera: str) -> tuple[Array | None, float]:
    """Cameras for a start, (F, 3, 4), and the uncertainty of their depth."""
    if (model := _model(source, factors, camera)) is None:
        return None, math.inf
    fit = _fit(source, model)
    if camera == "affine":
        return fit.cameras, math.inf
    return fit.cameras, depth_uncertainty(fit.motion, fit.points, fit.moments, fit.frame_squares.sum(), True).total


@functools.cache
def rules_for(camera: str, robust: bool) -> Rules:
    return Rules(
        camera != "affine", camera == "scaled", bool(robust), *(getattr(THRESHOLDS, name) for name in Rules._fields[3:])
    )


def probe_for(xy: Measurements, draws: Array) -> Probe:
    """Of the frames that the SVD started from, which cost nothing more to read."""
    frames, rows, step, order = _probed(*xy.shape[:2])
    some = xy.sample(sample_rows(2 * len(xy)))[rows, ::step] if isinstance(xy, Store) else xy[frames, ::step]
    pairs = np.ascontiguousarray(some, np.float64).view(np.complex128)[..., 0]  # so that x and y move as one item
    return Probe(frames, step * order, pairs.T.take(order, axis=0).view(np.float64), draws)


@functools.lru_cache(16)
def _probed(frames: int, points: int) -> tuple[Array, Array, int, Array]:
    """The frames, their rows in the SVD's sample, the step between tracks, and an order whose first are even too."""
    chosen, rows = np.unique(sampled_frames((frames, points, 2), sample_rows(2 * frames)), return_index=True)
    step = points // PROBED_TRACKS + 1
    count = len(range(0, points, step))
    return chosen, rows, step, np.argsort(np.arange(count) % (count // SUBSPACE_TRACKS + 1), kind="stable")


def affine_factors(
    xy: Measurements, camera: str, rng: np.random.Generator, report: Progress
) -> tuple[Source, AffineFactors]:
    source, size, tol = source_for(xy, "rows"), (len(xy), xy.shape[1]), default_tolerance(xy.dtype)
    coincide = isinstance(xy, np.ndarray) and xy[0, 0].tolist() == xy[0, -1].tolist() and not np.ptp(xy, axis=1).any()
    for estimate in estimates(source, 3, tol, rng, checked=coincide):
        report("affine factors", 0.5 * estimate.passes / (estimate.passes + 1))
        noise = noise_level(estimate.tail, *size)
        if estimate.angle < CLOSE_ENOUGH and xy.size > CHEAP_PASS and camera != "affine":
            break
        # A third direction lost in the noise would take hundreds of passes, only to be refused.
        if estimate.settled and camera != "affine" and refusals.dimensions(estimate.values, noise, *size) < 3:
            break
    else:
        if not estimate.error <= tol:
            raise np.linalg.LinAlgError("the tracks' third singular value cannot be told from the fourth")
    left, right = estimate.factors()
    motion = np.ascontiguousarray(left.T * estimate.values).reshape(-1, 2, 3)
    if estimate.error > tol and estimate.angle < CLOSE_ENOUGH:  # stopped early: take the best shape for this motion
        right = estimate.z * (np.sign(np.einsum("kr,kr->k", left, estimate.y)) / estimate.values**2)[:, None]
    return source, AffineFactors(motion, right, estimate.values, noise)


def _fit(source: Source, model: _Model) -> Fit:
    residuals, cameras = source.residuals(model.motion, model.points.T), np.zeros((len(model.motion), 3, 4))
    cameras[:, :2, :3], cameras[:, :2, 3], cameras[:, 2, 3] = model.motion, source.mean.reshape(-1, 2), 1.0
    return Fit(cameras, model.motion, model.points, residuals.moments, residuals.by_frame, residuals.by_track)


def _model(source: Source, factors: AffineFactors, camera: str) -> _Model | None:
    return _affine_model(factors) if camera == "affine" else _metric_model(source, factors, camera)


def _affine_model(factors: AffineFactors) -> _Model:
    unit = math.sqrt(factors.shape.shape[1])  # gives the points a spread of 1 along each axis
    return _Model(factors.motion / unit, np.ascontiguousarray(factors.shape.T * unit))


def _metric_model(source: Source, factors: AffineFactors, camera: str) -> _Model | None:
    frames = len(factors.motion)
    rotations, scales, motion = np.empty((frames, 3, 3)), np.empty(frames), np.empty((frames, 2, 3))
    if factors.dimensions() < 3 or not metric_cameras(factors.motion, camera == "scaled", rotations, scales, motion):
        return None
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

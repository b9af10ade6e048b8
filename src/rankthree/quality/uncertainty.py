"""The standard errors of a result: how its cameras may bend it, and each point's own error."""

import math
from typing import NamedTuple

import numpy as np

from .._kernels.bundle.noise import Noise, effective_variance
from .._kernels.runtime.jit import Array
from ..scene.estimate import Estimate
from .bootstrap import Bends
from .points import point_errors
from .refusals import has_two_views
from .shape import Shape


class Uncertainty(NamedTuple):
    depth: float  # NaN for a camera that only turns
    noise: Noise
    bends: Bends


def uncertainty(estimate: Estimate, noise: Noise, bends: Bends) -> Uncertainty:
    if estimate.unknowns.at_infinity:
        return Uncertainty(math.nan, noise, bends)
    shape = Shape(estimate, estimate.firm)
    weights = shape.weights * _variances(estimate, noise)[estimate.firm]
    scatter = np.einsum("p,pij,pij", weights, shape.errors.root, shape.errors.root) / shape.size
    if not estimate.unknowns.has_perspective:
        scatter = max(scatter, _flatness(estimate, shape))
    depth = math.sqrt(max(bends.shape + scatter, bends.turn))
    return Uncertainty(depth if math.isfinite(depth) else math.inf, noise, bends)


def point_uncertainty(estimate: Estimate, errors: Uncertainty) -> Array:
    """Along each point's worst direction. That of a direction is in radians."""
    variances, bent = _variances(estimate, errors.noise), errors.bends.by_track[estimate.tracks]
    if estimate.unknowns.at_infinity:
        perspective = np.median(estimate.cameras.perspective[estimate.cameras.placed])
        return np.sqrt(variances / estimate.points.inliers * perspective**2 + errors.bends.turn / 4)
    return np.sqrt(
        variances * point_errors(estimate).worst ** 2
        + np.where(np.isnan(bent), np.nanmean(errors.bends.by_track), bent)
    )


def _variances(estimate: Estimate, noise: Noise) -> Array:
    return effective_variance(
        estimate.points.squares, estimate.points.inliers, estimate.freedom, estimate.variance, noise
    )


def _flatness(estimate: Estimate, shape: Shape) -> float:
    """The points' variance against the scene's thinnest extent: near 1 for a plane, and infinite for two views."""
    (extents, axes), cameras = np.linalg.eigh(shape.scatter), estimate.cameras
    motion = cameras.poses[cameras.placed, :2, :3] @ (shape.view.T @ axes * np.sqrt(abs(extents)))
    if has_two_views(motion, math.sqrt(estimate.variance / estimate.in_view)):
        return math.inf
    across = estimate.variance * np.square(np.einsum("pij,j->pi", shape.errors.root, axes[:, 0] @ shape.view)).sum(
        axis=1
    )
    return 1 / np.mean(np.square(np.einsum("i,ip->p", axes[:, 0], shape.points)) / across)

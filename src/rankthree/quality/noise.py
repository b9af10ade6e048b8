"""How the residuals differ from independent noise of a known variance. Each way makes averaging less useful."""

import math
from typing import NamedTuple

from .._kernels.runtime.jit import Array
from ..bundle.tally import Residuals, residual_sums
from ..scene.estimate import Estimate

COHERENT_MODES = 16.0  # the ways in which a stretch and a shear of the picture can vary along a track


class Noise(NamedTuple):
    slow: float  # the share of the variance that carries over from one frame to the next, as drift does
    repeats: float  # how many observations of a typical track are then only as good as one
    shared: float  # how many tracks are only as good as one, as they share an error such as a rolling shutter's
    distortion: float  # the RMS of that shared error
    student: float  # a factor on variances, for noise that few degrees of freedom measure


def noise_of(estimate: Estimate, tracks: Array, residuals: Residuals | None = None) -> Noise:
    """From the `tracks` of a mask, which any given `residuals` are of."""
    residuals = residuals or residual_sums(estimate, tracks)
    inliers, total = estimate.points.inliers[tracks], max(residuals.frame_squares.sum(), 1e-300)
    correlation = residuals.products[tracks].sum() / max(residuals.pairs[tracks].sum(), 1e-300)
    slow = max(correlation - 2 / math.sqrt(inliers.sum() + 1), 0.0)
    by_chance = 2 * estimate.cameras.placed.sum() / max(estimate.freedom[tracks].sum(), 1)
    coherent = max(residuals.distorted / total - 2 * by_chance, 0.0)
    distortion = math.sqrt(coherent * total / (2 * inliers.sum() + 1))
    repeats = 1 + slow * inliers.sum() / max(len(inliers), 1)
    return Noise(slow, repeats, 1 + coherent * estimate.in_view / COHERENT_MODES, distortion, student_factor(estimate))


def student_factor(estimate: Estimate) -> float:
    """Five points fit a camera with little to spare, and many a wrong one too."""
    return (
        (1 + 6 / freedom) ** 2 * (1 + (5 / estimate.in_view) ** 4)
        if (freedom := estimate.redundancy - 1) > 0
        else math.inf
    )

"""How the residuals differ from independent noise of a known variance. Each way makes averaging less useful."""

import math
from typing import NamedTuple

from .._kernels.affine.outliers import POOLING
from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Mask
from ..bundle.adjust import cost_of
from ..bundle.tally import (
    COUNT,
    PAIRS,
    PRODUCTS,
    RADII,
    SHEAR,
    SQUARES,
    STRETCH,
    SUM_X,
    SUM_Y,
    Residuals,
    residual_sums,
)
from ..scene.estimate import Estimate, freedom_of

COHERENT_MODES = 16.0  # the ways in which a stretch and a shear of the picture can vary along a track


class Noise(NamedTuple):
    slow: float  # the share of the variance that carries over from one frame to the next, as drift does
    repeats: float  # how many observations of a typical track are then only as good as one
    shared: float  # how many tracks are only as good as one, as they share an error such as a rolling shutter's
    distortion: float  # the RMS of that shared error
    student: float  # a factor on variances, for noise that few degrees of freedom measure


@routine
def noise_of(estimate: Estimate, tracks: Mask) -> Noise:
    return noise_from(estimate, tracks, residual_sums(estimate, tracks))


@routine
def noise_from(estimate: Estimate, tracks: Mask, residuals: Residuals) -> Noise:
    """From the `tracks` of a mask, which the `residuals` are of."""
    count = inliers = freedom = products = 0.0
    pairs = squares = 1e-300
    for p, is_chosen in enumerate(tracks):
        if is_chosen:
            count += 1
            inliers += estimate.points.inliers[p]
            freedom += freedom_of(estimate, p)
            products += residuals.by_track[PRODUCTS, p]
            pairs += residuals.by_track[PAIRS, p]
    distorted = 0.0  # what a stretch and a shear of each picture would remove
    for sums in residuals.by_frame:
        squares += sums[SQUARES]
        if sums[COUNT] > 1:
            spread = sums[RADII] - (sums[SUM_X] ** 2 + sums[SUM_Y] ** 2) / sums[COUNT]
            distorted += (sums[STRETCH] ** 2 + sums[SHEAR] ** 2) / spread
    slow = max(products / pairs - 2 / math.sqrt(inliers + 1), 0.0)
    by_chance = 2 * estimate.cameras.count_placed / max(freedom, 1.0)
    coherent = max(distorted / squares - 2 * by_chance, 0.0)
    length = inliers / max(count, 1.0)
    along_tracks = coherent
    if estimate.unknowns.has_perspective:  # or else a persistent stretch is that of perspective, which counts anyway
        # What persists weighs more along a track than what does not.
        persistent = max(min(coherent - 2 * by_chance, slow), 0.0)
        along_tracks = (coherent + persistent * length) / (1 + slow * length)
    return Noise(
        slow,
        1 + slow * length,
        1 + along_tracks * estimate.in_view / COHERENT_MODES,
        math.sqrt(coherent * squares / (2 * inliers + 1)),
        student_factor(estimate),
    )


@routine
def persistent_cost(estimate: Estimate) -> float:
    """The part of the cost that is not white noise."""
    cost = cost_of(estimate)
    return max(noise_of(estimate, estimate.kept).slow * cost, cost - estimate.white_variance * estimate.redundancy)


@compact
def student_factor(estimate: Estimate) -> float:
    """Five points fit a camera with little to spare, and many a wrong one too."""
    if not estimate.redundancy > 1:
        return math.inf
    return (1 + 6 / (estimate.redundancy - 1)) ** 2 * (1 + (5 / estimate.in_view) ** 4)


@inline
def effective_variance(estimate: Estimate, p: int, noise: Noise) -> float:
    """That of the independent noise which would move a track's point as far as its own errors do."""
    pooled = (estimate.points.squares[p] + POOLING * estimate.variance) / (freedom_of(estimate, p) + POOLING)
    return noise.student * pooled * (1 + noise.slow * estimate.points.inliers[p])

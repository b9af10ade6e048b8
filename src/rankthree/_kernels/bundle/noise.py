"""How the residuals differ from independent noise of a known variance. Each way makes averaging less useful."""

import math
from typing import Any, NamedTuple

from ..affine.outliers import POOLING
from ..runtime.jit import inline

COHERENT_MODES = 16.0  # the ways in which a stretch and a shear of the picture can vary along a track


class Noise(NamedTuple):
    slow: float  # the share of the variance that carries over from one frame to the next, as drift does
    repeats: float  # how many observations of a typical track are then only as good as one
    shared: float  # how many tracks are only as good as one, as they share an error such as a rolling shutter's
    distortion: float  # the RMS of that shared error
    student: float  # a factor on variances, for noise that few degrees of freedom measure


class Totals(NamedTuple):
    """Of the inliers of some tracks."""

    frames: float
    tracks: float
    inliers: float
    freedom: float
    squares: float
    distorted: float  # the part of those that a stretch and a shear of each picture would remove
    correlation: float  # of the residuals in neighbouring frames


@inline
def noise_from(totals: Totals, in_view: float, student: float) -> Noise:
    squares = max(totals.squares, 1e-300)
    slow = max(totals.correlation - 2 / math.sqrt(totals.inliers + 1), 0.0)
    by_chance = 2 * totals.frames / max(totals.freedom, 1)
    coherent = max(totals.distorted / squares - 2 * by_chance, 0.0)
    distortion = math.sqrt(coherent * squares / (2 * totals.inliers + 1))
    repeats = 1 + slow * totals.inliers / max(totals.tracks, 1)
    return Noise(slow, repeats, 1 + coherent * in_view / COHERENT_MODES, distortion, student)


@inline
def student_factor(redundancy: float, in_view: float) -> float:
    """Five points fit a camera with little to spare, and many a wrong one too."""
    return (1 + 6 / (redundancy - 1)) ** 2 * (1 + (5 / in_view) ** 4) if redundancy > 1 else math.inf


@inline
def distorted_squares(count: Any, x: Any, y: Any, radii: Any, stretch: Any, shear: Any) -> Any:
    """Of one frame, from the sums of `frame_terms`. This and the next take numbers or arrays."""
    return (stretch**2 + shear**2) / (radii - (x * x + y * y) / count)


@inline
def effective_variance(squares: Any, inliers: Any, freedom: Any, typical: float, noise: Noise) -> Any:
    """That of the independent noise which would move a track's point as far as its own errors do."""
    return noise.student * (squares + POOLING * typical) / (freedom + POOLING) * (1 + noise.slow * inliers)

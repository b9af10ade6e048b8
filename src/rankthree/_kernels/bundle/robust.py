"""The robust losses of a start, and how the choice of tracks settles."""

from ..runtime.jit import inline
from ..runtime.simd import Vector, where

LOSS_WIDTH = 4.0  # of Cauchy's loss on a track, in typical variances, while the choice of tracks may still be wrong
ROUGH_TOLERANCE = 5e-3  # the share of that cost which a start may leave to gain
# Typical variances up to which a track passes anyway. Under a lens that is still wrong, those that would correct it fit
# worst; and cameras that were only resected add errors of their own.
START_SLACK, FIRST_SLACK = 10.0, 2.0
SETTLED = 0.015  # tracks with this share of the cost would move the cameras by an eighth of their standard error
REWEIGHTINGS = 7


@inline
def reweighted(weight: Vector, square: Vector, variance: Vector) -> Vector:
    """Geman and McClure's weight, for an observation that has any.

    With a width of twice the weighted mean square, the weights settle where that mean is the variance of a coordinate.
    """
    root = 1.0 / (1.0 + square * (0.5 / variance))
    return where(weight > 0.0, max(root * root, 1e-30), 0.0)

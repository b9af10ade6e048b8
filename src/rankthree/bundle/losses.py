"""Robust losses, as Ceres defines them. They take a squared residual, as a number or in lanes."""

import math

from .._kernels.runtime.jit import compact, inline
from .._kernels.runtime.simd import Vector, where

LOSSES = None, "huber", "soft_l1", "cauchy"
SQUARED, HUBER, SOFT_L1, CAUCHY = range(len(LOSSES))


@compact
def loss_and_slope(loss: int, scale: float, square: Vector) -> tuple[Vector, Vector]:
    """The slope is the weight that the residual has in the normal equations."""
    width = scale * scale
    ratio = square / width
    if loss == HUBER:
        root = math.sqrt(max(ratio, 1.0))
        return where(ratio > 1.0, width * (2.0 * root - 1.0), square), 1.0 / root
    if loss == SOFT_L1:
        root = math.sqrt(1.0 + ratio)
        return 2.0 * square / (root + 1.0), 1.0 / root
    return width * math.log1p(ratio), 1.0 / (1.0 + ratio)


@inline
def geman_mcclure_weight(square: Vector, width: Vector) -> Vector:
    root = 1.0 / (1.0 + square / width)
    return root * root

"""The standard errors of a result: how its cameras may bend it, and each point's own error."""

import math
from dataclasses import replace

from .._kernels.dense.space import trace
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Floats, struct
from ..camera.cameras import placed_frames
from ..camera.fields import PERSPECTIVE
from ..scene.estimate import Estimate
from .bootstrap import Bends
from .flatness import flatness
from .noise import Noise, effective_variance
from .points import ROOT, WORST, point_errors
from .shape import shape_of


@struct
class Uncertainty:
    depth: float  # NaN for a camera that only turns
    noise: Noise
    bends: Bends

    def at_least(self, *depths: float) -> "Uncertainty":
        return replace(self, depth=max(self.depth, *depths))


@routine
def uncertainty(estimate: Estimate, noise: Noise, bends: Bends) -> Uncertainty:
    if estimate.unknowns.at_infinity:
        return Uncertainty(math.nan, noise, bends)
    shape, scatter = shape_of(estimate), 0.0
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            weight = shape.weights[p] * effective_variance(estimate, p, noise) / trace(shape.scatter)
            for row in range(ROOT, WORST):
                scatter += weight * shape.errors.table[row, p] ** 2
    if not estimate.unknowns.has_perspective:
        thin = flatness(estimate, shape)
        scatter = max(scatter, thin) if thin == thin else math.inf
    square = bends.shape + scatter
    return Uncertainty(math.sqrt(max(square, bends.turn)) if square + bends.turn < math.inf else math.inf, noise, bends)


@routine
def point_uncertainty(estimate: Estimate, errors: Uncertainty) -> Floats:
    """Along each point's worst direction. That of a direction is in radians."""
    out, bends, placed = zeros(len(estimate.tracks)), errors.bends, placed_frames(estimate.cameras)
    worst, perspective = point_errors(estimate).worst, estimate.cameras.table[placed[len(placed) // 2], PERSPECTIVE]
    total = count = 0.0
    for square in bends.by_track:
        if square == square:
            total += square
            count += 1
    for p, track in enumerate(estimate.tracks):
        variance, bent = effective_variance(estimate, p, errors.noise), bends.by_track[track]
        if estimate.unknowns.at_infinity:
            out[p] = math.sqrt(variance / estimate.points.inliers[p] * perspective**2 + bends.turn / 4)
        else:
            out[p] = math.sqrt(variance * worst[p] ** 2 + (bent if bent == bent else total / count))
    return out

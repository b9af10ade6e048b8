"""The standard errors of a result: how its cameras may bend it, and each point's own error."""

import math
from dataclasses import replace

import numpy as np

from .._kernels.dense.space import trace
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.routines import routine
from .._kernels.runtime.structs import Floats, struct
from ..camera.cameras import placed_frames
from ..camera.fields import PERSPECTIVE
from ..scene.estimate import Estimate
from .bootstrap import Bends
from .noise import Noise, effective_variance
from .points import ROOT, WORST, point_errors
from .refusals import has_two_views
from .shape import shape_of


@struct
class Uncertainty:
    depth: float  # NaN for a camera that only turns
    noise: Noise
    bends: Bends

    def at_least(self, *depths: float) -> "Uncertainty":
        return replace(self, depth=max(self.depth, *depths))


def uncertainty(estimate: Estimate, noise: Noise, bends: Bends) -> Uncertainty:
    return with_flatness(estimate, uncertainty_in_depth(estimate, noise, bends))


def with_flatness(estimate: Estimate, found: Uncertainty) -> Uncertainty:
    """Without perspective, a flat scene or two views leave the depth open."""
    if estimate.unknowns.has_perspective:
        return found
    depth = math.sqrt(found.bends.shape + _flatness(estimate))
    return found.at_least(depth if math.isfinite(depth) else math.inf)


@routine
def uncertainty_in_depth(estimate: Estimate, noise: Noise, bends: Bends) -> Uncertainty:
    """All of it, where there is perspective."""
    if estimate.unknowns.at_infinity:
        return Uncertainty(math.nan, noise, bends)
    shape, scatter = shape_of(estimate), 0.0
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            weight = shape.weights[p] * effective_variance(estimate, p, noise) / trace(shape.scatter)
            for row in range(ROOT, WORST):
                scatter += weight * shape.errors.table[row, p] ** 2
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


def _flatness(estimate: Estimate) -> float:
    """The points' variance against the scene's thinnest extent: near 1 for a plane, and infinite for two views."""
    shape, cameras, firm = shape_of(estimate), estimate.cameras, estimate.firm
    if not np.isfinite(shape.scatter).all():
        return math.inf
    extents, axes = np.linalg.eigh(shape.scatter)
    motion = cameras.poses[cameras.placed, :2, :3] @ (np.transpose(shape.view) @ axes * np.sqrt(abs(extents)))
    if has_two_views(motion, math.sqrt(estimate.variance / estimate.in_view)):
        return math.inf
    across = estimate.variance * np.square(np.einsum("pij,j->pi", shape.errors.root[firm], axes[:, 0])).sum(axis=1)
    return 1 / np.mean(np.square(np.einsum("pi,i->p", shape.errors.position[firm], axes[:, 0])) / across)

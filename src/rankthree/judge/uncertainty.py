"""The standard errors of a result: how its cameras may bend it, and each frame's and each point's own error."""

import math
from dataclasses import replace
from typing import NamedTuple

from .._kernels.dense.space import inner, plus, trace
from .._kernels.dense.vectors import count_true
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Codes, Floats, struct
from ..camera.cameras import placed_frames
from ..camera.fields import PERSPECTIVE
from ..camera.poses import center_of, look_at
from ..scene.estimate import Estimate, copy_of
from ..scene.thresholds import THRESHOLDS
from .bootstrap import Bends
from .flatness import flatness
from .frames import turn_variances
from .noise import Noise, effective_variance
from .points import ROOT, WORST, point_errors
from .selection import NO_PARALLAX
from .shape import Shape, path_of, shape_of

KINK = 0.25  # the error of a straight path, for each of the scale between its halves
TRIMMING = 0.7  # of the loosest point's variance, over which points are dropped together


class Errors(NamedTuple):
    """Standard errors. All but the rotations' are relative."""

    depth: float = 0.0
    path: float = 0.0
    turn: float = 0.0  # radians
    focal: float = 0.0


@struct
class Uncertainty:
    depth: float  # NaN for a camera that only turns
    noise: Noise
    bends: Bends
    turns: Floats  # by place, in radians
    focal: float
    path: float = math.nan

    def at_least(self, other: Errors) -> "Uncertainty":
        depth, path, focal = max(self.depth, other.depth), max(self.path, other.path), max(self.focal, other.focal)
        return replace(self, depth=depth, path=path, focal=focal, turns=self.turns.clip(other.turn))


@routine
def uncertainty(estimate: Estimate, noise: Noise, bends: Bends, scale_error: float = 0.0) -> Uncertainty:
    """Of an adjusted estimate. `scale_error` is that of its weakest link."""
    own, kink = turn_variances(estimate), (KINK * scale_error) ** 2
    errors = Uncertainty(math.nan, noise, bends, _turns(estimate, bends, own), math.sqrt(bends.focal))
    if not estimate.unknowns.at_infinity:
        errors.depth = depth_uncertainty(estimate, noise, bends, kink)
        if estimate.unknowns.has_perspective:
            errors.path = math.sqrt(bends.path + _jitter(estimate, own) + kink)
    return errors


@routine
def depth_uncertainty(estimate: Estimate, noise: Noise, bends: Bends, kink: float = 0.0) -> float:
    shape, scatter = shape_of(estimate), 0.0
    for p, variance in enumerate(_point_variances(estimate, shape, noise)):
        scatter += shape.weights[p] * variance / trace(shape.scatter)
    if not estimate.unknowns.has_perspective:
        thin = flatness(estimate, shape)
        scatter = max(scatter, thin) if thin == thin else math.inf
    square = bends.shape + kink + scatter
    return math.sqrt(max(square, bends.turn)) if square + bends.turn < math.inf else math.inf


@compact
def _point_variances(estimate: Estimate, shape: Shape, noise: Noise) -> Span:
    variances = zeros(len(estimate.firm))
    for p, is_firm in enumerate(estimate.firm):
        if is_firm:
            for row in range(ROOT, WORST):
                variances[p] += shape.errors.table[row, p] ** 2
            variances[p] *= effective_variance(estimate, p, noise)
    return variances


@routine
def drop_loose_points(estimate: Estimate, status: Codes, errors: Uncertainty, scale_error: float) -> bool:
    """The loosest first, until the shape of the others is known well enough. If too few would be left, none.

    A loose point says nothing against the cameras, which it goes on steadying.
    """
    trial, limit = copy_of(estimate), THRESHOLDS.depth_uncertainty
    variances, largest = _point_variances(estimate, shape_of(estimate), errors.noise), 0.0
    for variance in variances:
        largest = max(largest, variance)
    least = min(count_true(estimate.firm) / 2, THRESHOLDS.few_observations)
    while 0 < largest < math.inf and count_true(trial.firm) >= least:
        if depth_uncertainty(trial, errors.noise, errors.bends, (KINK * scale_error) ** 2) <= limit:
            for p, is_firm in enumerate(trial.firm):
                if estimate.firm[p] and not is_firm:
                    estimate.firm[p], status[p] = False, NO_PARALLAX
            return True
        largest *= TRIMMING
        for p, variance in enumerate(variances):
            trial.firm[p] &= variance < largest
    return False


@compact
def _turns(estimate: Estimate, bends: Bends, own: Span) -> Span:
    """A frame between keyframes is bent as the last one was."""
    turns, bent = zeros(len(own)), math.nan
    for frame in estimate.frames:
        bent = bent if bent == bent else bends.by_frame[frame]
    for place, frame in enumerate(estimate.frames):
        bent = bends.by_frame[frame] if bends.by_frame[frame] == bends.by_frame[frame] else bent
        turns[place] = math.sqrt(bent + own[place])
    return turns


@compact
def _jitter(estimate: Estimate, turns: Span) -> float:
    """Over the path's squared size. A camera's own error is mostly a turn about what it looks at."""
    placed, total = placed_frames(estimate.cameras), 0.0
    for place in placed:
        arm = plus(center_of(estimate.cameras.table[place]), -1.0, look_at(estimate.cameras.table[place]))
        total += turns[place] * inner(arm, arm)
    return total / len(placed) / path_of(estimate).unit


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

"""Whether a Tomasi–Kanade fit of complete tracks can stand unrefined, and how well it is known.

`factorize` and `factorize_many` both decide here. Whatever is in doubt goes on to the refinement.
"""

import math
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from ..dense.eigen import largest_eigenvalue
from ..dense.space import ZERO, Vec3, apply, cross, inner, inverse, plus, plus_outer, store, times, trace, vec3
from ..dense.vectors import mean
from ..minimal.least_median import least_median
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.span import Span, local_zeros, span
from . import outliers
from . import sample as sampled
from .cameras import row_scatter
from .uncertainty import DepthUncertainty, depth_uncertainty

SUBSPACE_TRACKS = 48


class Doubt(IntEnum):
    NONE = 0
    MODEL = 1  # perspective, an aspect, or anything else that true rotations do not explain
    DEPTH = 2
    OUTLIERS = 3  # a track, a frame or an observation stands out


class Fit(NamedTuple):
    cameras: Array  # (F, 3, 4)
    motion: Array  # their (F, 2, 3) part
    points: Array
    moments: Array  # the residual pass's sums
    frame_squares: Array
    track_squares: Array


class Probe(NamedTuple):
    frames: Array
    tracks: Array
    xy: Array  # (tracks, 2 frames)
    draws: Array  # for the least median; empty if the scene is too small for it


class Rules(NamedTuple):
    metric: bool
    scaled: bool
    robust: bool
    doubt_glitch: float  # this and the rest are as in `Thresholds`
    depth_uncertainty: float
    doubt_perspective: float
    misfit_score: float
    frame_jump: float
    least_freedom: float
    coherent_error: float
    doubt_drift: float


@kernel
def examine(fit: Fit, probe: Probe, rules: Rules, point_errors: Array, turn_errors: Array) -> tuple[int, float]:
    """The `Doubt`, and the depth's uncertainty. The arrays get each point's standard error, and each rotation's."""
    squares, (count, length) = len(fit.frame_squares) * mean(span(fit.frame_squares)), probe.xy.shape
    depth = DepthUncertainty(math.nan, math.nan, math.nan, math.nan)
    if rules.metric:
        depth = depth_uncertainty(fit.motion, fit.points, fit.moments, squares, rules.scaled)
    scratch = np.empty((3, len(fit.points))), np.empty((2, length, count)), np.empty((4, length))
    return _examine(fit, probe, rules, depth, span(point_errors), span(turn_errors), scratch)


@step
def _examine(
    fit: Fit, probe: Probe, rules: Rules, depth: DepthUncertainty, point_errors: Span, turn_errors: Span, scratch: Any
) -> tuple[int, float]:
    sample, residuals = sampled.Sample(span(probe.frames), span(probe.tracks), span(probe.xy)), span(scratch[1])[0]
    sampled.subtract_fit(sample, span(fit.cameras), span(fit.points), residuals)
    floor = outliers.rounding_variance(_largest(sample.xy))
    typical, tracks_belong = _judge_tracks(fit, floor, span(scratch[0]))
    is_clean = not rules.robust or (
        tracks_belong
        and _frames_belong(span(fit.frame_squares), len(fit.points), floor, rules.frame_jump)
        and sampled.worst_residual(sample, residuals, span(fit.track_squares), 2 * len(fit.motion) - 3, typical)
        < rules.doubt_glitch
        and not _is_bent(probe, floor, typical, scratch[2])
    )
    if not rules.metric:
        return (Doubt.NONE.value if is_clean else Doubt.OUTLIERS.value), math.nan
    # Drift does not average out: it leaves so many frames as good as one.
    slow = sampled.persistence(sample, residuals)
    repeats = 1 + slow * len(fit.motion)
    noise = max(depth.noise, floor)
    rho = sampled.perspective(sample, span(fit.cameras), span(fit.points), residuals, noise, span(scratch[1])[1])
    size, scatter = _point_errors(fit, typical if typical > floor else 0.0, repeats, depth.metric, point_errors)
    allowance = (rho.value**2 + rho.variance * depth.noise / noise) * size / 3
    uncertainty = math.sqrt(max(depth.total**2, depth.metric + scatter / size) + allowance)
    _turn_errors(fit, depth.noise, depth.metric + allowance, turn_errors)
    if not is_clean:
        return Doubt.OUTLIERS.value, uncertainty
    if not uncertainty <= rules.depth_uncertainty:
        return Doubt.DEPTH.value, uncertainty
    is_explained = (depth.noise <= floor and depth.misfit <= floor * len(fit.motion) * len(fit.points)) or (
        rho.value**2 < rules.doubt_perspective**2 * rho.variance
        and 2 * allowance < max(uncertainty, rules.depth_uncertainty / 10) ** 2
        and _misfit_score(fit, depth.misfit / noise, repeats, rules.scaled) < rules.misfit_score
        and (2 * len(fit.motion) - 3) * (len(fit.points) - 4) >= rules.least_freedom
        and slow * noise < rules.doubt_drift**2 * size
        and (slow < rules.coherent_error or sampled.coherence(sample, residuals) < rules.coherent_error * slow)
    )
    return (Doubt.NONE.value if is_explained else Doubt.MODEL.value), uncertainty


@inline
def _largest(xy: Span) -> float:
    largest = 0.0
    for p in range(len(xy)):
        largest = max(largest, abs(xy[p, 0]), abs(xy[p, 1]))
    return largest


@step
def _judge_tracks(fit: Fit, floor: float, scratch: Span) -> tuple[float, bool]:
    """The typical track's variance, and whether even the worst could be chance."""
    freedom, excess = scratch[0], scratch[1]
    for p in range(len(freedom)):
        freedom[p] = 2 * len(fit.motion) - 3
    typical, _ = outliers.find_excess(span(fit.track_squares), freedom, floor, excess, scratch[2])
    limit, belong = outliers.plausible_excess(len(excess)), True
    for p in range(len(excess)):
        belong &= excess[p] < limit
    return typical, belong


@step
def _frames_belong(squares: Span, points: int, floor: float, least_jump: float) -> bool:
    """Drift swells the residuals smoothly towards both ends, and a glitch swells one frame's."""
    usual, jump = mean(squares), least_jump + 60 / max(points - 4, 1)
    for frame in range(1, len(squares)):
        low, high = min(squares[frame - 1], squares[frame]), max(squares[frame - 1], squares[frame])
        if high > jump * max(low, usual / 2, 2 * points * floor):
            return False
    return True


@inline
def _is_bent(probe: Probe, floor: float, typical: float, subspace: Array) -> bool:
    """A second moving object can bend the subspace so far that none of its tracks stands out.

    Most tracks then fit far better by themselves than the `typical` variance.
    """
    if not len(probe.draws):
        return False
    least = least_median(probe.xy[:SUBSPACE_TRACKS], probe.draws, subspace)
    return max(least / (probe.xy.shape[1] - 3), floor) < typical / 2


@step
def _point_errors(fit: Fit, typical: float, repeats: float, metric: float, out: Span) -> tuple[float, float]:
    """Gives the points' mean squared distance from their centroid, and that of their own errors."""
    covariance, matrix = inverse(row_scatter(span(fit.motion))), local_zeros(3, 3)
    store(matrix, covariance)
    worst, size, total = largest_eigenvalue(matrix), 0.0, 0.0
    for p in range(len(out)):
        point = vec3(span(fit.points)[p])
        variance = (
            repeats * (fit.track_squares[p] + outliers.POOLING * typical) / (2 * len(fit.motion) - 3 + outliers.POOLING)
        )
        out[p] = math.sqrt(variance * worst + metric * point[2] ** 2)
        size, total = size + inner(point, point), total + variance
    return size / len(out), total * trace(covariance) / len(out)


@step
def _turn_errors(fit: Fit, noise: float, stretch: float, out: Span) -> None:
    """In degrees: a frame's own tilt, which only the scene's thickness shows, and that from a `stretch` in depth."""
    scatter, mean_view = ZERO, ZERO[0]
    for p in range(len(fit.points)):
        scatter = plus_outer(scatter, vec3(span(fit.points)[p]))
    for frame in range(len(out)):
        mean_view = plus(mean_view, 1 / len(out), _view(fit, frame)[0])
    thinness = inverse(scatter)
    for frame in range(len(out)):
        view, squared_scale = _view(fit, frame)
        own = noise / squared_scale * (2 * inner(apply(view, thinness), view) + 1 / trace(scatter))
        tilt = plus(view, -1.0, mean_view)
        out[frame] = math.degrees(math.sqrt(own + stretch * inner(tilt, tilt)))


@inline
def _view(fit: Fit, frame: int) -> tuple[Vec3, float]:
    """A frame's direction of view, and its squared scale."""
    across, down = vec3(span(fit.motion)[frame, 0]), vec3(span(fit.motion)[frame, 1])
    return times(1 / inner(across, across), cross(across, down)), inner(across, across)


@inline
def _misfit_score(fit: Fit, misfit: float, repeats: float, scaled: bool) -> float:
    """Wilson and Hilferty's normal score for what true rotations add to the residuals, given in variances."""
    constraints = (2 if scaled else 3) * len(fit.motion) - 5
    spread = 2 / (9 * max(constraints / repeats, 2.0))
    return ((misfit / constraints) ** (1 / 3) - 1 + spread) / math.sqrt(spread)

"""Which of a clip's points have parallax enough, and the standard errors; docs/method/uncertainty.md has the reasons.

The factor of the normal equations is at hand, so a few draws of the cameras' errors cost one solve each.
"""

import math
from typing import NamedTuple

from ..bundle.errors import looseness, most_looseness, scene_size
from ..bundle.noise import Noise, effective_variance
from ..dense.blocks import solve_upper
from ..dense.cholesky import back_substitute
from ..dense.space import (
    IDENTITY,
    ZERO,
    Mat3,
    Vec3,
    apply,
    cross,
    inner,
    inverse,
    multiple,
    plus,
    plus_multiple,
    plus_outer,
    times,
    trace,
    vec3,
)
from ..dense.vectors import add_multiple, fill, rescale
from ..projection.camera import PERSPECTIVE, axes
from ..runtime.jit import inline, step
from ..runtime.span import Span, flattened, local_zeros, section
from .lens import COLUMNS, RIGHT, Beliefs, factor_lens
from .selection import error_of
from .state import (
    INLIERS,
    POSE_UNKNOWNS,
    POSITION,
    SHARED_UNKNOWNS,
    SQUARES,
    WEIGHT,
    Clip,
    Rules,
    freedom_of,
    get3,
    put3,
)
from .system import System

# The rows of the errors by track, after those of `PointError`: 1 for a firm point, and the variance that bends give it.
POINT, ROOT, WORST, RELATIVE, FIRM, BENT, ERROR_ROWS = 0, 3, 12, 13, 14, 15, 16


class Shape(NamedTuple):
    """Of the firm points."""

    points: float
    centroid: Vec3
    scatter: Mat3


class Bends(NamedTuple):
    """Mean squares of the errors."""

    shape: float  # relative
    focal: float  # relative
    turn: float  # of the rotations, in radians
    tilt: float  # and the variance of the direction of view itself


@step
def judge_parallax(clip: Clip, variance: float, rules: Rules, errors: Span, scratch: Span) -> float:
    """Fill in the `errors` up to `FIRM`, and give the scene's size."""
    tracks, sigma, support = clip.tracks, math.sqrt(variance), 0.0
    fill(flattened(errors), 0.0)
    for p in range(tracks.shape[1]):
        errors[RELATIVE, p] = math.nan
        if tracks[WEIGHT, p]:
            point, root, errors[WORST, p], errors[RELATIVE, p] = error_of(tracks, p)
            put3(errors, POINT, p, point)
            for row in range(3):
                put3(errors, ROOT + 3 * row, p, root[row])
    worst, relative = errors[WORST], errors[RELATIVE]
    size = scene_size(section(errors, POINT, ROOT), worst, relative, rules.distance_share / sigma, scratch)
    for p in range(tracks.shape[1]):
        scratch[p] = sigma * looseness(worst[p], relative[p], rules.scene_share * size, rules.distance_share)
        support += tracks[INLIERS, p] / len(clip.cameras) if scratch[p] < 1 else 0.0
    for p in range(tracks.shape[1]):
        jitter = tracks[INLIERS, p] / max(support - 3, 1)
        most = most_looseness(jitter, tracks[POSITION + 3, p], rules.jitter_share, rules.scene_share)
        errors[FIRM, p] = scratch[p] < min(most, 1)
    return size


@step
def shape_of(errors: Span) -> Shape:
    count, total, squares = 0.0, ZERO[0], ZERO
    for p in range(errors.shape[1]):
        if errors[FIRM, p]:
            count += 1
            total = plus(total, 1.0, get3(errors, POINT, p))
            squares = plus_outer(squares, get3(errors, POINT, p))
    centroid = times(1 / count, total)
    return Shape(count, centroid, plus_multiple(multiple(1 / count, squares), -1.0, plus_outer(ZERO, centroid)))


@step
def bends_of(
    clip: Clip, system: System, beliefs: Beliefs, variance: float, signs: Span, shape: Shape, errors: Span, change: Span
) -> Bends:
    """A draw for each row of `signs`. Every number of the lens that was not given is free in them, admitted or not."""
    lens, poses = local_zeros(SHARED_UNKNOWNS, COLUMNS), len(system.pivots)
    sigma, moves = math.sqrt(variance / len(signs)), section(flattened(system.jacobian), 0, system.coupling.shape[1])
    factor_lens(system, clip.cameras[0], beliefs, variance, True, lens)
    turn = focal = bent = 0.0
    for draw in range(len(signs)):
        rescale(section(change, 0, poses), sigma, section(signs[draw], SHARED_UNKNOWNS, SHARED_UNKNOWNS + poses))
        for k in range(SHARED_UNKNOWNS):
            lens[k, RIGHT] = sigma * signs[draw, k]
        back_substitute(lens, RIGHT, section(change, poses, poses + SHARED_UNKNOWNS))
        solve_upper(system.lower, system.pivots, section(change, 0, poses + SHARED_UNKNOWNS))
        focal += (change[poses + PERSPECTIVE] / clip.cameras[0, PERSPECTIVE]) ** 2
        turn += _mean_square_turn(clip.cameras, change)
        fill(moves, 0.0)
        for k in range(len(system.coupling)):
            add_multiple(moves, -change[k], system.coupling[k])
        bent += _add_bend(moves, shape, errors)
    return Bends(bent / shape.points / trace(shape.scatter), focal, turn, _tilt(clip.cameras))


@inline
def _tilt(cameras: Span) -> float:
    mean = ZERO[0]
    for slot in range(len(cameras)):
        axis = axes(cameras[slot])[2]
        mean = plus(mean, 1 / len(cameras) / math.sqrt(inner(axis, axis)), axis)
    return 1 - inner(mean, mean)


@inline
def _mean_square_turn(cameras: Span, change: Span) -> float:
    """In the world's axes, and about their mean."""
    mean, squares = ZERO[0], 0.0
    for slot in range(len(cameras)):
        matrix, at = axes(cameras[slot]), POSE_UNKNOWNS * slot
        turn = times(1 / math.sqrt(inner(matrix[2], matrix[2])), apply(vec3(section(change, at, at + 3)), matrix))
        mean, squares = plus(mean, 1 / len(cameras), turn), squares + inner(turn, turn) / len(cameras)
    return squares - inner(mean, mean)


@step
def _add_bend(moves: Span, shape: Shape, errors: Span) -> float:
    """What is left of the points' whitened `moves` after the best shift, turn and change of scale, squared."""
    mean, moment, growth, total, size = ZERO[0], ZERO[0], 0.0, 0.0, trace(shape.scatter)
    for p in range(errors.shape[1]):
        if errors[FIRM, p]:
            point, shift = _shifted(moves, shape, errors, p)
            mean = plus(mean, 1.0, shift)
            moment = plus(moment, 1.0, cross(point, shift))
            growth += inner(point, shift)
    turn = apply(times(1 / shape.points, moment), inverse(plus_multiple(multiple(size, IDENTITY), -1.0, shape.scatter)))
    for p in range(errors.shape[1]):
        if errors[FIRM, p]:
            point, shift = _shifted(moves, shape, errors, p)
            left = plus(shift, -1 / shape.points, mean)
            left = plus(plus(left, -growth / shape.points / size, point), -1.0, cross(turn, point))
            errors[BENT, p], total = errors[BENT, p] + inner(left, left), total + inner(left, left)
    return total


@inline
def _shifted(moves: Span, shape: Shape, errors: Span, p: int) -> tuple[Vec3, Vec3]:
    """A point about the centroid, and its shift."""
    move = moves[p], moves[errors.shape[1] + p], moves[2 * errors.shape[1] + p]
    root = get3(errors, ROOT, p), get3(errors, ROOT + 3, p), get3(errors, ROOT + 6, p)
    return plus(get3(errors, POINT, p), -1.0, shape.centroid), apply(move, root)


@step
def own_errors(clip: Clip, variance: float, noise: Noise, errors: Span, out: Span) -> float:
    """Each firm point's standard error along its worst direction. Gives the sum of their variances, bends aside."""
    total = 0.0
    for p in range(len(out)):
        squares, inliers = clip.tracks[SQUARES, p], clip.tracks[INLIERS, p]
        own = effective_variance(squares, inliers, freedom_of(clip.tracks, p), variance, noise)
        out[p] = math.sqrt(own * errors[WORST, p] ** 2 + errors[BENT, p]) if errors[FIRM, p] else math.nan
        for row in range(ROOT, WORST if errors[FIRM, p] else ROOT):
            total += own * errors[row, p] ** 2
    return total

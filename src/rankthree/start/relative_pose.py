"""The rotation and the direction of travel between two calibrated views.

Gauss–Newton on Sampson's error runs from many random starts, one to a lane: first on a small sample, as in RANSAC, and
then robustly on all rays. Unlike a linear method it also works on a plane, where it finds both solutions.
"""

import math

from .._kernels.dense.cholesky import back_substitute, cholesky
from .._kernels.dense.order import numbers_up_to
from .._kernels.dense.random import Random, normal, uniform
from .._kernels.dense.space import Mat3, Vec3, apply, cross, inner, normalized, plus, product, times, transpose, vec3
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact, inline, step
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES, Vector, in_lane, spread, where
from .._kernels.runtime.span import Span, as_lanes, flattened
from .._kernels.runtime.structs import Floats2, Floats3
from ..camera.poses import rotation_by

SAMPLE, SAMPLE_STEPS, ROBUST_STEPS = 6, 10, 4
TRAVEL, LOSS, POSE_ITEMS = 9, 12, 13  # a pose is R's rows, t and its loss
RANDOM_TURN = 0.2


@routine
def relative_poses(rays: Floats3, width: float, random: Random, out: Floats2) -> None:
    """Fill the rows of `out`, a multiple of `LANES`, with poses for which b ∝ R a + t.

    `rays`, (N, 2, 3), are unit vectors a and b. `width` is the loss's, as a squared angle.
    """
    system, change, roll = as_lanes(zeros((6, 7 * LANES))), as_lanes(zeros(6 * LANES)), _roll(rays)
    for first in range(0, len(out), LANES):
        sample, turn, travel = _random_sample(rays, random), _random_vector(random), _random_vector(random)
        rotation = rotation_by(plus(times(RANDOM_TURN, turn), roll, (0.0, 0.0, 1.0)))
        travel = normalized(travel)
        for count in range(SAMPLE_STEPS + ROBUST_STEPS):
            system[:] = 0.0
            on_sample = count < SAMPLE_STEPS
            for k in range(SAMPLE if on_sample else len(rays)):
                a = vec3(sample[k, 0]) if on_sample else _in_all_lanes(rays[k, 0])
                b = vec3(sample[k, 1]) if on_sample else _in_all_lanes(rays[k, 1])
                _add_ray(apply(a, transpose(rotation)), b, travel, 0.0 if on_sample else 1 / width, system)
            rotation, travel = _stepped(rotation, travel, system, change)
        forwards = backwards = spread(0.0)
        for pair in rays:
            a, b = apply(vec3(pair[0]), transpose(rotation)), _in_all_lanes(pair[1])
            forwards += _loss(a, b, travel, width)
            backwards += _loss(a, b, times(-1.0, travel), width)
        travel = times(where(forwards < backwards, 1.0, -1.0), travel)
        loss = min(spread(math.inf), min(forwards, backwards))  # never NaN
        for k, item in enumerate(rotation[0] + rotation[1] + rotation[2] + travel + (loss,)):
            for lane in range(LANES):
                out[first + lane, k] = in_lane(item, lane)


@inline
def _in_all_lanes(ray: Span) -> Vec3:
    return spread(ray[0]), spread(ray[1]), spread(ray[2])


@compact
def _roll(rays: Span) -> float:
    """Cayley's parameter for the turn of one picture against the other."""
    a_mean = b_mean = moment = 0j
    for pair in rays:
        a, b = complex(pair[0, 0], pair[0, 1]), complex(pair[1, 0], pair[1, 1])
        a_mean, b_mean, moment = a_mean + a / len(rays), b_mean + b / len(rays), moment + a.conjugate() * b / len(rays)
    moment -= a_mean.conjugate() * b_mean
    return 2 * math.tan(0.499 * math.atan2(moment.imag, moment.real))


@compact
def _random_vector(random: Random) -> Vec3:
    items = zeros(3 * LANES)
    for k in range(len(items)):
        items[k] = normal(random)
    return vec3(as_lanes(items))


@compact
def _random_sample(rays: Span, random: Random) -> Span:
    """(SAMPLE, 2, 3) vectors. Each lane takes the first of a partial shuffle."""
    sample, order = zeros((SAMPLE, 2, 3 * LANES)), numbers_up_to(len(rays))
    for lane in range(LANES):
        for k in range(SAMPLE):
            place = k % len(rays)
            other = place + int(uniform(random) * (len(rays) - place))
            order[place], order[other] = order[other], order[place]
            for item, value in enumerate(flattened(rays[order[place]])):
                flattened(sample[k])[LANES * item + lane] = value
    return as_lanes(sample)


@inline
def _sampson(a: Vec3, b: Vec3, travel: Vec3) -> tuple[Vector, Vector]:
    """The epipolar residual, and the precision that makes it an angle."""
    first, second = cross(travel, a), cross(b, travel)
    return inner(b, first), 1.0 / (inner(first, first) + inner(second, second) + 1e-6)


@inline
def _add_ray(a: Vec3, b: Vec3, travel: Vec3, sharpness: float, system: Span) -> None:
    error, precision = _sampson(a, b, travel)
    root = 1.0 / (1.0 + error * error * precision * sharpness)
    row = cross(a, cross(b, travel)) + cross(a, b) + (-error,)
    for i in range(6):
        weighted = root * root * precision * row[i]
        for j in range(7):
            if j >= i:  # with constant bounds, both loops unroll
                system[i, j] += weighted * row[j]


@step
def _stepped(rotation: Mat3, travel: Vec3, system: Span, change: Span) -> tuple[Mat3, Vec3]:
    size = system[3, 3] + system[4, 4] + system[5, 5]
    for i in range(3):
        system[i, i] = system[i, i] * (1 + 1e-7) + 1e-12
        system[3 + i, 3 + i] += 1e-7 * size + 1e-12
        for j in range(i, 3):  # keeps the step across the direction of travel
            system[3 + i, 3 + j] += 1e3 * size * travel[i] * travel[j]
    cholesky(system, 6)
    back_substitute(system, 6, change)
    turn, shift = vec3(change), (change[3], change[4], change[5])
    limit = 1.0 / max(math.sqrt(4.0 * inner(turn, turn) + inner(shift, shift)), 1.0)
    travel = plus(travel, limit, shift)
    return product(rotation_by(times(limit, turn)), rotation), normalized(travel)


@inline
def _loss(a: Vec3, b: Vec3, travel: Vec3, width: float) -> Vector:
    """Between 0 and 1. Rays that meet behind a camera are judged as a point at infinity would be."""
    error, precision = _sampson(a, b, travel)
    normal, apart = cross(a, b), plus(a, -1.0, b)
    in_front = (inner(cross(b, travel), normal) > 0.0) & (inner(cross(a, travel), normal) > 0.0)
    square = where(in_front, error * error * precision, 0.5 * inner(apart, apart))
    return square / (square + width)

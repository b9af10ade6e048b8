"""The rotation and the direction of travel between two calibrated views.

Gauss–Newton on Sampson's error runs from many random starts, one to a lane: first on a small sample, as in RANSAC, and
then robustly on all rays. Unlike a linear method it also works on a plane, where it finds both solutions.
"""

import math

import numpy as np

from ..dense.cholesky import back_substitute, cholesky
from ..dense.space import Mat3, Vec3, apply, cross, inner, plus, product, put, times, transpose, vec3
from ..projection.camera import rotation_by
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.simd import LANES, Vector, broadcast, where, with_lane
from ..runtime.span import Span, as_lanes, span

SAMPLE, SAMPLE_STEPS, ROBUST_STEPS = 6, 10, 4


@kernel
def relative_poses(rays: Array, samples: Array, width: float, poses: Array, losses: Array) -> None:
    """Improve `poses`, (batches, 5, 3) vectors: a roll to start from, then room for R, and t, so that b ∝ R a + t.

    `rays`, (N, 2, 3), are unit vectors a and b. `samples` is (batches, SAMPLE, LANES). `width` is a squared angle.
    """
    scratch = np.empty((6, 7 * LANES)), np.empty(6 * LANES), np.empty((SAMPLE, 2, 3 * LANES))
    for batch in range(len(poses)):
        as_lanes(losses)[batch] = from_random_starts(
            span(rays), span(samples)[batch], width, as_lanes(poses)[batch], scratch
        )


@step
def from_random_starts(
    rays: Span, sample: Span, width: float, pose: Span, scratch: tuple[Array, Array, Array]
) -> Vector:
    system, change, chosen = as_lanes(scratch[0]), as_lanes(scratch[1]), as_lanes(scratch[2])
    for j in range(SAMPLE):
        for k in range(6):
            for lane in range(LANES):
                chosen[j, k // 3, k % 3] = with_lane(
                    chosen[j, k // 3, k % 3], lane, rays[sample[j, lane], k // 3, k % 3]
                )
    rotation, travel = rotation_by(vec3(pose[0])), vec3(pose[4])
    zero = broadcast(0.0, travel[0])
    for count in range(SAMPLE_STEPS + ROBUST_STEPS):
        for i in range(6):
            for j in range(7):
                system[i, j] = 0.0
        on_sample = count < SAMPLE_STEPS
        for j in range(SAMPLE if on_sample else len(rays)):
            a = vec3(chosen[j, 0]) if on_sample else times(zero + 1.0, vec3(rays[j, 0]))
            b = vec3(chosen[j, 1]) if on_sample else times(zero + 1.0, vec3(rays[j, 1]))
            _add_ray(apply(a, transpose(rotation)), b, travel, 0.0 if on_sample else 1 / width, system)
        rotation, travel = _stepped(rotation, travel, system, change)
    forwards = backwards = zero
    for j in range(len(rays)):
        a, b = apply(vec3(rays[j, 0]), transpose(rotation)), times(zero + 1.0, vec3(rays[j, 1]))
        forwards, backwards = forwards + _loss(a, b, travel, width), backwards + _loss(a, b, times(-1.0, travel), width)
    for row in range(3):
        put(pose[1 + row], rotation[row])
    put(pose[4], times(where(forwards < backwards, zero + 1.0, -1.0), travel))
    return min(forwards, backwards)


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
    return product(rotation_by(times(limit, turn)), rotation), times(1.0 / math.sqrt(inner(travel, travel)), travel)


@inline
def _loss(a: Vec3, b: Vec3, travel: Vec3, width: float) -> Vector:
    """Between 0 and 1. Rays that meet behind a camera are judged as a point at infinity would be."""
    error, precision = _sampson(a, b, travel)
    normal, apart = cross(a, b), plus(a, -1.0, b)
    in_front = (inner(cross(b, travel), normal) > 0.0) & (inner(cross(a, travel), normal) > 0.0)
    square = where(in_front, error * error * precision, 0.5 * inner(apart, apart))
    return square / (square + width)

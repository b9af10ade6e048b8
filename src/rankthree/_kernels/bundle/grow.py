"""Grow a reconstruction frame by frame: place a camera among the known points, then learn from its view.

Each track keeps a 3×3 information matrix, so a point counts for as much as it is known. A camera
placed among n points tilts at random by 1/√n of a point's angular noise, and in a pause that would pass
for parallax, so each track also sums its cameras' 1/n as its jitter.
"""

from typing import NamedTuple

import numpy as np

from ..cameras import resect
from ..jit import Array, kernel, step
from ..space import (
    ZERO,
    Mat3,
    Vec3,
    apply,
    inner,
    inverse,
    lower_root,
    mat3,
    multiple,
    plus,
    plus_outer,
    product,
    ridged,
    store,
    times,
    trace,
    vec3,
)
from ..span import Span, local_zeros, section, span

LEAST_POINTS, SAFE_POINTS = 4, 8  # a frame with many tracks must rest on the larger number
MOST_POINTS = 200  # more would hardly improve a start
REWEIGHTINGS = 5
WIDTH = 4.0  # of the robust weight, in median squared residuals
REJECTED = 0.02  # a track whose robust weight once falls this low places no more cameras
THICKNESS = 4.0  # the least ratio of the known points' variance to that of their errors, in any direction


class Rules(NamedTuple):
    variance: float  # of the noise
    loosest: float  # the largest variance at which a point counts as known
    jitter_share: float  # the most of its parallax that errors in the cameras may account for
    careful: bool  # whether to refuse a camera whose mirror or tilt the points barely fix
    metric: bool


class Growth(NamedTuple):
    """Frame f has the observations `starts[f]` to `starts[f + 1]`."""

    starts: Array
    track: Array
    xy: Array
    beliefs: Array  # (P, 5, 3): the information matrix, its product with the point, and (jitter, rejections, 0)
    cameras: Array  # (F, 3, 4)
    placed: Array


@kernel
def grow(growth: Growth, rules: Rules, order: Array, given: bool) -> int:
    """Place as many as can be of the frames in `order`, unless their cameras are `given`. Gives their number."""
    known, count = np.empty((MOST_POINTS, 5, 3)), 0
    for frame in order:
        if not growth.placed[frame]:
            first, last = growth.starts[frame], growth.starts[frame + 1]
            track, xy = section(span(growth.track), first, last), section(span(growth.xy), first, last)
            camera, beliefs = span(growth.cameras)[frame], span(growth.beliefs)
            support = len(track) if given else _place(track, xy, beliefs, rules, camera, known)
            if support:
                _learn(track, xy, camera, support, beliefs)
                growth.placed[frame], count = True, count + 1
    return count


@step
def _learn(track: Span, xy: Span, camera: Span, support: int, beliefs: Span) -> None:
    i, j = vec3(camera[0]), vec3(camera[1])
    for k in range(len(track)):
        belief = beliefs[track[k]]
        store(section(belief, 0, 3), plus_outer(plus_outer(mat3(belief), i), j))
        pull = plus(plus(vec3(belief[3]), xy[k, 0] - camera[0, 3], i), xy[k, 1] - camera[1, 3], j)
        belief[3, 0], belief[3, 1], belief[3, 2] = pull
        belief[4, 0] += 1 / max(support - 3, 1)


@step
def _place(track: Span, xy: Span, beliefs: Span, rules: Rules, camera: Span, scratch: Array) -> int:
    """Resect by reweighted least squares, and give the number of points that it rests on, or 0.

    A row of `scratch` is a covariance, a point, and (x, y, weight).
    """
    known, owners, count = span(scratch), local_zeros(MOST_POINTS), 0
    skip = len(track) // len(known) + 1
    for phase in range(skip):  # an even sample, whatever the tracks' order
        for k in range(phase, len(track) if count < len(known) // 2 else 0, skip):
            belief = beliefs[track[k]]
            covariance = inverse(ridged(mat3(belief)))
            doubt = rules.variance * trace(covariance)
            firm = doubt < rules.loosest and doubt * belief[4, 0] < rules.jitter_share
            if firm and not belief[4, 1] and count < len(known):
                entry, owners[count], count = known[count], track[k], count + 1
                store(section(entry, 0, 3), covariance)
                entry[3, 0], entry[3, 1], entry[3, 2] = apply(vec3(belief[3]), covariance)
                entry[4, 0], entry[4, 1], entry[4, 2] = xy[k, 0], xy[k, 1], 1 / (1 + trace(covariance) / 100)
    if count < (max(LEAST_POINTS, min(SAFE_POINTS, len(track) // 8)) if rules.careful else LEAST_POINTS):
        return 0
    for _ in range(REWEIGHTINGS):
        if not _fit(section(known, 0, count), rules, camera):
            return 0
        _reweigh(section(known, 0, count), camera, rules.variance)
    # A stray track's point soon moves to hide it, so its misses are remembered.
    for k in range(count if rules.careful else 0):
        beliefs[int(owners[k]), 4, 1] += known[k, 4, 2] * _surprise(known[k], camera)[1] < REJECTED
    return count


@step
def _fit(known: Span, rules: Rules, camera: Span) -> bool:
    total, center, image = 0.0, ZERO[0], ZERO[0]
    for k in range(len(known)):
        weight = known[k, 4, 2]
        total, center, image = (
            total + weight,
            plus(center, weight, vec3(known[k, 3])),
            plus(image, weight, vec3(known[k, 4])),
        )
    center, image = times(1 / total, center), times(1 / total, image)
    scatter, errors, i, j = ZERO, ZERO, ZERO[0], ZERO[0]
    for k in range(len(known)):
        share, offset = known[k, 4, 2] / total, plus(vec3(known[k, 3]), -1.0, center)
        scatter, own = plus_outer(scatter, times(share**0.5, offset)), mat3(known[k])
        errors = plus(errors[0], share, own[0]), plus(errors[1], share, own[1]), plus(errors[2], share, own[2])
        i, j = (
            plus(i, share * (known[k, 4, 0] - image[0]), offset),
            plus(j, share * (known[k, 4, 1] - image[1]), offset),
        )
    spread = inverse(scatter)
    # Points that are flat, but for their own errors, would leave the mirror open.
    if not trace(spread) > 0 or (rules.careful and THICKNESS * rules.variance * trace(product(spread, errors)) > 1):
        return False
    i, j = apply(i, spread), apply(j, spread)
    if rules.metric:
        i, j = _nearest_metric(i, j, lower_root(scatter))
    for row, slope in enumerate((i, j)):
        camera[row, 0], camera[row, 1], camera[row, 2] = slope
        camera[row, 3] = image[row] - inner(slope, center)
    return inner(i, i) > 0


@step
def _nearest_metric(i: Vec3, j: Vec3, shape: Mat3) -> tuple[Vec3, Vec3]:
    scale, rotation = resect(apply(i, shape), apply(j, shape), inverse(shape), shape, True)
    x, y, _ = multiple(scale, rotation)
    return x, y


@step
def _reweigh(known: Span, camera: Span, variance: float) -> None:
    """Weigh each point by how well its image could be foretold, and by Geman and McClure's rule on how well it was."""
    surprises = local_zeros(MOST_POINTS)
    for k in range(len(known)):
        surprises[k], known[k, 4, 2] = _surprise(known[k], camera)
    width = WIDTH * _rough_median(section(surprises, 0, len(known)), variance)
    for k in range(len(known)):
        known[k, 4, 2] = 1 / (known[k, 4, 2] * (1 + surprises[k] / width) ** 2)


@step
def _rough_median(values: Span, least: float) -> float:
    """The first of 2, 4, 8, … times `least` that most `values` are under."""
    bound, count = least, 0
    while 2 * count <= len(values) and bound < 1e30:
        bound, count = 2 * bound, 0
        for k in range(len(values)):
            count += values[k] < bound
    return bound


@step
def _surprise(entry: Span, camera: Span) -> tuple[float, float]:
    """The squared residual over its expected share of the noise, and that share."""
    squares, doubt = 0.0, 1.0
    for row in range(2):
        slope = vec3(camera[row])
        squares += (entry[4, row] - inner(slope, vec3(entry[3])) - camera[row, 3]) ** 2
        doubt += inner(slope, apply(slope, mat3(entry)))
    return squares / doubt, doubt

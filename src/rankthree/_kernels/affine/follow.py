"""One frame of a live stream: place its camera, learn from it, and judge each track in view."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..dense.space import inner, nearest_rotation, put, store, times, vec3
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.span import Span, span
from ..status import TrackStatus
from .beliefs import (
    ENERGY,
    PULL,
    REJECTIONS,
    ROWS,
    SLIPPING,
    VIEWS,
    Rules,
    estimate,
    is_far_off,
    is_firm,
    learn,
    place,
    surprise_at,
)
from .outliers import CUT, find_excess

MOST_POINTS = 1024
CONTRADICTION = 60.0  # a misfit of this many times the noise's variance means another scene
LEAST_VARIANCE = 1e-9
PROBATION = 16  # the most good sightings that a track needs to make up for its misses


class Findings(NamedTuple):
    camera: Array
    rotation: Array
    points: Array
    status: Array


class Units(NamedTuple):
    """Beliefs are in units of the scene's `size`, about the image point (x, y). All else is in pixels."""

    x: float
    y: float
    size: float


@kernel
def follow(track: Array, xy: Array, beliefs: Array, units: Units, rules: Rules, given: bool, out: Findings) -> float:
    """Gives the typical track's noise variance, or NaN if the frame cannot be placed. Its camera may be `given`."""
    count = len(track)
    scratch = np.empty((min(2 * count + 1, MOST_POINTS), ROWS, 3)), np.empty((count, 2)), np.empty((4, count))
    return _follow(span(track), span(xy), span(beliefs), units, rules, given, out, scratch)


@step
def _follow(
    track: Span, pixels: Span, beliefs: Span, units: Units, rules: Rules, given: bool, out: Findings, scratch: Any
) -> float:
    camera, xy, (x, y, size) = span(out.camera), span(scratch[1]), units
    for k in range(len(xy)):
        xy[k, 0], xy[k, 1] = (pixels[k, 0] - x) / size, (pixels[k, 1] - y) / size
    camera[0, 3], camera[1, 3] = (camera[0, 3] - x) / size, (camera[1, 3] - y) / size
    support, misfit = (len(track), 0.0) if given else place(track, xy, beliefs, rules, camera, scratch[0])
    if not support or misfit > CONTRADICTION * rules.variance:
        return math.nan
    for k in range(len(track)):
        if given or _is_credible(beliefs[track[k]], xy[k], camera, rules, misfit):
            learn(beliefs[track[k]], xy[k], camera, support)
    store(span(out.rotation), nearest_rotation(vec3(camera[0]), vec3(camera[1]))[1])
    camera[0, 3], camera[1, 3], camera[2, 3] = x + size * camera[0, 3], y + size * camera[1, 3], 1.0
    return _judge(track, beliefs, size, rules, scratch[2], out)


@inline
def _is_credible(belief: Span, image: Span, camera: Span, rules: Rules, misfit: float) -> bool:
    """A sighting that is far off is not learnt, so a track that has jumped stays out, and one that glitched returns."""
    point, covariance = estimate(belief)
    missed = is_firm(belief, covariance, rules) and is_far_off(surprise_at(image, point, covariance, camera)[0], misfit)
    belief[REJECTIONS] = min(belief[REJECTIONS] + 1, PROBATION) if missed else max(belief[REJECTIONS] - 1, 0)
    return not missed


@step
def _judge(track: Span, beliefs: Span, size: float, rules: Rules, scratch: Array, out: Findings) -> float:
    squares, freedom, excess = span(scratch)[0], span(scratch)[1], span(scratch)[2]
    for k in range(len(track)):
        belief = beliefs[track[k]]
        point, covariance = estimate(belief)
        squares[k], freedom[k] = belief[ENERGY] - inner(point, vec3(belief[PULL])), 2 * belief[VIEWS] - 3
        put(span(out.points)[k], times(size, point))
        is_known = is_firm(belief, covariance, rules)
        out.status[k] = TrackStatus.USED.value if is_known else TrackStatus.NO_PARALLAX.value
    variance, _ = find_excess(squares, freedom, LEAST_VARIANCE, excess, span(scratch)[3])
    for k in range(len(track)):
        belief = beliefs[track[k]]
        belief[SLIPPING] = excess[k] > CUT
        if freedom[k] < 1:
            out.status[k] = TrackStatus.TOO_FEW_VIEWS.value
        elif belief[SLIPPING] or belief[REJECTIONS]:
            out.status[k] = TrackStatus.OUTLIER.value
        if out.status[k] != TrackStatus.USED.value:
            put(span(out.points)[k], (math.nan, math.nan, math.nan))
    return variance if variance > 0 else rules.variance

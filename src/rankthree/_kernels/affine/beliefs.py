"""What is known of each track so far: place a camera among the known points, then learn from its view.

Each track keeps a 3×3 information matrix, so a point counts for as much as it is known. A camera
placed among n points tilts at random by 1/√n of a point's angular noise, and in a pause that would pass
for parallax, so each track also sums its cameras' 1/n as its jitter.
"""

from typing import NamedTuple

from ..dense.space import (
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
    plus_multiple,
    plus_outer,
    product,
    put,
    ridged,
    store,
    times,
    trace,
    vec3,
)
from ..runtime.jit import Array, inline, step
from ..runtime.span import Span, section, span
from .cameras import resect

LEAST_POINTS, SAFE_POINTS = 4, 8  # a frame with many tracks must rest on the larger number
REWEIGHTINGS = 5
WIDTH = 4.0  # of the robust weight, in median squared residuals
REJECTED = 0.02  # the robust weight under which a sighting is far off
THICKNESS = 4.0  # the least ratio of the known points' variance to that of their errors, in any direction

# A track's belief is (ROWS, 3): its information matrix, that matrix times its point, and two rows of tallies.
ROWS, PULL = 6, 3
JITTER, REJECTIONS, ENERGY = (4, 0), (4, 1), (4, 2)  # the last is the sum of its squared, centered positions
VIEWS, SLIPPING = (5, 0), (5, 1)

# A known point, as a camera is fitted to it, is also (ROWS, 3): its covariance, itself, and these.
POINT, IMAGE = 3, 4
WEIGHT, OWNER, SURPRISE = (4, 2), (5, 0), (5, 1)


class Rules(NamedTuple):
    variance: float  # of the noise
    loosest: float  # the largest variance at which a point counts as known
    jitter_share: float  # the most of its parallax that errors in the cameras may account for
    careful: bool  # whether to refuse a camera whose mirror or tilt the points barely fix
    metric: bool


@inline
def learn(belief: Span, image: Span, camera: Span, support: int) -> None:
    i, j, x, y = vec3(camera[0]), vec3(camera[1]), image[0] - camera[0, 3], image[1] - camera[1, 3]
    store(section(belief, 0, 3), plus_outer(plus_outer(mat3(belief), i), j))
    put(belief[PULL], plus(plus(vec3(belief[PULL]), x, i), y, j))
    belief[JITTER] += 1 / max(support - 3, 1)
    belief[ENERGY] += x * x + y * y
    belief[VIEWS] += 1


@inline
def is_far_off(surprise: float, misfit: float) -> bool:
    return _robust_weight(surprise, misfit) < REJECTED


@inline
def estimate(belief: Span) -> tuple[Vec3, Mat3]:
    """The point, and its covariance under unit noise."""
    covariance = inverse(ridged(mat3(belief)))
    return apply(vec3(belief[PULL]), covariance), covariance


@inline
def is_firm(belief: Span, covariance: Mat3, rules: Rules) -> bool:
    doubt = rules.variance * trace(covariance)
    return doubt < rules.loosest and doubt * belief[JITTER] < rules.jitter_share


@step
def place(track: Span, xy: Span, beliefs: Span, rules: Rules, camera: Span, scratch: Array) -> tuple[int, float]:
    """Resect by reweighted least squares. Gives the number of points that it rests on, or 0, and their misfit.

    The misfit is about their median squared residual, where that is over the noise's.
    """
    known = section(span(scratch), 0, _gather_known(track, xy, beliefs, rules, span(scratch)))
    if len(known) < (max(LEAST_POINTS, min(SAFE_POINTS, len(track) // 8)) if rules.careful else LEAST_POINTS):
        return 0, 0.0
    misfit = 0.0
    for _ in range(REWEIGHTINGS):
        if not _fit(known, rules, camera):
            return 0, 0.0
        misfit = _reweigh(known, camera, rules.variance)
    return len(known), misfit


@step
def _gather_known(track: Span, xy: Span, beliefs: Span, rules: Rules, known: Span) -> int:
    count, skip = 0, len(track) // len(known) + 1
    for phase in range(skip):  # an even sample, whatever the tracks' order
        for k in range(phase, len(track) if count < len(known) // 2 else 0, skip):
            belief = beliefs[track[k]]
            point, covariance = estimate(belief)
            trusted = not belief[REJECTIONS] and not belief[SLIPPING]
            if trusted and is_firm(belief, covariance, rules) and count < len(known):
                entry, count = known[count], count + 1
                store(section(entry, 0, 3), covariance)
                put(entry[POINT], point)
                put(entry[IMAGE], (xy[k, 0], xy[k, 1], 1 / (1 + trace(covariance) / 100)))
                entry[OWNER] = track[k]
    return count


@step
def _fit(known: Span, rules: Rules, camera: Span) -> bool:
    total, center, image = 0.0, ZERO[0], ZERO[0]
    for k in range(len(known)):
        entry, weight = known[k], known[k][WEIGHT]
        total += weight
        center, image = plus(center, weight, vec3(entry[POINT])), plus(image, weight, vec3(entry[IMAGE]))
    center, image = times(1 / total, center), times(1 / total, image)
    scatter, errors, i, j = ZERO, ZERO, ZERO[0], ZERO[0]
    for k in range(len(known)):
        entry = known[k]
        share, offset = entry[WEIGHT] * (1 / total), plus(vec3(entry[POINT]), -1.0, center)
        scatter = plus_multiple(scatter, share, plus_outer(ZERO, offset))
        errors = plus_multiple(errors, share, mat3(entry))
        i = plus(i, share * (entry[IMAGE, 0] - image[0]), offset)
        j = plus(j, share * (entry[IMAGE, 1] - image[1]), offset)
    spread = inverse(scatter)
    # Points that are flat, but for their own errors, would leave the mirror open.
    if not trace(spread) > 0 or (rules.careful and THICKNESS * rules.variance * trace(product(spread, errors)) > 1):
        return False
    i, j = apply(i, spread), apply(j, spread)
    if rules.metric:
        i, j = _nearest_metric(i, j, lower_root(scatter))
    for row, slope in enumerate((i, j)):
        put(camera[row], slope)
        camera[row, 3] = image[row] - inner(slope, center)
    return inner(i, i) > 0


@step
def _nearest_metric(i: Vec3, j: Vec3, shape: Mat3) -> tuple[Vec3, Vec3]:
    scale, rotation = resect(apply(i, shape), apply(j, shape), inverse(shape), shape, True)
    x, y, _ = multiple(scale, rotation)
    return x, y


@step
def _reweigh(known: Span, camera: Span, variance: float) -> float:
    """Weigh each point by how well its image could be foretold, and by how well it was. Gives the misfit."""
    for k in range(len(known)):
        entry = known[k]
        entry[SURPRISE], entry[WEIGHT] = surprise_at(entry[IMAGE], vec3(entry[POINT]), mat3(entry), camera)
    misfit = _rough_median_surprise(known, variance)
    for k in range(len(known)):
        known[k][WEIGHT] *= _robust_weight(known[k][SURPRISE], misfit)
    return misfit


@inline
def _robust_weight(surprise: float, misfit: float) -> float:
    """Geman and McClure's."""
    return 1 / (1 + surprise * (1 / (WIDTH * misfit))) ** 2


@step
def _rough_median_surprise(known: Span, least: float) -> float:
    """The first of 2, 4, 8, … times `least` that most are under."""
    bound, count = least, 0
    while 2 * count <= len(known) and bound < 1e30:
        bound, count = 2 * bound, 0
        for k in range(len(known)):
            count += known[k][SURPRISE] < bound
    return bound


@inline
def surprise_at(image: Span, point: Vec3, covariance: Mat3, camera: Span) -> tuple[float, float]:
    """The squared residual, weighted by the precision with which it could be foretold, and that precision."""
    squares, doubt = 0.0, 1.0
    for row in range(2):
        slope = vec3(camera[row])
        squares += (image[row] - inner(slope, point) - camera[row, 3]) ** 2
        doubt += inner(slope, apply(slope, covariance))
    return squares * (1 / doubt), 1 / doubt

"""Other fits of the same tracks, for an estimate that few points or weak perspective leave in doubt.

A linearisation sees only its own valley, and noise in the points makes even that look steeper than it is.
"""

import contextlib
import itertools
import math
from collections.abc import Iterator

import numpy as np

from .._kernels.dense.random import Random
from .._kernels.runtime.jit import Array, compact
from .._kernels.runtime.routines import NothingFitsError
from ..bundle.adjust import adjust, cost_of
from ..bundle.triangulate import triangulate
from ..camera.fields import ASPECT, PERSPECTIVE, has
from ..camera.poses import SCALED
from ..judge.bootstrap import Bends
from ..judge.constraints import take_focal_length
from ..judge.noise import noise_of
from ..judge.private_fields import demanded_score
from ..judge.selection import refine_roughly
from ..judge.shape import change_of_shape, rotation_errors, shape_error
from ..judge.uncertainty import Errors
from ..scene.estimate import Estimate, change_model, mirror
from ..scene.thresholds import THRESHOLDS
from .choice import affine_starts, is_plainly_deep, other_starts
from .plane import second_solution
from .regrowth import is_same_fit, most_growths

STEPS, TOLERANCE = 25, 1e-3
FOCAL_FACTORS, ASPECT_FACTORS = (4.0, 0.5), (16 / 9, 9 / 16)
MOST_CHANGES = 3
LAPS = 2, 2, 3, 6, 12  # steps, after each of which a rival may drop out
CONFIRMATIONS = 2  # other starts that must reach the same fit, for no more to be tried


@compact
def is_in_doubt(estimate: Estimate, bends: Bends, is_flat: bool) -> bool:
    if estimate.unknowns.at_infinity:
        return False
    is_weak = is_flat or _is_loose(estimate, bends)
    return (
        estimate.in_view < THRESHOLDS.few_points
        or _lacks_aspect(estimate)
        or (estimate.unknowns.has_perspective and is_weak)
    )


@compact
def _is_loose(estimate: Estimate, bends: Bends) -> bool:
    """Whether another focal length may fit better than the linearisation foresees."""
    is_loose = bends.focal > THRESHOLDS.linear_focal**2 or bends.tilt_ratio < THRESHOLDS.linear_tilt
    return is_loose and not is_on_rails(estimate, bends)


@compact
def is_on_rails(estimate: Estimate, bends: Bends) -> bool:
    """Whether a deep scene is plainly seen without any turn, so that every focal length fits alike."""
    unknowns = estimate.unknowns
    lacks_focal = unknowns.has_perspective and not (unknowns.at_infinity or unknowns.has_given_focal)
    return lacks_focal and not bends.turns and is_plainly_deep(estimate)


def best_of_rivals(estimate: Estimate, bends: Bends, is_flat: bool, random: Random) -> tuple[Estimate, Errors]:
    """The best fit, and the standard errors that the others which fit nearly as well imply."""
    is_sparse = estimate.in_view < THRESHOLDS.few_points or estimate.tiles.observations < THRESHOLDS.few_observations
    is_deep = is_plainly_deep(estimate) and bends.focal < THRESHOLDS.focal_uncertainty**2
    starts = [] if is_deep else affine_starts(estimate, random)
    if is_flat or is_sparse:
        others = itertools.islice(other_starts(estimate, random), most_growths(estimate))
        starts += _until_confirmed(estimate, others, 0 if is_sparse else CONFIRMATIONS)
    focal_factors = FOCAL_FACTORS if _is_loose(estimate, bends) or not is_deep else ()
    estimate = max([estimate, *starts], key=lambda start: start.cameras.placed.sum())
    for _ in range(MOST_CHANGES):
        firm, current = estimate.firm.copy(), estimate.copy()
        noise, cost = noise_of(current, current.kept), adjust(current, STEPS, TOLERANCE).cost
        variance = current.resolution * min(noise.student, 1e6) * math.sqrt(noise.repeats)
        rivals = [
            ((_raced(rival, cost, variance) - cost) / variance, rival)
            for rival in _rivals(current, starts, is_deep, is_flat, focal_factors)
        ]
        excess, best = min(
            ((excess + _penalty(rival), rival) for excess, rival in rivals),
            key=lambda pair: pair[0],
            default=(0, current),
        )
        if not excess < _penalty(current) - 1:
            break
        with contextlib.suppress(NothingFitsError):
            if best.unknowns.has_perspective and not best.unknowns.zooms:
                best.unknowns = best.unknowns.freeing(PERSPECTIVE)
            if _lacks_aspect(best):
                best.unknowns = best.unknowns.freeing(ASPECT)
            refine_roughly(best)
            starts, estimate = [current, *starts], best
        if is_deep and is_same_fit(estimate, current):  # it had only converged further
            return estimate, Errors()
    close = [(excess, rival) for excess, rival in rivals if excess < THRESHOLDS.rival_evidence]
    if close and current.unknowns.has_given_focal and current.unknowns.has_perspective:
        current = current.copy()  # only the rivals that remain under that focal length count
        cost = take_focal_length(current)
        close = [((take_focal_length(rival) - cost) / variance, rival) for _, rival in close]
    errors = [
        _differences(rival, current, firm) / math.sqrt(max(excess, 1))
        for excess, rival in close
        if excess < THRESHOLDS.rival_evidence
    ]
    return estimate, Errors(*np.nan_to_num(np.max([np.zeros(4), *errors], axis=0), nan=math.inf).tolist())


def _differences(rival: Estimate, best: Estimate, firm: Array) -> Array:
    """As `Errors`. A mirror image is no other shape, and a camera without perspective has no position."""
    found = Errors(change_of_shape(rival, best, firm))
    if rival.unknowns.has_perspective and best.unknowns.has_perspective and math.isfinite(found.depth):
        first, second = rival.cameras[best.cameras.placed], best.cameras[best.cameras.placed]
        turn = math.radians(_rms(rotation_errors(first.rotations, second.rotations)))
        focal = _rms(second.perspective / first.perspective - 1)
        found = Errors(found.depth, shape_error(first.centers, second.centers), turn, focal)
    return np.array(found)


def _rms(values: Array) -> float:
    return math.sqrt(np.square(values).mean())


@compact
def _lacks_aspect(estimate: Estimate) -> bool:
    return estimate.unknowns.picture.is_normalized and has(estimate.unknowns.unspecified, ASPECT)


def _penalty(estimate: Estimate) -> float:
    """The χ² that a lens for each frame has to earn, and perspective too unless a focal length is given."""
    has_extra = estimate.unknowns.has_perspective != estimate.unknowns.has_given_focal
    return THRESHOLDS.perspective_score**2 * has_extra + demanded_score(estimate, estimate.unknowns.private)


def _until_confirmed(estimate: Estimate, starts: Iterator[Estimate], needed: int) -> list[Estimate]:
    """Those that differ from the estimate. All are tried if no confirmation is `needed`."""
    others, confirmed = [], 0
    for start in starts:
        if needed and is_same_fit(start, estimate):
            confirmed += 1
        else:
            others.append(start)
        if confirmed == needed > 0:
            break
    return others


def _raced(rival: Estimate, to_beat: float, variance: float) -> float:
    """Its cost. It drops out once it could not catch up even at several times its present pace."""
    cost, margin = cost_of(rival), THRESHOLDS.rival_evidence * variance
    for steps in LAPS:
        report = adjust(rival, steps, TOLERANCE)
        gain, cost = cost - report.cost, report.cost
        if report.converged or cost - 4 * gain > to_beat + margin:
            break
    return cost


def _rivals(
    estimate: Estimate, starts: list[Estimate], is_deep: bool, is_flat: bool, focal_factors: tuple[float, ...]
) -> Iterator[Estimate]:
    """Each has the same inliers as the estimate, so that their costs compare."""
    for start in starts:
        if start.cameras.placed[estimate.cameras.placed].all():
            rival = estimate.copy()
            rival.cameras, rival.unknowns = start.cameras.copy(), start.unknowns
            rival.cameras.mark(~estimate.cameras.placed, False)
            yield _triangulated(rival)
    if is_flat and estimate.unknowns.has_perspective and (second := second_solution(estimate)):
        yield _triangulated(second)
    for factor in ASPECT_FACTORS * _lacks_aspect(estimate):
        rival = estimate.copy()
        rival.unknowns = estimate.unknowns.holding(ASPECT)
        rival.cameras.table[:, ASPECT] *= factor
        yield _triangulated(rival)
    if not has(estimate.unknowns.shared, PERSPECTIVE):
        return
    has_given_focal = estimate.unknowns.has_given_focal
    if not is_deep:
        flat, twin = estimate.copy(), estimate.copy()
        change_model(flat, SCALED)
        if not has_given_focal:
            yield _triangulated(flat)
        mirror(twin)
        yield _with_focal_times(twin, -1.0)
    if not has_given_focal:  # or noise would lead it astray along a valley that is flat
        yield from (_with_focal_times(estimate.copy(), factor) for factor in focal_factors)


def _with_focal_times(rival: Estimate, factor: float) -> Estimate:
    rival.unknowns = rival.unknowns.holding(PERSPECTIVE)
    rival.cameras.perspective[:] /= factor
    return _triangulated(rival)


def _triangulated(estimate: Estimate) -> Estimate:
    estimate.points.position[:] = np.nan
    triangulate(estimate)
    return estimate

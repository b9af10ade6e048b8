"""Which numbers of the lens the tracks call for.

Each is judged by its distance from its usual value, in standard errors that take whole tracks as the independent
units. With independent pixels instead, a tracker's drift would pass for perspective.
"""

import copy
import math
from typing import NamedTuple

import numpy as np

from .._kernels.dense.cholesky import back_substitute, cholesky
from .._kernels.dense.order import median, numbers_up_to
from .._kernels.dense.vectors import add_multiple
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span, flattened
from .._kernels.runtime.structs import Floats, Floats2, Floats3, Ints, struct
from ..bundle.adjust import cost_of
from ..bundle.move import move_cameras
from ..bundle.solver import Solver, inner_product, solve, undamped_solver
from ..bundle.system import PRODUCT, SQUARE, response_to, system_of
from ..bundle.triangulate import triangulate_some
from ..camera.cameras import placed_frames
from ..camera.fields import ASPECT, CENTER_X, CENTER_Y, K1, K2, PERSPECTIVE, POSE, has, listed, place_of
from ..camera.poses import PINHOLE
from ..scene.estimate import Estimate, change_model
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns, freeing, holding, with_private, zooming
from .noise import noise_of, student_factor
from .selection import refine_roughly

MAX_CHANGES = 10
TOLERANCE = 1e-4
NO_FIELD = -1


class Evidence(NamedTuple):
    """Of one number of the lens, were it free."""

    value: float
    error: float  # its standard error
    gain: float  # the fall in the cost that freeing it brings
    unexplained: float  # the part of the remaining cost that persists from frame to frame


@struct
class LensFit:
    """The linearised fit of the admitted numbers of the lens, and of some more."""

    solver: Solver
    admitted: int  # as a set
    fields: Ints
    columns: Floats3  # of the system's inverse, for those
    covariance: Floats2  # under unit noise
    steps: Floats  # Gauss–Newton's


@routine
def fit_lens(estimate: Estimate, more: int = 0) -> LensFit:
    """`more` is a set of fields."""
    at = copy.copy(estimate)
    at.variance = estimate.resolution
    system = system_of(at, freeing(estimate.unknowns, more))
    fields, frames = listed(system.estimate.unknowns.shared), len(estimate.frames)
    solver, unit, count = undamped_solver(system, 2 * len(fields)), zeros(system.right.shape), len(fields)
    fit = LensFit(
        solver, estimate.unknowns.shared, fields, zeros((count, *unit.shape)), zeros((count, count)), zeros(count)
    )
    for k, column in enumerate(fit.columns):
        flattened(unit[frames:])[k] = 1.0
        solve(solver, unit, column, TOLERANCE)
        flattened(unit[frames:])[k] = 0.0
        fit.covariance[k] = flattened(column[frames:])[:count]
        fit.steps[k] = inner_product(column, system.right)
    return fit


@routine
def evidence(fit: LensFit, field: int, by_tracks: bool = True) -> Evidence:
    """With the admitted numbers free too, and the others held."""
    estimate = fit.solver.system.estimate
    at = place_of(estimate.unknowns.shared, field)
    mix, inverse, shift = _with_others_held(fit, at), 0.0, 0.0
    for k, share in enumerate(mix):
        inverse += share * fit.covariance[k, at]
        shift += share * fit.steps[k]
    precision, value = 1 / max(inverse, 1e-300), estimate.cameras.table[0, field] + shift
    variance, unexplained = student_factor(estimate) * estimate.variance / precision, 0.0
    if by_tracks:
        variance = max(variance, _variance_by_tracks(fit, mix, shift * precision))
        unexplained = max(_persistent_cost(estimate) - precision * shift**2, 0.0)
    return Evidence(value, math.sqrt(variance), precision * (value - estimate.unknowns.usual[field]) ** 2, unexplained)


@routine
def _persistent_cost(estimate: Estimate) -> float:
    cost = cost_of(estimate)
    return max(noise_of(estimate, estimate.kept).slow * cost, cost - estimate.white_variance * estimate.redundancy)


@compact
def _with_others_held(fit: LensFit, at: int) -> Span:
    """The mix of the `columns` that moves none of the numbers that are neither admitted nor the one `at` that place."""
    held, count = zeros(len(fit.fields), np.int64), 0
    for k, field in enumerate(fit.fields):
        held[count] = k
        count += k != at and not has(fit.admitted | _with_lower_orders(fit.fields[at]), field)
    equations, regression, mix = zeros((count, count + 1)), zeros(count), zeros(len(fit.fields))
    for i in range(count):
        for j in range(count):
            equations[i, j] = (fit.covariance[held[i], held[j]] + fit.covariance[held[j], held[i]]) / 2
        equations[i, i] *= 1 + 1e-12
        equations[i, count] = fit.covariance[held[i], at]
    cholesky(equations, count)
    back_substitute(equations, count, regression)
    mix[at] = 1.0
    for i in range(count):
        mix[held[i]] = -regression[i]
    return mix


@compact
def _with_lower_orders(field: int) -> int:
    """As a set. k₂ can cancel k₁ over most of the picture, and then neither stands out alone."""
    return 1 << K1 | 1 << K2 if field == K2 else 1 << field


@compact
def _direction(fit: LensFit, mix: Span) -> Span:
    direction = zeros(fit.columns.shape[1:])
    for k, share in enumerate(mix):
        add_multiple(flattened(direction), share, flattened(fit.columns[k]))
    return direction


@compact
def _variance_by_tracks(fit: LensFit, mix: Span, length: float) -> float:
    """The sum of each track's squared influence, once a step of that `length` along the mix is taken."""
    response, variance = response_to(fit.solver.system, _direction(fit, mix)), 0.0
    for p, product in enumerate(response[PRODUCT]):
        variance += (product + length * response[SQUARE, p]) ** 2
    return variance


@routine
def choose_lens(estimate: Estimate) -> None:
    """Admit or drop one number of a refined estimate at a time. Cameras without perspective may become pinholes."""
    may_zoom, admissions = estimate.unknowns.prior.may_zoom, zeros(POSE, np.int64)
    for _ in range(MAX_CHANGES):
        unknowns = copy.copy(estimate.unknowns)
        if not unknowns.unspecified:
            break
        fit = fit_lens(estimate, unknowns.unspecified)
        field, gain = _next_change(fit, unknowns, admissions)
        by_zoom = (
            zoom_gain(estimate) if may_zoom and has(unknowns.shared, PERSPECTIVE) and not unknowns.private else 0.0
        )
        may_zoom &= by_zoom > 0 or not unknowns.has_perspective
        fields, by_frames = _best_private(fit)
        if by_frames > max(by_zoom, gain):
            estimate.unknowns = with_private(unknowns, fields)
        elif by_zoom > gain:
            estimate.unknowns = zooming(unknowns)
        elif field == NO_FIELD:
            break
        elif field == PERSPECTIVE:
            change_model(estimate, PINHOLE)
        elif has(unknowns.shared, field):
            hold_at(estimate, fit, field, unknowns.prior.mean[field])
            if estimate.unknowns.shared == 1 << PERSPECTIVE:  # nothing is left to drop
                break
        else:
            estimate.unknowns = freeing(unknowns, _with_lower_orders(field))
            admissions[field] += 1
        refine_roughly(estimate)


@routine
def hold_at(estimate: Estimate, fit: LensFit, field: int, value: float) -> None:
    """Hold a free number at a value. The cameras and the points follow it, as the linearised fit foresees."""
    at, previous = place_of(fit.solver.system.estimate.unknowns.shared, field), copied(estimate.cameras.table)
    direction, step = _direction(fit, _with_others_held(fit, at)), zeros(fit.columns.shape[1:])
    slope = flattened(direction[len(estimate.frames) :])[at]
    if slope > 0:
        add_multiple(flattened(step), (value - previous[0, field]) / slope, flattened(direction))
        move_cameras(estimate.cameras, fit.solver.system.estimate.unknowns, estimate.constraints.lens_of_frame, step)
    estimate.unknowns = holding(estimate.unknowns, 1 << field)
    for held in listed(fit.solver.system.estimate.unknowns.shared & ~estimate.unknowns.shared):
        for frame, camera in enumerate(estimate.cameras.table):
            camera[held] = value if held == field else previous[frame, held]  # exactly
    triangulate_some(estimate, estimate.kept, previous)


@routine
def shows_perspective(estimate: Estimate) -> bool:
    """Whether a pinhole fit's perspective stands clear of zero."""
    found = evidence(fit_lens(estimate), PERSPECTIVE)
    return found.value > THRESHOLDS.perspective_score * found.error


@compact
def _next_change(fit: LensFit, unknowns: Unknowns, admissions: Span) -> tuple[int, float]:
    """The number that gains most by being admitted or, failing that, the one that has least right to be.

    One that has been admitted twice stays, so that the choice cannot cycle.
    """
    best, most, weakest, least = NO_FIELD, -1.0, NO_FIELD, math.inf
    for field in listed(unknowns.unspecified):
        if _is_always_free(field, unknowns) or admissions[field] > 1:
            continue
        rough = evidence(fit, field, False)
        # The error by tracks is the larger, and takes two more passes.
        stands_out = _score(field, rough, unknowns) > 1 and _score(field, evidence(fit, field), unknowns) > 1
        if has(unknowns.shared, field):
            if not stands_out and rough.gain < least:
                weakest, least = field, rough.gain
        elif stands_out and rough.gain > most:
            best, most = field, rough.gain
    return (weakest, 0.0) if best == NO_FIELD else (best, most)


@compact
def _is_always_free(field: int, unknowns: Unknowns) -> bool:
    if field == K1:
        return has(unknowns.shared, K2)
    return field == PERSPECTIVE and unknowns.has_perspective


@compact
def _demand(field: int, unknowns: Unknowns) -> tuple[float, float]:
    """By how many standard errors a number must differ from its usual value to be admitted, and the least offset."""
    if field == PERSPECTIVE:
        return THRESHOLDS.perspective_score, 0.0
    if field == K1 or field == K2:  # noqa: SIM109
        return THRESHOLDS.distortion_scores[field - K1], 0.0
    if unknowns.prior.held_deviation[field] == unknowns.prior.deviation[field]:  # it has no usual value to speak of
        return 1.0, 0.0
    return THRESHOLDS.lens_score, THRESHOLDS.least_offset * (1.0 if field == ASPECT else unknowns.picture.width)


@compact
def _score(field: int, found: Evidence, unknowns: Unknowns) -> float:
    """Over 1 if the number is called for."""
    errors, least = _demand(field, unknowns)
    score = abs(found.value - unknowns.usual[field]) / max(errors * found.error, least)
    if errors < THRESHOLDS.lens_score:
        return score
    if field == ASPECT and not 1 / THRESHOLDS.most_aspect < found.value < THRESHOLDS.most_aspect:
        return 0.0
    # A tracker's drift is partly shared between tracks, and a number that leaves much unexplained may be only that.
    return min(score, math.sqrt(found.gain / found.unexplained / THRESHOLDS.lens_gain)) if found.unexplained else score


@routine
def zoom_gain(estimate: Estimate) -> float:
    """The fall in the cost with a focal length for each frame, or 0 if that is not called for."""
    must_zoom = estimate.unknowns.prior.must_zoom
    if estimate.in_view < THRESHOLDS.few_points / 2 and not must_zoom:
        return 0.0
    gain = _gain(estimate, zooming(estimate.unknowns))
    if must_zoom:
        return max(gain, 1e-300)
    if not is_worth_freeing(estimate, gain, 1):
        return 0.0
    gain -= _gain(estimate, estimate.unknowns)  # what a rough fit has left to gain is no sign of a zoom
    return gain if is_worth_freeing(estimate, gain, 1) else 0.0


@routine
def may_hide_zoom(start: Estimate) -> bool:
    """Through an endless lens a zoom is a step forwards. A fit with one focal length runs off towards that.

    It then has a k₁ that no lens has, or residuals that persist.
    """
    unknowns, camera = start.unknowns, start.cameras.table[0]
    may_zoom = unknowns.prior.may_zoom and not (unknowns.has_given_focal or unknowns.prior.must_zoom)
    if not may_zoom or 2 * camera[PERSPECTIVE] > unknowns.prior.mean[PERSPECTIVE]:
        return False
    if has(unknowns.shared, K1) and abs(camera[K1]) > 2 * unknowns.prior.deviation[K1]:
        return True
    return noise_of(start, start.kept).slow * start.variance > (THRESHOLDS.body_noise * unknowns.picture.width) ** 2


@routine
def is_worth_freeing(estimate: Estimate, gain: float, numbers: int) -> bool:
    """Whether so many more `numbers` in each frame explain far more than chance, and than the drift that they leave."""
    cost = cost_of(estimate)
    by_chance = numbers * estimate.cameras.count_placed * max(cost / max(estimate.redundancy, 1.0), estimate.resolution)
    if not gain >= THRESHOLDS.zoom_gain * by_chance + THRESHOLDS.zoom_share * cost:
        return False
    return gain > THRESHOLDS.lens_gain * (_persistent_cost(estimate) - gain)


@compact
def _best_private(fit: LensFit) -> tuple[int, float]:
    """The set of fields besides the focal length that gains most by differing from frame to frame, and its gain.

    A stabiliser moves the centre, and cameras whose focal lengths differ have their own distortion too.
    """
    estimate = fit.solver.system.estimate
    unknowns = estimate.unknowns
    fields = 1 << K1 if unknowns.zooms else 1 << CENTER_X | 1 << CENTER_Y
    is_open = unknowns.has_perspective and unknowns.unspecified & fields == fields
    if not is_open or estimate.in_view < THRESHOLDS.few_points:
        return 0, 0.0
    gain = _gain_by_frames(fit.solver, fields)
    return fields, gain if is_worth_freeing(estimate, gain, len(listed(fields))) else 0.0


@compact
def _gain_by_frames(solver: Solver, fields: int) -> float:
    """The least that the cost falls by if each frame has these shared fields to itself: with the points held.

    It is judged by the typical frame, since a few may fit badly for other reasons.
    """
    system, count = solver.system, solver.system.own + len(listed(fields))
    columns, equations, placed = numbers_up_to(count), zeros((count, count + 1)), placed_frames(system.estimate.cameras)
    gains = zeros(len(placed))
    for k, field in enumerate(listed(fields)):
        columns[system.own + k] = system.own + place_of(system.estimate.unknowns.shared, field)
    for place, frame in enumerate(placed):
        for i in range(count):
            for j in range(i, count):
                lane = columns[j] if j < system.own else columns[j] - system.own + LANES
                equations[i, j] = solver.frames[frame, columns[i], lane]
            equations[i, i] = equations[i, i] * (1 + 1e-9) + 1e-100
            equations[i, count] = system.by_frame[frame, columns[i]]
        cholesky(equations, count)
        for i in range(system.own, count):
            gains[place] += equations[i, count] ** 2
    return len(placed) * median(gains)


@compact
def _gain(estimate: Estimate, unknowns: Unknowns) -> float:
    """The fall in the cost that a Gauss–Newton step in those unknowns foresees."""
    system = system_of(estimate, unknowns)
    return -solve(undamped_solver(system, 1), system.right, zeros(system.right.shape), 0.01).cost

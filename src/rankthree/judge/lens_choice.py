"""Which numbers of the lens the tracks call for.

Each is judged by its distance from its usual value, in standard errors that take whole tracks as the independent
units. With independent pixels instead, a tracker's drift would pass for perspective.
"""

import copy
import math
from typing import NamedTuple

import numpy as np

from .._kernels.dense.cholesky import back_substitute, cholesky
from .._kernels.dense.vectors import add_multiple
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import Span, flattened
from .._kernels.runtime.structs import Floats, Floats2, Floats3, Ints, struct
from ..bundle.move import move_cameras
from ..bundle.solver import Solver, inner_product, solve, undamped_solver
from ..bundle.system import PRODUCT, SQUARE, response_to, system_of
from ..bundle.triangulate import triangulate_some
from ..camera.fields import ASPECT, K1, K2, PERSPECTIVE, POSE, has, listed, place_of
from ..camera.poses import PINHOLE
from ..scene.estimate import Estimate, change_model
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns, freeing, holding, with_private
from .noise import persistent_cost, student_factor
from .private_fields import best_private, suggests_zoom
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
        unexplained = max(persistent_cost(estimate) - precision * shift**2, 0.0)
    return Evidence(value, math.sqrt(variance), precision * (value - estimate.unknowns.usual[field]) ** 2, unexplained)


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
        can_zoom = has(unknowns.shared, PERSPECTIVE) and not unknowns.private
        tries_zoom = may_zoom and can_zoom and suggests_zoom(estimate)
        may_zoom &= tries_zoom or not unknowns.has_perspective
        fields, by_frames = best_private(estimate, fit.solver, tries_zoom)
        may_be_shared = gain > 0 and has(fields, field)  # the simpler model comes first
        if by_frames > gain and not may_be_shared:
            estimate.unknowns = with_private(unknowns, fields)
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

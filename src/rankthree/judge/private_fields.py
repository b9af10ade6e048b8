"""Which numbers of the lens each frame has to itself.

A zoom changes the focal length, a stabiliser moves the centre, and cameras whose focal lengths differ have their own
distortion too. One can pass for another, so each that a linearisation suggests is tried.
"""

from .._kernels.dense.cholesky import cholesky
from .._kernels.dense.order import median, numbers_up_to
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from ..bundle.adjust import adjust, cost_of
from ..bundle.solver import Solver, solve, undamped_solver
from ..bundle.system import system_of
from ..camera.cameras import placed_frames
from ..camera.fields import CENTER, K1, PERSPECTIVE, field_set, has, listed, place_of
from ..scene.estimate import Estimate, copy_of
from ..scene.thresholds import THRESHOLDS
from ..scene.unknowns import Unknowns, with_private
from .noise import noise_of, persistent_cost

ZOOM, SHIFT, DISTORTION = field_set(PERSPECTIVE), field_set(*CENTER), field_set(K1)
TRIAL_STEPS, TRIAL_TOLERANCE = 5, 1e-2


@routine
def best_private(estimate: Estimate, solver: Solver, tries_zoom: bool) -> tuple[int, float]:
    """The set of fields that gains most, and its `surplus`. The `solver` has every unspecified field free."""
    unknowns, best, most = estimate.unknowns, 0, 0.0
    if tries_zoom:
        best, most = ZOOM, surplus(estimate, ZOOM)
    fields = DISTORTION if unknowns.zooms else SHIFT
    is_open = unknowns.has_perspective and unknowns.unspecified & fields == fields
    if is_open and estimate.in_view >= THRESHOLDS.few_points:
        # The points take up most of a slow shift, and the rest looks like a zoom, or like one centre off the middle.
        has_rival = tries_zoom or unknowns.shared & fields & SHIFT != 0
        if has_rival or _exceeds_chance(estimate, _gain_by_frames(solver, fields), fields):
            gain = surplus(estimate, fields)
            if gain > most:
                best, most = fields, gain
    return best, most


@routine
def suggests_zoom(estimate: Estimate) -> bool:
    if estimate.unknowns.prior.must_zoom:
        return True
    if estimate.in_view < THRESHOLDS.few_points / 2:
        return False
    return _exceeds_chance(estimate, _foreseen_gain(estimate, with_private(estimate.unknowns, ZOOM)), ZOOM)


def shows_zoom(estimate: Estimate) -> bool:
    return suggests_zoom(estimate) and surplus(estimate, ZOOM) > 0


@routine
def surplus(estimate: Estimate, fields: int) -> float:
    """By how much more than chance the cost falls if each frame has these fields; 0 if they are not called for."""
    trial = copy_of(estimate)
    trial.unknowns = with_private(estimate.unknowns, fields)
    gain = cost_of(estimate) - adjust(trial, TRIAL_STEPS, TRIAL_TOLERANCE).cost
    gain -= _foreseen_gain(estimate, estimate.unknowns)  # what a rough fit has left to gain is no sign of anything
    if is_worth_freeing(estimate, fields, gain, persistent_cost(estimate) - gain):
        return gain - _demanded_gain(estimate, fields)
    return 1e-300 if fields == ZOOM and estimate.unknowns.prior.must_zoom else 0.0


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
def is_worth_freeing(estimate: Estimate, fields: int, gain: float, drift_left: float) -> bool:
    """Whether these fields in each frame explain far more than chance, and than the drift that they leave."""
    return _exceeds_chance(estimate, gain, fields) and gain > THRESHOLDS.lens_gain * drift_left


@compact
def _exceeds_chance(estimate: Estimate, gain: float, fields: int) -> bool:
    return gain >= _demanded_gain(estimate, fields) + THRESHOLDS.zoom_share * cost_of(estimate)


@compact
def _demanded_gain(estimate: Estimate, fields: int) -> float:
    variance = max(cost_of(estimate) / max(estimate.redundancy, 1.0), estimate.resolution)
    return demanded_score(estimate, fields) * variance


@routine
def demanded_score(estimate: Estimate, fields: int) -> float:
    """The χ² that these fields have to earn if each frame has them."""
    return THRESHOLDS.zoom_gain * len(listed(fields)) * estimate.cameras.count_placed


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


@routine
def _foreseen_gain(estimate: Estimate, unknowns: Unknowns) -> float:
    """The fall in the cost that a Gauss–Newton step in those unknowns foresees."""
    system = system_of(estimate, unknowns)
    return -solve(undamped_solver(system, 1), system.right, zeros(system.right.shape), 0.01).cost

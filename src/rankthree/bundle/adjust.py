"""Levenberg–Marquardt on the cameras alone, with the points always the best for them (Hong and others, 2017)."""

import math

from .._kernels.dense.vectors import total
from .._kernels.runtime.heap import copied, zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import notify, routine
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats2, struct
from ..scene.estimate import Estimate, freedom_of
from ..scene.points import POSITION
from ..scene.report import SolveReport, Stop
from .move import move_cameras
from .priors import add_priors
from .solver import LEAST_DAMPING, Solver, build, factor, inner_product, precondition, solve, solver_for
from .system import linearize, system_of
from .triangulate import triangulate_some

LIGHT_DAMPING, MOST_DAMPING = 1e-6, 1e3  # as shares of the diagonal
STEP_TOLERANCE = 0.01  # the share of a step's gain that conjugate gradients may leave, until steps are nearly linear
BEND_TOLERANCE = 3e3  # then they leave this many variances, times the tolerance
ROUNDING = 1e-16  # of what float32 coordinates could owe to rounding, the share that float64 ones do
CORRECTIONS = 3
MOST_LAST_GAIN = 0.5  # of the cost. A step that gains more may have done as foreseen by mere chance
STALE = 3.0  # a preconditioner is kept unless it foresees this many times the gain that can be left


@struct
class Descent:
    """The loop's state."""

    solver: Solver
    loss_width: float
    step: Floats2
    cameras: Floats2  # as they were before the step
    points: Floats2
    cost: float = 0.0  # likewise


@routine
def adjust(
    estimate: Estimate, steps: int, tolerance: float, loss_width: float = math.inf, damping: float = LEAST_DAMPING
) -> SolveReport:
    """Improve a triangulated estimate in place, until what is left to gain is under `tolerance` of the cost.

    A track's cost is Cauchy's loss on its variance, `loss_width` typical variances wide.
    """
    solver = solver_for(system_of(estimate, estimate.unknowns), 1)
    step, cameras, points = (
        copied(solver.system.right),
        copied(estimate.cameras.table),
        zeros(estimate.points.table.shape),
    )
    state = Descent(solver, loss_width, step, cameras, points, cost_of(estimate, loss_width))
    floor = ROUNDING * estimate.unknowns.picture.rounding * total(estimate.points.inliers)
    share_left, gain, surprise = STEP_TOLERANCE, 0.0, 0.0
    for count in range(1, steps + 1):
        notify(count - 1.0, estimate.tiles.work)
        linearize(solver.system, loss_width)
        if not (count > 1 and solver.has_clusters and _foreseen_gain(state) < STALE * surprise < gain):
            _build(state)
        enough, first_damping = tolerance * state.cost + floor, damping
        # A slow bend of the whole path holds no more of the cost than one pixel does, however many frames there are.
        negligible = min(enough / 10, BEND_TOLERANCE * tolerance * estimate.variance + floor)
        while True:
            gain, solved = _try_step(state, damping, share_left, negligible, enough)
            if gain > 0:
                break
            if -solved.cost < enough and solved.stop != Stop.OUT_OF_STEPS:
                return SolveReport(state.cost, count, Stop.CONVERGED)
            damping = max(10 * damping, LIGHT_DAMPING)
            if damping > MOST_DAMPING:
                return SolveReport(state.cost, count, Stop.STALLED)
        state.cost -= gain
        # What a full step leaves is about what its linear model got wrong. Heavy damping makes any step small.
        surprise = abs(gain + solved.cost) + (0.0 if solver.is_exact else share_left * gain)
        is_full, is_free = damping == LEAST_DAMPING, damping <= LIGHT_DAMPING or damping > first_damping
        is_foreseen = is_full and surprise < tolerance * state.cost + floor and gain < MOST_LAST_GAIN * state.cost
        if solved.stop == Stop.CONVERGED and (is_foreseen or (is_free and gain < enough)):
            return SolveReport(state.cost, count, Stop.CONVERGED)
        share_left = 0.0 if is_full and surprise < gain / 10 else STEP_TOLERANCE
        damping = damping / 10 if damping > LIGHT_DAMPING / 100 else LEAST_DAMPING
    return SolveReport(state.cost, steps, Stop.OUT_OF_STEPS)


@routine
def cost_of(estimate: Estimate, loss_width: float = math.inf) -> float:
    cost, scale = add_priors(estimate, zeros((0, 0)), zeros((0, 0, 0))), loss_width * estimate.variance
    for p, squares in enumerate(estimate.points.squares):
        if estimate.kept[p] and scale < math.inf:
            own = scale * max(freedom_of(estimate, p), 1.0)
            cost += own * math.log1p(squares / own)
        elif estimate.kept[p]:
            cost += squares
    return cost


@compact
def _build(state: Descent) -> None:
    build(state.solver)
    information, own = state.solver.system.estimate.information, state.solver.system.own
    for frame, squares in enumerate(state.solver.frames):
        for k in range(own):
            information[frame, k][:own] = squares[k][:own]


@compact
def _foreseen_gain(state: Descent) -> float:
    precondition(state.solver, state.solver.system.right, state.step)
    return inner_product(state.solver.system.right, state.step)


@compact
def _try_step(
    state: Descent, damping: float, share_left: float, negligible: float, enough: float
) -> tuple[float, SolveReport]:
    """Gives the gain, and the linear solve's report. A step that gains nothing is taken back."""
    solver, estimate = state.solver, state.solver.system.estimate
    if not factor(solver, damping):
        return 0.0, SolveReport(-math.inf, 0, Stop.STALLED)
    solved = solve(solver, solver.system.right, state.step, share_left, negligible)
    state.cameras[:] = estimate.cameras.table
    state.points[:] = estimate.points.table
    gain = state.cost - _take_step(state, state.cameras)
    is_corrected = damping == LEAST_DAMPING and -solved.cost > enough and gain < 0
    if is_corrected:
        gain = _corrected(state, gain)
    if not gain > 0:
        estimate.cameras.table[:] = state.cameras
        estimate.points.table[:] = state.points
        if is_corrected:
            linearize(solver.system, state.loss_width)
            _build(state)
    return gain, solved


@compact
def _corrected(state: Descent, gain: float) -> float:
    """A full step along a curved valley climbs its wall, and the next ones come down much further on.

    Damped steps would creep instead. This is the watchdog technique of Chamberlain and others (1982).
    """
    solver, last = state.solver, math.inf
    for _ in range(CORRECTIONS):
        if not 0 < -gain < last / 4:
            break
        last = -gain
        linearize(solver.system, state.loss_width)
        build(solver)
        if not factor(solver, LEAST_DAMPING):
            break
        solve(solver, solver.system.right, state.step, STEP_TOLERANCE)
        gain = state.cost - _take_step(state, copied(solver.system.estimate.cameras.table))
    return gain


@compact
def _take_step(state: Descent, previous: Span) -> float:
    """Gives the new cost. `previous` is a copy of the cameras."""
    estimate = state.solver.system.estimate
    move_cameras(estimate.cameras, estimate.unknowns, estimate.constraints.lens_of_frame, state.step)
    triangulate_some(estimate, estimate.kept, previous)
    for p, is_kept in enumerate(estimate.kept):
        if not is_kept:
            estimate.points.table[POSITION, p] = math.nan  # it has been left behind
    return cost_of(estimate, state.loss_width)

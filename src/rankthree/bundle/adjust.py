"""Levenberg–Marquardt on the cameras alone, with the points always the best for them (Hong, Zach and Fitzgibbon, 2017).

Every compiled call is one pass over the observations, so Ctrl-C is prompt.
"""

import math
from dataclasses import replace

import numpy as np

from .._kernels.bundle.move import move_cameras
from .._kernels.bundle.points import Points
from .._kernels.runtime.jit import Array
from ..scene.cameras import Cameras
from ..scene.estimate import Estimate
from ..scene.report import SolveReport, Stop
from ..scene.unknowns import Unknowns
from .affine_steps import moved_affinely
from .solver import LEAST_DAMPING, Solver
from .system import ReducedSystem
from .triangulate import triangulate

LIGHT_DAMPING, MOST_DAMPING = 1e-6, 1e3  # as shares of the diagonal
STEP_TOLERANCE = 0.01  # the share of a step's gain that conjugate gradients may leave, until steps are nearly linear
BEND_TOLERANCE = 3e3  # then they leave this many variances, times the tolerance
ROUNDING = 1e-16  # of what float32 coordinates could owe to rounding, the share that float64 ones do
CORRECTIONS = 3
STALE = 3.0  # a preconditioner is kept unless it foresees this many times the gain that can be left


def adjust(
    estimate: Estimate,
    steps: int,
    tolerance: float,
    *,
    loss_width: float = math.inf,
    damping: float = LEAST_DAMPING,
    prepared: Solver | None = None,
) -> SolveReport:
    """Improve a triangulated estimate in place, until what is left to gain is under `tolerance` of the cost.

    A track's cost is Cauchy's loss on its variance, `loss_width` typical variances wide. A caller that has built the
    first step's solver already passes it as `prepared`.
    """
    cost, solver, rows = _cost(estimate, loss_width), None, np.flatnonzero(estimate.kept)
    floor, share_left = ROUNDING * estimate.unknowns.picture.rounding * estimate.points.inliers.sum(), STEP_TOLERANCE
    gain = surprise = 0.0
    for count in range(1, steps + 1):
        ready, prepared = prepared, None
        system = (
            ready.system if ready else ReducedSystem(estimate, estimate.unknowns, track_weights(estimate, loss_width))
        )
        right, enough, first_damping = system.right_side(), tolerance * cost + floor, damping
        is_reusable = solver and len(solver.nodes.modes) and solver.foreseen_gain(right) < STALE * surprise < gain
        solver = solver.reused_for(system) if solver and is_reusable else ready or Solver(system)
        estimate.information = solver.frames
        # A slow bend of the whole path holds no more of the cost than one pixel does, however many frames there are.
        negligible = min(enough / 10, BEND_TOLERANCE * tolerance * estimate.variance + floor)
        while True:
            if solver.factor(damping):
                step, solved = solver.solve(right, share_left, negligible)
                trial = _stepped(system, step, rows)
                if damping == LEAST_DAMPING and -solved.cost > enough:
                    trial = _corrected(trial, cost, loss_width)
                if (gain := cost - _cost(trial, loss_width)) > 0:
                    break
                if -solved.cost < enough and solved.stop is not Stop.OUT_OF_STEPS:
                    return SolveReport(cost, count, Stop.CONVERGED)
            if (damping := max(10 * damping, LIGHT_DAMPING)) > MOST_DAMPING:
                return SolveReport(cost, count, Stop.STALLED)
        estimate.cameras, estimate.points, cost = trial.cameras, trial.points, cost - gain
        # What a full step leaves is about what its linear model got wrong. Heavy damping makes any step small.
        surprise = abs(gain + solved.cost) + (0 if solver.is_exact else share_left * gain)
        is_full, is_free = damping == LEAST_DAMPING, damping <= LIGHT_DAMPING or damping > first_damping
        if solved.converged and ((is_full and surprise < enough) or (is_free and gain < enough)):
            return SolveReport(cost, count, Stop.CONVERGED)
        share_left = 0.0 if is_full and surprise < gain / 10 else STEP_TOLERANCE
        damping = damping / 10 if damping > LIGHT_DAMPING / 100 else LEAST_DAMPING
    return SolveReport(cost, steps, Stop.OUT_OF_STEPS)


def track_weights(estimate: Estimate, loss_width: float = math.inf) -> Array:
    if math.isinf(scale := loss_width * estimate.variance):
        return estimate.kept * 1.0
    return estimate.kept / (1 + estimate.points.squares / (scale * np.maximum(estimate.freedom, 1)))


def _cost(estimate: Estimate, loss_width: float) -> float:
    squares, unknowns = estimate.points.squares[estimate.kept], estimate.unknowns
    if math.isfinite(scale := loss_width * estimate.variance):
        scales = scale * np.maximum(estimate.freedom[estimate.kept], 1)
        squares = scales * np.log1p(squares / scales)
    stiffness, offsets = estimate.prior(unknowns)
    return float(squares.sum() + (stiffness * np.square(offsets)).sum())


def _corrected(trial: Estimate, to_beat: float, loss_width: float) -> Estimate:
    """A full step along a curved valley climbs its wall, and the next ones come down much further on.

    Damped steps would creep instead. This is the watchdog technique of Chamberlain and others (1982).
    """
    last = math.inf
    for _ in range(CORRECTIONS):
        if not 0 < (excess := _cost(trial, loss_width) - to_beat) < last / 4:
            break
        system, last = ReducedSystem(trial, trial.unknowns, track_weights(trial, loss_width)), excess
        if not (solver := Solver(system)).factor(LEAST_DAMPING):
            break
        trial = _stepped(system, solver.solve(system.right_side(), STEP_TOLERANCE)[0], np.flatnonzero(trial.kept))
    return trial


def _stepped(system: ReducedSystem, step: Array, rows: Array) -> Estimate:
    """It shares the scratch of squared residuals, which a rejected step leaves stale."""
    estimate = system.estimate
    points = Points(*(part.copy() for part in estimate.points))
    trial = replace(estimate, cameras=moved(estimate.cameras, estimate.unknowns, step), points=points)
    triangulate(trial, rows, previous=system.at.cameras)
    points.position[~estimate.kept] = np.nan  # they have been left behind
    return trial


def moved(cameras: Cameras, unknowns: Unknowns, step: Array) -> Cameras:
    if unknowns.model == "affine":
        return moved_affinely(cameras, step[: 8 * len(cameras)].reshape(-1, 8))
    cameras = cameras.copy()
    move_cameras(cameras.table, np.array(unknowns.own), np.array(unknowns.shared, np.int64), step)
    return cameras

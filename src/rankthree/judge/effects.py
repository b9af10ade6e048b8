"""What the residuals say of one number that a fit lacks, once cameras and points have taken up what they can."""

import math
from typing import NamedTuple

from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats2, Floats3
from ..bundle.solver import Solver, inner_product, solve
from ..bundle.system import PRODUCT, SQUARE, SWEPT_ROWS, Sweep, sweep
from ..scene.estimate import Estimate
from ..scene.tiles import rows_of


class Effect(NamedTuple):
    change: float  # that fits best
    error: float  # its standard error, by tracks
    information: float  # under unit noise


@routine
def effect_of(solver: Solver, slopes: Floats3, step: Floats2) -> Effect:
    """From the pixels' derivatives by it, laid out as the tiles' pixels are. `step` gets the cameras' derivatives."""
    system, estimate = solver.system, solver.system.estimate
    _keep_inliers(estimate, slopes)
    pull, by_track = zeros(step.shape), zeros((SWEPT_ROWS, estimate.points.table.shape[1]))
    sweep(system, Sweep(zeros(0), slopes, zeros((0, 0)), pull, by_track))
    solve(solver, pull, step, 1e-5)
    information, gradient = -inner_product(pull, step), -inner_product(system.right, step)
    for p, square in enumerate(by_track[SQUARE]):
        information += square
        gradient += by_track[PRODUCT, p]
    if not information > 0:
        step[:] = 0.0
        return Effect(0.0, math.inf, 0.0)
    change, variance = gradient / information, 0.0
    sweep(system, Sweep(zeros(0), slopes, step, zeros((0, 0)), by_track))
    for p, product in enumerate(by_track[PRODUCT]):
        variance += (product - change * by_track[SQUARE, p]) ** 2
    return Effect(change, math.sqrt(variance) / information, information)


@compact
def _keep_inliers(estimate: Estimate, slopes: Span) -> None:
    for p, is_kept in enumerate(estimate.kept):
        for row in rows_of(estimate.tiles, p // LANES):
            weight = is_kept * estimate.inliers[row, p % LANES]
            slopes[row, 0, p % LANES] *= weight
            slopes[row, 1, p % LANES] *= weight

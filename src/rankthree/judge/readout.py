"""What the residuals say of a rolling shutter's readout, once cameras and points have taken up what they can."""

import math
from typing import NamedTuple

from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.span import Span
from .._kernels.runtime.structs import Floats2, Floats3
from ..bundle.adjust import cost_of
from ..bundle.shutter import shutter_shifts
from ..bundle.solver import Solver, inner_product, solve
from ..bundle.system import PRODUCT, SQUARE, SWEPT_ROWS, Sweep, sweep
from ..scene.estimate import Estimate
from ..scene.lens import LONGEST_READOUT
from ..scene.thresholds import THRESHOLDS
from ..scene.tiles import rows_of

# The information, in variances for each frame, that is feigned by the errors of cameras that were only resected. Each
# has six, on 32 points, which its neighbours' velocities take over.
FEIGNED = 6 / 32 / 12
LEAST_GAIN = 0.01  # a tracker's own bias can feign less


class Readout(NamedTuple):
    """Against the one that the observations were corrected for."""

    change: float  # that fits best
    error: float  # its standard error, by tracks
    gain: float  # the share of the cost that it would remove
    deviation: float  # how wrong the present one may be


UNCHANGED = Readout(0.0, math.inf, 0.0, 0.0)


@routine
def fit_readout(solver: Solver, whole: Estimate, step: Floats2) -> Readout:
    """`step` gets what a readout that is wrong by its `deviation` does to the cameras."""
    estimate = solver.system.estimate
    return readout_along(solver, shutter_shifts(estimate, whole, 1.0, 2 * estimate.unknowns.prior.readout), step)


@routine
def readout_along(solver: Solver, slopes: Floats3, step: Floats2) -> Readout:
    """From the pixels' derivatives by it, which are laid out as the tiles' pixels are."""
    system, estimate, prior = solver.system, solver.system.estimate, solver.system.estimate.unknowns.prior
    inliers = _keep_inliers(estimate, slopes)
    pull, by_track = zeros(step.shape), zeros((SWEPT_ROWS, estimate.points.table.shape[1]))
    sweep(system, Sweep(zeros(0), slopes, zeros((0, 0)), pull, by_track))
    solve(solver, pull, step, 1e-5)
    information, gradient = -inner_product(pull, step), -inner_product(system.right, step)
    for p, square in enumerate(by_track[SQUARE]):
        information += square
        gradient += by_track[PRODUCT, p]
    if not information > 0:
        step[:] = 0.0
        return UNCHANGED
    change, variance = gradient / information, 0.0
    sweep(system, Sweep(zeros(0), slopes, step, zeros((0, 0)), by_track))
    for p, product in enumerate(by_track[PRODUCT]):
        variance += (product - change * by_track[SQUARE, p]) ** 2
    real = max(information - 1.5 * FEIGNED * inliers * estimate.resolution, 1e-300)
    deviation = min(math.sqrt(gradient**2 + variance) / real, prior.readout_deviation)
    for row in step:
        for k in range(LANES):
            row[k] *= deviation
    return Readout(change, math.sqrt(variance) / information, change * gradient / cost_of(estimate), deviation)


@compact
def _keep_inliers(estimate: Estimate, slopes: Span) -> float:
    """Zero the others, and count those."""
    count = 0.0
    for p, is_kept in enumerate(estimate.kept):
        for row in rows_of(estimate.tiles, p // LANES):
            weight = is_kept * estimate.inliers[row, p % LANES]
            slopes[row, 0, p % LANES] *= weight
            slopes[row, 1, p % LANES] *= weight
            count += weight
    return count


@compact
def is_called_for(estimate: Estimate, found: Readout) -> bool:
    """Whether the change stands clear of its error, and leads to a readout that a camera can have."""
    is_possible = abs(estimate.unknowns.prior.readout + found.change) < 1.25 * LONGEST_READOUT
    is_clear = abs(found.change) > THRESHOLDS.lens_score * found.error and found.gain > LEAST_GAIN
    return is_possible and is_clear and estimate.unknowns.picture.is_known


def better_readout(estimate: Estimate, found: Readout) -> float:
    """It is zero again if it cannot be told from that."""
    readout = min(max(estimate.unknowns.prior.readout + found.change, -LONGEST_READOUT), LONGEST_READOUT)
    return readout if abs(readout) > THRESHOLDS.lens_score * found.error else 0.0

"""What the residuals say of a rolling shutter's readout."""

import math
from typing import NamedTuple

from .._kernels.dense.vectors import rescale
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.span import flattened
from .._kernels.runtime.structs import Floats2, Floats3
from ..bundle.adjust import cost_of
from ..bundle.shutter import shutter_shifts
from ..bundle.solver import Solver
from ..scene.estimate import Estimate, count_kept
from ..scene.lens import LONGEST_READOUT
from ..scene.thresholds import THRESHOLDS
from .effects import effect_of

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
    estimate, (change, error, information) = solver.system.estimate, effect_of(solver, slopes, step)
    if not information:
        return UNCHANGED
    real = max(information - 1.5 * FEIGNED * count_kept(estimate)[0] * estimate.resolution, 1e-300)
    deviation = min(math.hypot(change, error) * information / real, estimate.unknowns.prior.readout_deviation)
    rescale(flattened(step), deviation, flattened(step))
    return Readout(change, error, information * change**2 / cost_of(estimate), deviation)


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

"""A steady zoom that is too slight to be admitted. Moving ahead nearly hides one, and it then bends the whole shape."""

import math

from .._kernels.dense.vectors import rescale
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.jit import compact
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import spread
from .._kernels.runtime.span import Span, as_lanes, flattened, load
from .._kernels.runtime.structs import Floats2, Floats3
from ..bundle.solver import Solver
from ..camera.cameras import first_placed
from ..camera.fields import CENTER_X, CENTER_Y
from ..scene.estimate import Estimate
from ..scene.thresholds import THRESHOLDS
from ..scene.tiles import residual
from .effects import effect_of
from .noise import Noise


@routine
def suspected_trend(solver: Solver, noise: Noise, step: Floats2) -> tuple[float, Floats3]:
    """The focal length's relative change over the shot, as far as it lies beyond chance, and the pixels' shifts by it.

    `step` gets what it does to the cameras.
    """
    estimate = solver.system.estimate
    shifts = _slopes(estimate)
    change, error, information = effect_of(solver, shifts, step)
    variance = noise.shared * max(error**2, noise.student * noise.repeats * estimate.resolution / information)
    trend = math.sqrt(max(change**2 - THRESHOLDS.trend_score**2 * variance, 0.0))
    rescale(flattened(step), trend, flattened(step))
    rescale(flattened(shifts), trend, flattened(shifts))
    return trend, shifts


@compact
def _slopes(estimate: Estimate) -> Span:
    tiles, camera, slopes = estimate.tiles, first_placed(estimate.cameras), zeros(estimate.tiles.xy.shape)
    for row, xy in enumerate(as_lanes(tiles.xy)):
        time = load(tiles.frame[row], 0, spread(0.0)) / (len(estimate.frames) - 1) - 0.5
        for axis, offset in enumerate(residual(xy, (camera[CENTER_X], camera[CENTER_Y]))):
            as_lanes(slopes)[row, axis, 0] = time * offset
    return slopes

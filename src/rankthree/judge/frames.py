"""How well each frame's own observations fix its camera, with the points held."""

import math

import numpy as np

from .._kernels.dense.cholesky import cholesky
from .._kernels.dense.space import inner, inverse, vec3
from .._kernels.runtime.heap import zeros
from .._kernels.runtime.routines import routine
from .._kernels.runtime.simd import LANES
from .._kernels.runtime.structs import Floats
from ..camera.cameras import placed_frames
from ..camera.fields import POSE_SIZE, TURN, UNKNOWNS, has, place_of
from ..scene.estimate import Estimate


@routine
def turn_variances(estimate: Estimate) -> Floats:
    """The mean squared angle of each rotation's error, as of the last adjustment. NaN where it is not placed."""
    rows, count = zeros(LANES, np.int64), 0  # of the free unknowns, with the turns last
    for k in range(POSE_SIZE + place_of(estimate.unknowns.own_lens_fields, UNKNOWNS) - 1, -1, -1):
        rows[count] = k
        count += k >= POSE_SIZE or has(estimate.unknowns.own, TURN + k)
    factor, variances, at = zeros((count, count)), zeros(len(estimate.frames)), count - 3
    variances[:] = math.nan
    for frame in placed_frames(estimate.cameras):
        for i in range(count):
            for j in range(i, count):
                factor[i, j] = estimate.information[frame, rows[i], rows[j]]
            factor[i, i] = factor[i, i] * (1 + 1e-9) + 1e-100
        cholesky(factor, count)
        second, third = factor[at + 1][at:], factor[at + 2][at:]
        a, b, c = inverse((vec3(factor[at][at:]), (0.0, second[1], second[2]), (0.0, 0.0, third[2])))
        variances[frame] = estimate.variance * (inner(a, a) + inner(b, b) + inner(c, c))
    return variances

"""K, R and t of projection matrices: an RQ factorization, by cross products from the last row up."""

import math

from .._kernels.dense.space import Vec3, cross, inner, normalized, store, times, vec3
from .._kernels.runtime.jit import Array, inline, step
from .._kernels.runtime.parallel import block_kernel, share
from .._kernels.runtime.span import Span, flattened, span
from .._kernels.status import Status

Parts = tuple[Array, Array, Array, Array]  # K, R, t and the status


@block_kernel
def decompose_matrices(block: int, blocks: int, matrices: Array, least_sine: float, out: Parts) -> None:
    """A matrix is degenerate if a row of its left block lies within `least_sine` of the span of those below it."""
    start, stop = share(len(matrices), block, blocks)
    for k in range(start, stop):
        K, R, t = span(out[0])[k], span(out[1])[k], span(out[2])[k]
        status = _decompose(span(matrices)[k], least_sine, K, R, t)
        out[3][k] = status.value
        if status != Status.OK:
            K[:] = R[:] = t[:] = math.nan


@step
def _decompose(matrix: Span, least_sine: float, K: Span, R: Span, t: Span) -> Status:
    for item in flattened(matrix):
        if not math.isfinite(item):
            return Status.NOT_FINITE
    first, second, third = _unit(vec3(matrix[0])), _unit(vec3(matrix[1])), _unit(vec3(matrix[2]))
    right = _unit(cross(second, third))
    sign = math.copysign(1.0, inner(first, right))  # that of the determinant
    forward = times(sign, third)
    down = cross(forward, right)
    if not (abs(inner(first, right)) > least_sine and abs(inner(second, down)) > least_sine):
        return Status.DEGENERATE
    store(R, (right, down, forward))
    unit = inner(vec3(matrix[2]), forward)
    for row in range(2, -1, -1):
        shift = matrix[row, 3] / unit
        for column in range(3):
            K[row, column] = inner(vec3(matrix[row]), vec3(R[column])) / unit if column >= row else 0.0
            if column > row:
                shift -= K[row, column] * t[column]
        t[row] = shift / K[row, row]
    K[2, 2] = 1.0
    return Status.OK


@inline
def _unit(vector: Vec3) -> Vec3:
    x, y, z = vector
    largest = max(abs(x), abs(y), abs(z))  # squares must not overflow
    return normalized((x / largest, y / largest, z / largest))

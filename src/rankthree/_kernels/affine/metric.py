"""The metric matrix Q that turns affine cameras into (scaled) rotations.

Tomasi and Kanade (1992), with Weinshall and Tomasi's constraints for scaled cameras. The linear
solution for L = Q Qᵀ decides whether there is a Q at all. It comes from normal equations, so
Gauss–Newton on Q itself then wins back the digits that they lose.
"""

import math

from ..dense.space import (
    ZERO,
    Mat3,
    apply,
    inverse,
    lower_root,
    multiple,
    nearest_rotation,
    plus_outer,
    product,
    store,
    times,
    transpose,
    vec3,
)
from ..runtime.jit import Array, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, local_zeros, span
from ..status import Status
from .constraints import COLUMNS, UNKNOWNS, equation_count, identity_minus, linearize, solve

MAX_ITERATIONS = 100
SETTLED = 1e-11  # a relative change of Q


@block_kernel
def metric_matrices(
    block: int, blocks: int, motion: Array, scaled: bool, out: tuple[Array, Array, Array, Array]
) -> None:
    """For each (F, 2, 3) motion: Q, the RMS of the constraints, the iterations taken and a status."""
    q, rms, iterations, status = out
    start, stop = share(len(motion), block, blocks)
    for b in range(start, stop):
        found, rms[b], iterations[b], status[b] = metric_matrix(span(motion)[b], scaled)
        store(span(q)[b], found)


@step
def metric_matrix(motion: Span, scaled: bool) -> tuple[Mat3, float, int, Status]:
    q, status = _linear_solution(motion, scaled)
    if status != Status.OK:
        return q, math.nan, 0, status
    q, rms, iterations, status = gauss_newton(motion, q, scaled)
    scale, first = nearest_rotation(apply(vec3(motion[0, 0]), q), apply(vec3(motion[0, 1]), q))
    if not scale > 0:
        status = Status.DEGENERATE
    return multiple(1 / scale if scaled else 1.0, product(q, transpose(first))), rms, iterations, status


@step
def _linear_solution(motion: Span, scaled: bool) -> tuple[Mat3, Status]:
    peak = 0.0
    for frame in range(len(motion)):
        for row in range(2):
            for item in vec3(motion[frame, row]):
                if not math.isfinite(item):
                    return ZERO, Status.NOT_FINITE
                peak = max(peak, abs(item))
    q = _whitening(motion, peak)
    system, gauge, change = local_zeros(UNKNOWNS, COLUMNS), local_zeros(UNKNOWNS), local_zeros(UNKNOWNS)
    linearize(motion, q, scaled, system, gauge, True)
    is_fixed = solve(system, change)
    root = lower_root(identity_minus(1.0, change))
    # An indefinite L is reported, never clipped: the nearest Q would be singular, a scene without depth.
    return product(q, root), Status.OK if is_fixed and root[2][2] > 0 else Status.DEGENERATE


@step
def _whitening(motion: Span, peak: float) -> Mat3:
    """The Q that gives `motion @ Q` orthogonal columns and rows of mean square 1, whatever its basis."""
    gram = ZERO
    for frame in range(len(motion)):
        for row in range(2):
            gram = plus_outer(gram, times(1 / peak, vec3(motion[frame, row])))
    return multiple(math.sqrt(2 * len(motion) / 3) / peak, transpose(inverse(lower_root(gram))))


@step
def gauss_newton(motion: Span, q: Mat3, scaled: bool) -> tuple[Mat3, float, int, Status]:
    """Improve Q by steps Q ← Q (I − change/2), halved until they succeed.

    The change is symmetric, so Q's free rotation stays put.
    """
    system, gauge, change = local_zeros(UNKNOWNS, COLUMNS), local_zeros(UNKNOWNS), local_zeros(UNKNOWNS)
    trial, length, cost, rms = q, 1.0, math.inf, math.nan
    for iteration in range(1, MAX_ITERATIONS + 1):
        squares, mean_scale = linearize(motion, trial, scaled, system, gauge, True)
        trial_cost = squares + (len(motion) * (mean_scale - 1) ** 2 if scaled else 0.0)
        if trial_cost < cost:
            q, cost, length = trial, trial_cost, 1.0
            rms = math.sqrt(squares / equation_count(len(motion), scaled)) / (mean_scale if scaled else 1.0)
            if not solve(system, change):
                return q, rms, iteration, Status.DEGENERATE
        else:
            length /= 2
        trial, size = product(q, identity_minus(length / 2, change)), 0.0
        for p in range(UNKNOWNS):
            size += (length * change[p]) ** 2
        if size < SETTLED**2:
            return trial, rms, iteration, Status.OK
    return q, rms, MAX_ITERATIONS, Status.NOT_CONVERGED

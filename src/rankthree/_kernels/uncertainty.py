"""How well the tracks fix the scene's depth; docs/method.md derives the estimate.

All of it is in the metric frame, where L = I and a change δL distorts the shape by δL/2.
"""

import math

import numpy as np

from .cholesky import back_substitute, cholesky
from .constraints import COLUMNS, UNKNOWNS, add_equation, coefficients, equation_count, linearize, solve
from .eigen import diagonalize
from .jit import Array, inline, kernel, step
from .residual_pass import GROUPS
from .simd import lane_sum
from .space import (
    IDENTITY,
    ZERO,
    Mat3,
    apply,
    inner,
    inverse,
    lower_root,
    mat3,
    multiple,
    plus,
    plus_outer,
    product,
    store,
    transpose,
    vec3,
)
from .span import Span, as_vectors, local_zeros, span

# Below this share of the shape's thickness, the other groups say nothing of the cameras' depth column.
FLAT = 1e-6

_WITH_IDENTITY = COLUMNS + UNKNOWNS


@kernel
def depth_uncertainty(
    motion: Array, points: Array, moments: Array, squares: float, scaled: bool
) -> tuple[float, float, float, float]:
    """The pixel noise, and the relative depth errors from the cameras (two ways) and from the points.

    `motion` is (F, 2, 3) and `points` (P, 3). `moments`, (F, 2, 3, GROUPS), and `squares` are the residual pass's sums.
    An error is infinite where the constraints do not fix the metric.
    """
    return _estimate(span(motion), span(points), span(moments), squares, scaled, np.empty(motion.shape))


@step
def _estimate(
    motion: Span, points: Span, moments: Span, squares: float, scaled: bool, scratch: Array
) -> tuple[float, float, float, float]:
    scatters, affine = local_zeros(GROUPS, 3, 3), span(scratch)
    for p in range(len(points)):
        store(scatters[p % GROUPS], plus_outer(mat3(scatters[p % GROUPS]), vec3(points[p])))
    jackknife = _jackknife(motion, moments, scatters, min(len(points), GROUPS), scaled, affine)

    scatter = _scatter_without(scatters, len(scatters))
    explained = _refit(motion, moments, len(scatters), scatter, affine)
    variance = max(squares - explained, 0.0) / ((2 * len(motion) - 3) * (len(points) - 4))
    rows = _row_scatter(affine)
    analytic = _propagate(affine, rows, variance, inverse(scatter), scaled)
    return math.sqrt(variance), analytic, jackknife, math.sqrt(len(points) * variance / _third_energy(rows, scatter))


@step
def _scatter_without(scatters: Span, left_out: int) -> Mat3:
    x, y, z = ZERO
    for group in range(len(scatters)):
        weight, part = 0.0 if group == left_out else 1.0, mat3(scatters[group])
        x, y, z = plus(x, weight, part[0]), plus(y, weight, part[1]), plus(z, weight, part[2])
    return x, y, z


@step
def _refit(motion: Span, moments: Span, left_out: int, scatter: Mat3, affine: Span) -> float:
    """Fit affine cameras to the fixed shape without one group; give the fall in the squared residuals."""
    covariance, explained = inverse(scatter), 0.0
    for frame in range(len(motion)):
        for row in range(2):
            sums = moments[frame, row]
            pull = _sum_without(sums[0], left_out), _sum_without(sums[1], left_out), _sum_without(sums[2], left_out)
            change, out = apply(pull, covariance), affine[frame, row]
            out[0], out[1], out[2] = plus(vec3(motion[frame, row]), 1.0, change)
            explained += inner(change, pull)
    return explained


@inline
def _sum_without(by_group: Span, left_out: int) -> float:
    wide = as_vectors(by_group)
    return lane_sum(wide[0] + wide[1] + wide[2] + wide[3]) - (by_group[left_out] if left_out < GROUPS else 0.0)


@step
def _jackknife(motion: Span, moments: Span, scatters: Span, groups: int, scaled: bool, affine: Span) -> float:
    """The spread of L as each group is left out in turn. Unlike the noise model, it sees drift."""
    system, gauge = local_zeros(UNKNOWNS, COLUMNS), local_zeros(UNKNOWNS)
    changes, mean, covariance = local_zeros(GROUPS, UNKNOWNS), local_zeros(UNKNOWNS), local_zeros(UNKNOWNS, UNKNOWNS)
    thickness, count = lower_root(_scatter_without(scatters, len(scatters)))[2][2], 0
    for group in range(groups):
        scatter = _scatter_without(scatters, group)
        if lower_root(scatter)[2][2] > FLAT * thickness:
            _refit(motion, moments, group, scatter, affine)
            linearize(affine, IDENTITY, scaled, system, gauge)
            if solve(system, 0.0, changes[count]) == 0:
                return math.inf
            count += 1
    for p in range(UNKNOWNS):
        for k in range(count):
            mean[p] += changes[k, p] / count
    for k in range(count):
        for p in range(UNKNOWNS):
            for q in range(UNKNOWNS):
                covariance[p, q] += (changes[k, p] - mean[p]) * (changes[k, q] - mean[q]) * (count - 1) / count
    return math.sqrt(_largest_eigenvalue(covariance)) / 2


@step
def _propagate(affine: Span, rows: Mat3, variance: float, inverse_scatter: Mat3, scaled: bool) -> float:
    """Cov(L) = s² (JᵀJ − 2 E[δJᵀδJ])⁻¹. Noise in J would otherwise pass for new views."""
    system, gauge = local_zeros(UNKNOWNS, COLUMNS), local_zeros(UNKNOWNS)
    squares, _ = linearize(affine, IDENTITY, scaled, system, gauge)
    # Second moments as sums of three outer products: of the rows, and of the noise in one row.
    row_axes = transpose(lower_root(rows))
    noise_axes = multiple(math.sqrt(variance), transpose(lower_root(inverse_scatter)))
    gain, predicted = 2.0 if scaled else 5.0, 0.0  # how often, and how hard, a row enters the equations
    for row in row_axes:
        for noise in noise_axes:
            add_equation(system, -2 * gain, coefficients(row, noise), 0.0)
            predicted += gain * inner(row, noise) ** 2
    misfit = max(squares, predicted) / equation_count(len(affine), scaled)
    return math.sqrt(misfit * _largest_variance(system, gauge, scaled)) / 2


@step
def _largest_variance(system: Span, gauge: Span, scaled: bool) -> float:
    """The largest eigenvalue of the system's inverse, with the mean scale held fixed if `scaled`."""
    factor, covariance = local_zeros(UNKNOWNS, _WITH_IDENTITY), local_zeros(UNKNOWNS, UNKNOWNS)
    n = len(gauge)
    for p in range(n):
        for q in range(n):
            factor[p, q] = system[p, q]
        factor[p, n + p], factor[p, 2 * n] = 1.0, gauge[p]
    cholesky(factor, n)
    if not factor[n - 1, n - 1] > 0:
        return math.inf
    along_gauge, gauge_variance = local_zeros(UNKNOWNS), 0.0
    back_substitute(factor, 2 * n, along_gauge)
    for p in range(n):
        back_substitute(factor, n + p, covariance[p])
        gauge_variance += factor[p, 2 * n] ** 2
    if scaled:
        for p in range(n):
            for q in range(n):
                covariance[p, q] -= along_gauge[p] * along_gauge[q] / gauge_variance
    return _largest_eigenvalue(covariance)


@step
def _largest_eigenvalue(matrix: Span) -> float:
    diagonalize(matrix, local_zeros(UNKNOWNS, UNKNOWNS))
    return matrix[0, 0]


@step
def _row_scatter(motion: Span) -> Mat3:
    total = ZERO
    for frame in range(len(motion)):
        total = plus_outer(plus_outer(total, vec3(motion[frame, 0])), vec3(motion[frame, 1]))
    return total


@step
def _third_energy(rows: Mat3, scatter: Mat3) -> float:
    """σ₃² of M S, from MᵀM and S Sᵀ."""
    root, matrix = lower_root(scatter), local_zeros(3, 3)
    store(matrix, product(transpose(root), product(rows, root)))
    diagonalize(matrix, local_zeros(3, 3))
    return matrix[2, 2]

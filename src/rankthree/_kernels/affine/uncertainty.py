"""How well the tracks fix the scene's depth; docs/method/uncertainty.md derives the estimate.

All of it is in the metric frame, where L = I and a change δL distorts the shape by δL/2.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dense.eigen import largest_eigenvalue
from ..dense.space import (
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
    plus_multiple,
    plus_outer,
    product,
    store,
    transpose,
    vec3,
)
from ..dense.vectors import add_multiple, dot, mean
from ..runtime.jit import Array, kernel, step
from ..runtime.span import Span, local_zeros, span
from ..svd.residual_pass import GROUPS
from .cameras import row_scatter
from .constraints import COLUMNS, UNKNOWNS, add_equation, coefficients, equation_count, invert, linearize

# Below this share of the shape's thickness, the other groups say nothing of the cameras' depth column.
FLAT = 1e-6


class DepthUncertainty(NamedTuple):
    total: float
    metric: float  # the variance that comes from the metric step alone
    noise: float  # the variance of a coordinate under affine cameras
    misfit: float  # the squared residuals that true rotations add to those


@kernel
def depth_uncertainty(motion: Array, points: Array, moments: Array, squares: float, scaled: bool) -> DepthUncertainty:
    """The relative standard error of depth, or infinity if the constraints do not fix the metric.

    `motion` is (F, 2, 3) and `points` (P, 3). `moments`, (F, 2, 3, GROUPS), and `squares` are the residual pass's sums.
    """
    return _estimate(
        span(motion), span(points), span(moments), squares, scaled, np.empty((GROUPS + 2, len(motion), 2, 3))
    )


@step
def _estimate(
    motion: Span, points: Span, by_group: Span, squares: float, scaled: bool, scratch: Array
) -> DepthUncertainty:
    scatters, moments, affine = local_zeros(GROUPS, 3, 3), span(scratch), span(scratch)[GROUPS + 1]
    _leave_each_out(by_group, moments)
    for p in range(len(points)):
        store(scatters[p % GROUPS], plus_outer(mat3(scatters[p % GROUPS]), vec3(points[p])))
    scatter = _scatter_without(scatters, len(scatters))
    explained = _refit(motion, moments[GROUPS], scatter, affine)
    variance = max(squares - explained, 0.0) / ((2 * len(motion) - 3) * (len(points) - 4))
    rows = row_scatter(affine)
    from_points = len(points) * variance / _third_energy(rows, scatter)

    system, gauge = local_zeros(UNKNOWNS, COLUMNS), local_zeros(UNKNOWNS)
    misfit, _ = linearize(affine, IDENTITY, scaled, system, gauge, True)
    from_groups = _jackknife(motion, moments, scatters, min(len(points), GROUPS), scaled, system, affine)
    expected = _discount_noise(system, rows, multiple(variance, inverse(scatter)), scaled)
    from_noise = max(misfit, expected) / equation_count(len(motion), scaled) * _largest_variance(system, gauge, scaled)
    metric = math.inf if math.isnan(from_groups + from_noise) else max(from_groups, from_noise) / 4
    return DepthUncertainty(
        math.sqrt(metric + from_points) if metric < math.inf else math.inf, metric, variance, explained
    )


@step
def _scatter_without(scatters: Span, left_out: int) -> Mat3:
    total = ZERO
    for group in range(len(scatters)):
        total = plus_multiple(total, 0.0 if group == left_out else 1.0, mat3(scatters[group]))
    return total


@step
def _leave_each_out(by_group: Span, without: Span) -> None:
    """From sums by group, find those without each group and, last, without none."""
    for frame in range(len(by_group)):
        for row in range(2):
            for k in range(3):
                sums = by_group[frame, row, k]
                total = GROUPS * mean(sums)
                for group in range(GROUPS):
                    without[group, frame, row, k] = total - sums[group]
                without[GROUPS, frame, row, k] = total


@step
def _refit(motion: Span, moments: Span, scatter: Mat3, affine: Span) -> float:
    """Fit affine cameras to a fixed shape, given its sums; give the fall in the squared residuals."""
    covariance, explained = inverse(scatter), 0.0
    for frame in range(len(motion)):
        for row in range(2):
            pull = vec3(moments[frame, row])
            change, out = apply(pull, covariance), affine[frame, row]
            out[0], out[1], out[2] = plus(vec3(motion[frame, row]), 1.0, change)
            explained += inner(change, pull)
    return explained


@step
def _jackknife(
    motion: Span, moments: Span, scatters: Span, groups: int, scaled: bool, system: Span, affine: Span
) -> float:
    """The variance of L as each group is left out in turn. Unlike the noise model, it sees drift.

    Each L is one step from that of all groups, with the JᵀJ in `system`.
    """
    gauge, sensitivity = local_zeros(UNKNOWNS), local_zeros(UNKNOWNS, UNKNOWNS)
    changes, center, covariance = (
        local_zeros(GROUPS, UNKNOWNS),
        local_zeros(UNKNOWNS),
        local_zeros(UNKNOWNS, UNKNOWNS),
    )
    if not invert(system, sensitivity):
        return math.inf
    thickness, count = lower_root(_scatter_without(scatters, len(scatters)))[2][2], 0
    for group in range(groups):
        scatter = _scatter_without(scatters, group)
        if lower_root(scatter)[2][2] > FLAT * thickness:
            _refit(motion, moments[group], scatter, affine)
            linearize(affine, IDENTITY, scaled, system, gauge, False)
            for p in range(UNKNOWNS):
                add_multiple(changes[count], system[p, UNKNOWNS], sensitivity[p])
            count += 1
    for p in range(UNKNOWNS):
        for k in range(count):
            center[p] += changes[k, p] / count
    for k in range(count):
        for p in range(UNKNOWNS):
            for q in range(UNKNOWNS):
                covariance[p, q] += (changes[k, p] - center[p]) * (changes[k, q] - center[q]) * (count - 1) / count
    return largest_eigenvalue(covariance)


@step
def _discount_noise(system: Span, rows: Mat3, row_covariance: Mat3, scaled: bool) -> float:
    """Take 2 E[δJᵀδJ] off JᵀJ, or noise would pass for new views. Give the misfit that noise predicts."""
    if row_covariance[0][0] == 0:
        return 0.0
    gain, expected = 2.0 if scaled else 5.0, 0.0  # how often, and how hard, a row enters the equations
    # Both second moments are sums of three outer products, so nine terms stand for all the frames.
    for row in transpose(lower_root(rows)):
        for noise in transpose(lower_root(row_covariance)):
            add_equation(system, -2 * gain, coefficients(row, noise), 0.0)
            expected += gain * inner(row, noise) ** 2
    return expected


@step
def _largest_variance(system: Span, gauge: Span, scaled: bool) -> float:
    """The largest eigenvalue of the system's inverse, with the mean scale held fixed if `scaled`."""
    covariance, along_gauge = local_zeros(UNKNOWNS, UNKNOWNS), local_zeros(UNKNOWNS)
    if not invert(system, covariance):
        return math.inf
    for p in range(UNKNOWNS):
        along_gauge[p] = dot(covariance[p], gauge)
    for p in range(UNKNOWNS if scaled else 0):
        add_multiple(covariance[p], -along_gauge[p] / dot(along_gauge, gauge), along_gauge)
    return largest_eigenvalue(covariance)


@step
def _third_energy(rows: Mat3, scatter: Mat3) -> float:
    """σ₃² of M S, from MᵀM and S Sᵀ."""
    root, matrix = lower_root(scatter), local_zeros(3, 3)
    store(matrix, inverse(product(transpose(root), product(rows, root))))
    return 1 / largest_eigenvalue(matrix)

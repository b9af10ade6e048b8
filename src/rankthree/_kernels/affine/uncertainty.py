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
    trace,
    transpose,
    vec3,
)
from ..dense.vectors import add_multiple, dot, mean
from ..runtime.jit import Array, inline, kernel, step
from ..runtime.simd import LANES, Vector, where
from ..runtime.span import Span, as_lanes, local_zeros, local_zeros_like, span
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


class Groups(NamedTuple):
    """Sums over interleaved groups of tracks."""

    moments: Span  # (F, 2, 3, GROUPS)
    scatters: Span  # (3, 3, GROUPS)
    total_moments: Span  # (F, 2, 3)


@kernel
def depth_uncertainty(motion: Array, points: Array, moments: Array, squares: float, scaled: bool) -> DepthUncertainty:
    """The relative standard error of depth, or infinity if the constraints do not fix the metric.

    `motion` is (F, 2, 3) and `points` (P, 3). `moments`, (F, 2, 3, GROUPS), and `squares` are the residual pass's sums.
    """
    scratch = np.empty((2, len(motion), 2, 3)), np.empty((2, len(motion), 2, 3 * LANES))
    return _estimate(span(motion), span(points), span(moments), squares, scaled, scratch)


@step
def _estimate(
    motion: Span, points: Span, by_group: Span, squares: float, scaled: bool, scratch: tuple[Array, Array]
) -> DepthUncertainty:
    groups, affine = Groups(by_group, local_zeros(3, 3, GROUPS), span(scratch[0])[0]), span(scratch[0])[1]
    scatter = _sum_groups(points, groups)
    explained = _refit(motion, groups.total_moments, scatter, affine)
    variance = max(squares - explained, 0.0) / ((2 * len(motion) - 3) * (len(points) - 4))
    rows = row_scatter(affine)
    from_points = len(points) * variance / _third_energy(rows, scatter)

    system, gauge = local_zeros(UNKNOWNS, COLUMNS), local_zeros(UNKNOWNS)
    misfit, _ = linearize(affine, IDENTITY, scaled, system, gauge, True)
    from_groups = _jackknife(motion, groups, scatter, scaled, system, as_lanes(scratch[1]))
    expected = _discount_noise(system, rows, multiple(variance, inverse(scatter)), scaled)
    from_noise = max(misfit, expected) / equation_count(len(motion), scaled) * _largest_variance(system, gauge, scaled)
    metric = math.inf if math.isnan(from_groups + from_noise) else max(from_groups, from_noise) / 4
    return DepthUncertainty(
        math.sqrt(metric + from_points) if metric < math.inf else math.inf, metric, variance, explained
    )


@step
def _sum_groups(points: Span, groups: Groups) -> Mat3:
    """Fill in the groups' scatters and the total moments. Gives the total scatter."""
    moments, total = groups.moments, ZERO
    for frame in range(len(moments)):
        for row in range(2):
            for k in range(3):
                groups.total_moments[frame, row, k] = GROUPS * mean(moments[frame, row, k])
    for p in range(len(points)):
        total = plus_outer(total, vec3(points[p]))
        for i in range(3):
            for j in range(3):
                groups.scatters[i, j, p % GROUPS] += points[p, i] * points[p, j]
    return total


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
def _jackknife(motion: Span, groups: Groups, scatter: Mat3, scaled: bool, system: Span, scratch: Span) -> float:
    """The variance of L as each group is left out in turn. Unlike the noise model, it sees drift.

    Each L is one step from that of all groups, with the JᵀJ in `system`.
    """
    sensitivity, changes, counts = local_zeros(UNKNOWNS, UNKNOWNS), local_zeros(UNKNOWNS, GROUPS), local_zeros(GROUPS)
    if not invert(system, sensitivity):
        return math.inf
    moments, affine = scratch[0], scratch[1]
    systems, gauges = local_zeros_like(scratch, UNKNOWNS, COLUMNS), local_zeros_like(scratch, UNKNOWNS)
    for part in range(GROUPS // LANES):
        others, is_telling = _leave_out(groups, scatter, part, moments)
        _refit(motion, moments, others, affine)
        linearize(affine, IDENTITY, scaled, systems, gauges, False)
        as_lanes(counts)[part] = where(is_telling, 1.0, 0.0)
        for p in range(UNKNOWNS):
            for q in range(UNKNOWNS):
                as_lanes(changes)[q, part] += where(is_telling, sensitivity[p, q] * systems[p, UNKNOWNS], 0.0)
    return _largest_jackknife_variance(changes, counts)


@inline
def _leave_out(groups: Groups, scatter: Mat3, part: int, out: Span) -> tuple[Mat3, Vector]:
    """A group to a lane, the moments and the scatter without it, and whether it has points and leaves a solid."""
    moments, own = as_lanes(groups.moments), local_zeros_like(out, 3, 3)
    for frame in range(len(out)):
        for row in range(2):
            for k in range(3):
                out[frame, row, k] = groups.total_moments[frame, row, k] - moments[frame, row, k, part]
    for i in range(3):
        for j in range(3):
            own[i, j] = as_lanes(groups.scatters)[i, j, part]
    others = plus_multiple(scatter, -1.0, mat3(own))
    return others, (trace(mat3(own)) > 0.0) & (lower_root(others)[2][2] > FLAT * lower_root(scatter)[2][2])


@step
def _largest_jackknife_variance(changes: Span, counts: Span) -> float:
    covariance, count = local_zeros(UNKNOWNS, UNKNOWNS), GROUPS * mean(counts)
    for p in range(UNKNOWNS):
        add_multiple(changes[p], -mean(changes[p]) / mean(counts), counts)
        for q in range(p + 1):
            covariance[p, q] = covariance[q, p] = dot(changes[p], changes[q]) * (count - 1) / count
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

"""Iterative refinement of the augmented system r + A x = b, Aᵀ W r = 0 (Björck, 1967).

Both x and r are carried as sums of two doubles. r is recomputed in that precision on each sweep, so
the first equation holds already, and the correction is (AᵀWA)⁺ Aᵀ W r = M Mᵀ Aᵀ W r with M = R⁺. That
needs neither Q nor room for r, and gains a factor of about κ·ε on each sweep.
"""

import math

from ..dense.vectors import dot
from ..runtime.jit import compact, exact, inline
from ..runtime.simd import LANES, Vector, broadcast, fma, in_lane, lane_sum, where
from ..runtime.span import Span, as_lanes, section
from .problems import OUT, A, B, Batch, Cursor, chunk_count, chunk_height, penalty, read, read_weights

MAX_SWEEPS = 12
SETTLED = 2.0**-60

Doubled = tuple[Vector, Vector]  # high and low parts


@compact
def refine(
    batch: Batch, cursor: Cursor, side: int, scales: Span, m: Span, x: Span, chunk: Span, scratch: Span
) -> float:
    """Improve `x`, in the units of `scales`, and give its `rss`. `m` holds M's columns as rows.

    `scratch` is (4, n · LANES).
    """
    n = batch.n
    low, gradient, previous, rss = section(scratch[2], 0, n), section(scratch[3], 0, n), math.inf, 0.0
    for j in range(n):
        low[j] = 0.0
    for sweep in range(MAX_SWEEPS + 1):
        rss = _gradient(batch, cursor, side, scales, (x, low), chunk, as_lanes(scratch), gradient)
        weights = section(scratch[0], 0, n)
        for k in range(n):
            weights[k] = dot(m[k], gradient)
        size = dot(weights, weights)  # by how much the correction would lower `rss`
        if not 0 < size < previous / 4 or sweep == MAX_SWEEPS:
            break
        previous, settled = size, True
        for j in range(n):
            change = 0.0
            for k in range(n):
                change += m[k, j] * weights[k]
            x[j], low[j] = _two_sum(x[j], low[j] + change)
            settled = settled and abs(change) <= SETTLED * abs(x[j])
        if settled:
            break
    return rss


@compact
def _gradient(
    batch: Batch, cursor: Cursor, side: int, scales: Span, x: tuple[Span, Span], chunk: Span, sums: Span, out: Span
) -> float:
    """Aᵀ W r − Λ x into `out`, and rᵀ W r + xᵀ Λ x."""
    n, zero = batch.n, broadcast(0.0, chunk[0, 0])
    rss = zero
    for j in range(n):  # each lane takes its share of the ridge
        ridge = zero + penalty(batch, cursor.starts[OUT, 0], j) * scales[j] * scales[j] / LANES
        sums[0, j], sums[1, j] = _add_product((zero, zero), -ridge, (zero + x[0][j], zero + x[1][j]))
        rss -= sums[0, j] * x[0][j]
    for index in range(chunk_count(batch, cursor)):
        read(batch, cursor, index, A, (0, n), chunk)
        read(batch, cursor, index, B, (side, side + 1), section(chunk, n, n + 1))
        weights = read_weights(batch, cursor, index, section(chunk, 0, n + 1), section(chunk, n + 1, n + 2))
        for i in range(chunk_height(batch, cursor, index)):
            weight = weights[i] if len(weights) else zero + 1
            residual = where(weight == 0, 0.0, chunk[n, i] * scales[n + side]), zero
            for j in range(n):
                chunk[j, i] = item = where(weight == 0, 0.0, chunk[j, i] * scales[j])
                residual = _add_product(residual, -item, (zero + x[0][j], zero + x[1][j]))
            residual = _two_sum(residual[0], residual[1])
            pull = _add_product((zero, zero), weight, residual)
            rss += pull[0] * residual[0]
            for j in range(n):
                sums[0, j], sums[1, j] = _add_product((sums[0, j], sums[1, j]), chunk[j, i], pull)
    for j in range(n):
        out[j] = _sum_lanes(sums[0, j], sums[1, j])
    return lane_sum(rss)


@inline
def _sum_lanes(high: Vector, low: Vector) -> float:
    total, errors = 0.0, lane_sum(low)
    for lane in range(LANES):
        total, error = _two_sum(total, in_lane(high, lane))
        errors += error
    return total + errors


@exact
def _add_product(total: Doubled, a: Vector, b: Doubled) -> Doubled:
    product = a * b[0]
    high, error = _two_sum(total[0], product)
    return high, total[1] + (error + fma(a, b[1], fma(a, b[0], -product)))


@exact
def _two_sum(a: Vector, b: Vector) -> Doubled:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)

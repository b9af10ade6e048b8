"""One read of W gives both Y = V Wᵀ and Z = Y W.

A pair of rows is multiplied by the basis V and then, while it is still in cache, added into Z with
the weights just found. Each sweep prefetches half of the next pair, so memory never idles: that takes
a pass from 2.0 plain reads to 1.5. Bases come in threes, which fill the sixteen AVX2 registers.
"""

from typing import NamedTuple

import numpy as np

from ..dense.space import Vec3
from ..dense.vectors import mean
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import REGISTER_BYTES, Vector, broadcast, lane_sum
from ..runtime.span import Span, as_vectors, section, span, zero_item
from .rows import Pair, Rows, open_pair, prefetch_following, read

Products = tuple[Vector, Vector, Vector, Vector]

# Vectors summed in working precision before the total moves to float64.
RUN = 256


class Sums(NamedTuple):
    """Where a pass puts its results. With an odd number of rows, `y` and `rows` have a spare column."""

    y: Array  # zeros for V, in threes; any further threes hold weights that go into Z as they are
    z: Array  # (blocks, len(y), width): each block's part
    rows: Array  # each row's sum and sum of squares


@block_kernel
def fused_pass(block: int, blocks: int, rows: Rows, basis: Array, center: bool, like: Array, out: Sums) -> None:
    """A pass in the precision of `like`. `center` takes the means off V and Z, and so off W's rows."""
    lanes = REGISTER_BYTES // like.itemsize
    length = (rows.width + lanes - 1) // lanes * lanes
    v, z = (np.empty(((len(basis) + 2) // 3 * 3, length), like.dtype), np.empty((len(out.y), length), like.dtype))
    stage = np.empty((2, rows.width), rows.data.dtype)
    shift = np.zeros(length if len(rows.column_shift) else 0, like.dtype)
    for j in range(len(rows.column_shift)):
        shift[j] = rows.column_shift[j]
    _copy(basis, len(basis), rows.width, center, v)
    _copy(basis, 0, 0, False, z)
    start, stop = share((rows.height + 1) // 2, block, blocks)
    for index in range(start, stop):
        _pass_over_pair(rows, index, stage, shift, v, z, out)
    _copy(z, len(z), rows.width, center, span(out.z)[block])


@step
def _copy(source: Array, height: int, width: int, center: bool, out: Array) -> None:
    """Copy the top left of `source` into `out`, and zero the rest."""
    for k in range(len(out)):
        target, count = span(out)[k], width if k < height else 0
        if count:
            row = section(span(source)[k], 0, count)
            offset = mean(row) if center else 0.0
            for j in range(count):
                target[j] = row[j] - offset
        for j in range(count, len(target)):
            target[j] = 0.0


@inline
def _pass_over_pair(
    rows: Rows, index: int, stage: Array, column_shift: Array, basis: Array, total: Array, out: Sums
) -> None:
    v, z, row = as_vectors(basis), as_vectors(total), 2 * index
    y, sums, shift = span(out.y), span(out.rows), as_vectors(column_shift)
    pair = open_pair(rows, index, stage, zero_item(z))
    for k in range(0, len(v), 3):
        sums[0, row] = sums[0, row + 1] = 0.0
        for start in range(0, v.shape[1], RUN):
            a, b = _project(pair, shift, section(v, k, k + 3), start)
            for i in range(4):
                totals = y[k + i] if i < 3 else sums[0]
                totals[row] += lane_sum(a[i])
                totals[row + 1] += lane_sum(b[i])
    for k in range(0, len(z), 3):
        a_weights = y[k, row], y[k + 1, row], y[k + 2, row]
        b_weights = y[k, row + 1], y[k + 1, row + 1], y[k + 2, row + 1]
        if row + 1 == rows.height:
            b_weights = 0.0, 0.0, 0.0
        sums[1, row] = sums[1, row + 1] = 0.0
        for start in range(0, z.shape[1], RUN):
            a_squares, b_squares = _spread(pair, shift, a_weights, b_weights, section(z, k, k + 3), start)
            sums[1, row] += lane_sum(a_squares)
            sums[1, row + 1] += lane_sum(b_squares)


@inline
def _project(pair: Pair, shift: Span, v: Span, start: int) -> tuple[Products, Products]:
    """Over one run, each row's products with the three rows of `v`, and its sum."""
    zero = broadcast(0.0, v[0, 0])
    a_totals = b_totals = zero, zero, zero, zero
    for j in range(start, min(start + RUN, pair.whole)):
        prefetch_following(pair, j)
        a, b = _shifted(read(pair, j), shift, j)
        a_totals, b_totals = _add_products(a_totals, a, v, j), _add_products(b_totals, b, v, j)
    if pair.whole < v.shape[1] <= start + RUN:
        (a, b), j = _shifted(pair.tails, shift, pair.whole), pair.whole
        a_totals, b_totals = _add_products(a_totals, a, v, j), _add_products(b_totals, b, v, j)
    return a_totals, b_totals


@inline
def _shifted(items: tuple[Vector, Vector], shift: Span, j: int) -> tuple[Vector, Vector]:
    """After widening, so that a float64 pass over float32 data is free of float32's rounding."""
    if len(shift):
        return items[0] - shift[j], items[1] - shift[j]
    return items


@inline
def _add_products(totals: Products, items: Vector, v: Span, j: int) -> Products:
    return (totals[0] + items * v[0, j], totals[1] + items * v[1, j], totals[2] + items * v[2, j], totals[3] + items)


@inline
def _spread(pair: Pair, shift: Span, a_weights: Vec3, b_weights: Vec3, z: Span, start: int) -> tuple[Vector, Vector]:
    """Add one run of both rows into `z`. Their squares are summed here, where registers are free."""
    a_squares = b_squares = broadcast(0.0, z[0, 0])
    for j in range(start, min(start + RUN, pair.whole)):
        prefetch_following(pair, pair.whole + j)
        a, b = _shifted(read(pair, j), shift, j)
        a_squares, b_squares = a_squares + a * a, b_squares + b * b
        _add_weighted(z, j, a, b, a_weights, b_weights)
    if pair.whole < z.shape[1] <= start + RUN:
        a, b = _shifted(pair.tails, shift, pair.whole)
        a_squares, b_squares = a_squares + a * a, b_squares + b * b
        _add_weighted(z, pair.whole, a, b, a_weights, b_weights)
    return a_squares, b_squares


@inline
def _add_weighted(z: Span, j: int, a: Vector, b: Vector, a_weights: Vec3, b_weights: Vec3) -> None:
    for k in range(3):
        z[k, j] = z[k, j] + a * a_weights[k] + b * b_weights[k]

"""Many right-hand sides for one matrix A = QR, one to a SIMD lane: c = Qᵀb, and what is left of b is the residual."""

import numpy as np

from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, broadcast, fma
from ..runtime.span import Span, as_lanes, prefetch, section, span, span_at
from .gather import Operand, copy_lanes, spaced
from .outputs import Outputs, Sums, put_lanes

AT_ONCE = 4  # columns of Q, whose sums fill half of the registers

Factors = tuple[Vector, Vector, Vector, Vector]


@block_kernel
def by_projection(block: int, blocks: int, b: Operand, origin: int, qt: Array, r: Array, out: Outputs) -> None:
    """`qt` is Qᵀ, padded with zero rows to a multiple of `AT_ONCE`. A lane that is out of range stays pending."""
    scratch = np.empty((1, qt.shape[1] * LANES)), np.empty(len(qt) * LANES), np.empty(LANES, np.int64)
    start, stop = share((len(out.status) + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(b, origin, tile * LANES, span(qt), span(r), out, scratch)


@inline
def _solve_tile(
    b: Operand, origin: int, first: int, qt: Span, r: Span, out: Outputs, scratch: tuple[Array, ...]
) -> None:
    sides, c, lanes = as_lanes(scratch[0]), as_lanes(scratch[1]), min(LANES, len(out.status) - first)
    addresses = spaced(origin + first * b.column_stride, b.column_stride, lanes)
    copy_lanes(b, addresses, 0, 0 if b.row_stride == 8 else LANES * b.column_stride, qt.shape[1], sides)
    following = span_at(addresses[0] + 2 * LANES * b.column_stride, 0, r)
    size, rss = broadcast(0.0, c[0]), broadcast(0.0, c[0])
    for i in range(qt.shape[1]):
        size += abs(sides[0, i])
    for k in range(0, len(qt), AT_ONCE):
        rss = _project_out(section(qt, k, k + AT_ONCE), sides[0], section(c, k, k + AT_ONCE), following)
    x, indices = section(c, 0, len(r)), section(span(scratch[2]), 0, lanes)
    _solve_in_place(r, x)
    for lane in range(lanes):
        indices[lane] = lane
    put_lanes(out, indices, first, x, Sums(rss, size, broadcast(qt.shape[1], size)), rss >= 0)


@step
def _project_out(q: Span, b: Span, c: Span, following: Span) -> Vector:
    """c = q b, and b loses qᵀc. Gives the sum of squares of what is left. Memory fetches a later tile meanwhile."""
    inner_products(q, b, c)
    factors, squares = negated(c), broadcast(0.0, b[0])
    for i in range(len(b)):
        prefetch(following, LANES * i)
        b[i] = left = plus_column(b[i], q, i, factors)
        squares = fma(left, left, squares)
    return squares


@inline
def inner_products(q: Span, b: Span, c: Span) -> None:
    """c = q b, for `AT_ONCE` rows of numbers."""
    c0 = c1 = c2 = c3 = broadcast(0.0, b[0])
    for i in range(len(b)):
        c0, c1, c2, c3 = fma(q[0, i], b[i], c0), fma(q[1, i], b[i], c1), fma(q[2, i], b[i], c2), fma(q[3, i], b[i], c3)
    c[0], c[1], c[2], c[3] = c0, c1, c2, c3


@inline
def negated(c: Span) -> Factors:
    return -c[0], -c[1], -c[2], -c[3]


@inline
def plus_column(item: Vector, q: Span, i: int, factors: Factors) -> Vector:
    c0, c1, c2, c3 = factors
    return fma(q[3, i], c3, fma(q[2, i], c2, fma(q[1, i], c1, fma(q[0, i], c0, item))))


@inline
def _solve_in_place(r: Span, x: Span) -> None:
    for j in range(len(x) - 1, -1, -1):
        x[j] = known = x[j] * (1 / r[j, j])
        for i in range(j):
            x[i] = fma(-r[i, j], known, x[i])

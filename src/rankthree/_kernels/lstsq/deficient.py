"""The rank of a triangle that may be singular.

Rank is decided on unit columns, so that it does not depend on the unknowns' units. QR with column pivoting settles
it where it leaves nothing but rounding under a triangle that is provably regular. Otherwise the singular values do.
"""

import math
from typing import NamedTuple

from ..dense.jacobi import orthogonalize_rows
from ..runtime.jit import compact
from ..runtime.simd import LANES, spread
from ..runtime.span import Span, as_lanes, as_numbers, section
from .reduce import full_rank_limit
from .strips import inverse_squares


class Pivoted(NamedTuple):
    """Scratch space, in which [R | c] is left with the independent columns first."""

    rows: Span  # (n, a multiple of LANES that holds [R | c])
    squares: Span  # as long as a row
    order: Span  # (n,) integers: the unknown of each column
    strip: Span  # (n,) vectors


@compact
def reveal_rank(r: Span, sizes: Span, columns: int, cutoff: float, rounding: float, most: int, out: Pivoted) -> int:
    """Fill `out` from that many `columns` of [R | c]. Gives the rank. Under it, the rows of R count as zero."""
    n = len(out.rows)
    _load(r, sizes, columns, out.rows, out.squares)
    rank = _pivot(out, min(cutoff, rounding), most)
    if not rank or inverse_squares(out.rows, section(sizes, 0, 0), section(out.strip, 0, rank)) < full_rank_limit(
        cutoff, n
    ):
        return rank
    _load(r, sizes, columns, out.rows, out.squares)
    rank = _by_singular_values(out.rows, out.squares, cutoff, most)
    return _pivot(Pivoted(section(out.rows, 0, rank), out.squares, out.order, out.strip), 0.0, rank)


@compact
def _load(r: Span, sizes: Span, columns: int, rows: Span, factors: Span) -> None:
    for j in range(columns):
        factors[j] = 1 / math.sqrt(sizes[j]) if j < len(rows) and sizes[j] > 0 else 1.0
    rows[:] = 0.0
    for i in range(len(rows)):
        for j in range(i, columns):
            rows[i, j] = factors[j] * r[i, j]


@compact
def _pivot(work: Pivoted, negligible: float, most: int) -> int:
    """Householder steps, each on the longest column, until the norm of what is left is `negligible`. Counts them."""
    rows, squares, order = work.rows, work.squares, work.order
    for j in range(len(order)):
        order[j] = j
    squares[:] = 0.0
    for row in as_lanes(rows):
        for j, item in enumerate(row):
            as_lanes(squares)[j] += item * item
    for p in range(min(len(rows), most)):
        longest, largest, left = p, 0.0, 0.0
        for j in range(p, len(order)):
            longest, largest, left = j if squares[j] > largest else longest, max(largest, squares[j]), left + squares[j]
        if left <= negligible**2:
            return p
        order[p], order[longest] = order[longest], order[p]
        for i in range(len(rows)):
            rows[i, p], rows[i, longest] = rows[i, longest], rows[i, p]
        _reflect(section(rows, p, len(rows)), p, math.sqrt(largest), as_numbers(work.strip), squares)
    return min(len(rows), most)


@compact
def _reflect(rows: Span, column: int, norm: float, v: Span, squares: Span) -> None:
    """Clear a column of this `norm` under the first row. `squares` get what the later columns have left there."""
    diagonal = -math.copysign(norm, rows[0, column])
    for i in range(len(rows)):
        v[i], rows[i, column] = rows[i, column], 0.0
    v[0] -= diagonal
    vectors, factor = as_lanes(rows), 1 / (diagonal * v[0])
    for j in range((column + 1) // LANES, vectors.shape[1]):
        # Two rows at a time halve the chains of additions. If the later rows are odd in number, the last is alone.
        product, last = v[0] * vectors[0, j], len(rows) - 1
        for i in range(1, last, 2):
            product += v[i] * vectors[i, j] + v[i + 1] * vectors[i + 1, j]
        if last % 2:
            product += v[last] * vectors[last, j]
        product, left = factor * product, spread(0.0)
        vectors[0, j] += v[0] * product
        for i in range(1, last, 2):
            vectors[i, j] = upper = vectors[i, j] + v[i] * product
            vectors[i + 1, j] = lower = vectors[i + 1, j] + v[i + 1] * product
            left += upper * upper + lower * lower
        if last % 2:
            vectors[last, j] = lower = vectors[last, j] + v[last] * product
            left += lower * lower
        as_lanes(squares)[j] = left
    rows[0, column] = diagonal


@compact
def _by_singular_values(rows: Span, squares: Span, cutoff: float, most: int) -> int:
    """Turn the rows into [Σ Vᵀ | Uᵀ c], largest first. Gives the rank."""
    n = len(rows)
    orthogonalize_rows(rows, n, squares)
    for rank in range(min(n, most)):
        largest = rank
        for i in range(rank + 1, n):
            largest = i if squares[i] > squares[largest] else largest
        for j in range(rows.shape[1]):
            rows[rank, j], rows[largest, j] = rows[largest, j], rows[rank, j]
        squares[rank], squares[largest] = squares[largest], squares[rank]
        if not squares[rank] > cutoff**2 * squares[0]:
            return rank
    return min(n, most)

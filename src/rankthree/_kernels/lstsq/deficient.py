"""The rank of a triangle that may be singular.

Rank is decided on unit columns, so that it does not depend on the unknowns' units. QR with column pivoting settles
it where it leaves nothing but rounding under a triangle that is provably regular. Otherwise the singular values do.
"""

import math
from typing import NamedTuple

from ..dense.jacobi import orthogonalize_rows
from ..runtime.jit import compact
from ..runtime.simd import LANES, broadcast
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
    _load(r, sizes, columns, out.rows)
    rank = _pivot(out, min(cutoff, rounding), most)
    if not rank or inverse_squares(out.rows, section(sizes, 0, 0), section(out.strip, 0, rank)) < full_rank_limit(
        cutoff, n
    ):
        return rank
    _load(r, sizes, columns, out.rows)
    rank = _by_singular_values(out.rows, out.squares, cutoff, most)
    return _pivot(Pivoted(section(out.rows, 0, rank), out.squares, out.order, out.strip), 0.0, rank)


@compact
def _load(r: Span, sizes: Span, columns: int, rows: Span) -> None:
    n = len(rows)
    for j in range(rows.shape[1]):
        factor = 1 / math.sqrt(sizes[j]) if j < n and sizes[j] > 0 else 1.0
        for i in range(n):
            rows[i, j] = factor * r[i, j] if i <= j < columns else 0.0


@compact
def _pivot(work: Pivoted, negligible: float, most: int) -> int:
    """Householder steps, each on the longest column, until the norm of what is left is `negligible`. Counts them."""
    rows, squares, order = work.rows, work.squares, work.order
    for j in range(len(order)):
        order[j], squares[j] = j, 0.0
    for i in range(len(rows)):
        for j in range(len(order)):
            squares[j] += rows[i, j] ** 2
    for p in range(min(len(rows), most)):
        longest, left = p, 0.0
        for j in range(p, len(order)):
            longest, left = j if squares[j] > squares[longest] else longest, left + squares[j]
        if left <= negligible**2:
            return p
        order[p], order[longest] = order[longest], order[p]
        for i in range(len(rows)):
            rows[i, p], rows[i, longest] = rows[i, longest], rows[i, p]
        _reflect(section(rows, p, len(rows)), p, math.sqrt(squares[longest]), as_numbers(work.strip), squares)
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
        product = left = broadcast(0.0, vectors[0, 0])
        for i in range(len(rows)):
            product += v[i] * vectors[i, j]
        product *= factor
        vectors[0, j] += v[0] * product
        for i in range(1, len(rows)):
            vectors[i, j] = item = vectors[i, j] + v[i] * product
            left += item * item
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

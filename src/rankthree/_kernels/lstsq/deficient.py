"""Rank and minimum-norm solutions for a triangle that may be singular.

Rank is decided on unit columns, so that it does not depend on the unknowns' units, but the norm that
is minimised is that of the unknowns as given.
"""

import math

from ..cholesky import back_substitute, cholesky
from ..jacobi import orthogonalize_rows
from ..jit import Array, kernel, step
from ..span import Span, section, span
from ..vectors import add_multiple, dot, rescale


@step
def reveal_rank(r: Span, sizes: Span, cutoff: float, most: int, rows: Span, squares: Span) -> int:
    """Turn the triangle, on unit columns, into `rows` = [Σ Vᵀ | Uᵀ c], largest first. Gives the rank."""
    n = len(rows)
    for j in range(rows.shape[1]):
        factor = 1 / math.sqrt(sizes[j]) if j < n and sizes[j] > 0 else 1.0
        for i in range(n):
            rows[i, j] = factor * r[i, j] if i <= j else 0.0
    orthogonalize_rows(rows, n, squares)
    for rank in range(min(n, most)):
        largest = rank
        for i in range(rank + 1, n):
            largest = i if squares[i] > squares[largest] else largest
        _swap(rows[rank], rows[largest])
        squares[rank], squares[largest] = squares[largest], squares[rank]
        if not squares[rank] > cutoff**2 * squares[0]:
            return rank
    return min(n, most)


@kernel
def minimum_norm_kernel(rows: Array, norms: Array, noise: float, system: Array, x: Array) -> None:
    minimum_norm(span(rows), span(norms), noise, span(system), span(x))


@step
def minimum_norm(rows: Span, norms: Span, noise: float, system: Span, x: Span) -> None:
    """The shortest `x[k]` with B (norms · x) = g[k], for `rows` = [B | g] of full row rank.

    Elimination leaves [I T] x = g' with T at most about 1, which is well conditioned whatever the
    `norms` are. `system` is scratch, (rank + 1, rank + len(x)) or larger.
    """
    n, rank = len(norms), _eliminate(rows, norms, noise)
    for p in range(rank):
        for q in range(p, rank):
            system[p, q] = dot(section(rows[p], 0, n), section(rows[q], 0, n))
        for k in range(len(x)):
            system[p, rank + k] = rows[p, n + k]
    cholesky(system, rank)
    multipliers = section(system[rank], 0, rank)
    for k in range(len(x)):
        back_substitute(system, rank + k, multipliers)
        for j in range(n):
            x[k, j] = 0.0
        for p in range(rank):
            add_multiple(x[k], multipliers[p], rows[p])


@step
def _eliminate(rows: Span, norms: Span, noise: float) -> int:
    """Gauss–Jordan, pivoting on the largest item in the original units, which the rows are left in.

    Items within `noise` become zero. Otherwise the rounding between two large twin columns would
    pass for a cheap way to do the work of a small one.
    """
    n = len(norms)
    for p in range(len(rows)):
        best, row, column = 0.0, p, 0
        for i in range(p, len(rows)):
            for j in range(n):
                if abs(rows[i, j]) <= noise:
                    rows[i, j] = 0.0
                elif abs(rows[i, j]) * norms[j] > best:
                    best, row, column = abs(rows[i, j]) * norms[j], i, j
        if best == 0:
            return _to_original_units(section(rows, 0, p), norms, noise)
        _swap(rows[p], rows[row])
        for i in range(len(rows)):
            if i != p:
                add_multiple(rows[i], -rows[i, column] / rows[p, column], rows[p])
                rows[i, column] = 0.0
    return _to_original_units(rows, norms, noise)


@step
def _to_original_units(rows: Span, norms: Span, noise: float) -> int:
    for p in range(len(rows)):
        peak = 0.0
        for j in range(len(norms)):
            rows[p, j] = rows[p, j] * norms[j] if abs(rows[p, j]) > noise else 0.0
            peak = max(peak, abs(rows[p, j]))
        rescale(rows[p], 1 / peak, rows[p])
    return len(rows)


@step
def _swap(a: Span, b: Span) -> None:
    for j in range(len(a)):
        a[j], b[j] = b[j], a[j]

"""Rank and minimum-norm solutions for a triangle that may be singular.

Rank is decided on unit columns, so that it does not depend on the unknowns' units, but the norm that
is minimised is that of the unknowns as given.
"""

import math

from ..dense.jacobi import orthogonalize_rows
from ..dense.vectors import add_multiple, dot, norm, rescale
from ..runtime.jit import Array, compact, kernel
from ..runtime.span import Span, section, span


@compact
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
def minimum_norm_kernel(rows: Array, norms: Array, noise: float, x: Array) -> None:
    minimum_norm(span(rows), span(norms), noise, span(x))


@compact
def minimum_norm(rows: Span, norms: Span, noise: float, x: Span) -> None:
    """The shortest `x[k]` with B (norms · x) = g[k], for `rows` = [B | g] of full row rank."""
    n = len(norms)
    for k in range(len(x)):
        for j in range(n):
            x[k, j] = 0.0
    for p in range(len(rows)):
        if not _eliminate(section(rows, p, len(rows)), norms, noise):
            return
        # Once the equations are orthonormal, each adds its own part to the shortest solution.
        equation = section(rows[p], 0, n)
        for _ in range(2):
            for q in range(p):
                add_multiple(rows[p], -dot(equation, rows[q]), rows[q])
            rescale(rows[p], 1 / norm(equation), rows[p])
        for k in range(len(x)):
            add_multiple(x[k], rows[p, n + k], equation)


@compact
def _eliminate(rows: Span, norms: Span, noise: float) -> bool:
    """One Gaussian step on the largest item in the original units, in which it leaves the first row.

    Items within `noise` become zero. Otherwise the rounding between two large twin columns would
    pass for a cheap way to do the work of a small one. False if nothing else is left.
    """
    best, row, column = 0.0, 0, 0
    for i in range(len(rows)):
        for j in range(len(norms)):
            if abs(rows[i, j]) <= noise:
                rows[i, j] = 0.0
            elif abs(rows[i, j]) * norms[j] > best:
                best, row, column = abs(rows[i, j]) * norms[j], i, j
    if best == 0:
        return False
    _swap(rows[0], rows[row])
    for i in range(1, len(rows)):
        add_multiple(rows[i], -rows[i, column] / rows[0, column], rows[0])
        rows[i, column] = 0.0
    for j in range(rows.shape[1]):
        rows[0, j] = rows[0, j] * (norms[j] if j < len(norms) else 1.0) / best
    return True


@compact
def _swap(a: Span, b: Span) -> None:
    for j in range(len(a)):
        a[j], b[j] = b[j], a[j]

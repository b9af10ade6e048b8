"""Fold a chunk of rows into a triangle by Householder reflections: [R; chunk] → [R'; 0]. Q is never kept.

Left-looking, two columns at a time. Each sweep applies one reflector and takes the products with the
next, so a pair of columns stays in L1 and the loads, stores and multiply-adds all balance. Branch-free.
"""

import math

from ..runtime.jit import inline
from ..runtime.simd import Vector, broadcast, fma, total_like, where
from ..runtime.span import Span

# A column this small is left alone, since its square has lost digits. Callers keep real ones far above.
TINY = 1e-290


@inline
def fold(chunk: Span, height: int, n: int, with_side: bool, r: Span, reflectors: Span) -> None:
    """Fold in the first `n` columns, and the next as a right-hand side. The chunk becomes the reflectors."""
    columns = n + with_side
    if columns % 2:
        _make_reflector(r, 0, total_like(_products(chunk[0], chunk[0], chunk[0], height)[0], r[0, 0]), reflectors)
    for k in range(columns % 2, columns, 2):
        squares, product = _reflect_pair(chunk, height, k, r, k, reflectors)
        _make_reflector(r, k, squares, reflectors)
        squares = total_like(
            _finish_column(chunk[k + 1], _reflect(r, k, k + 1, product, reflectors), chunk[k], height), squares
        )
        if k + 1 < n:
            _make_reflector(r, k + 1, squares, reflectors)
        else:
            r[n, n] += squares


@inline
def fold_sides(chunk: Span, height: int, n: int, r: Span, column: int, reflectors: Span) -> None:
    """After `fold`: two more right-hand sides, from columns n and n + 1 of the chunk into `column` of `r`."""
    squares, _ = _reflect_pair(chunk, height, n, r, column, reflectors)
    r[n, column] += squares
    r[n, column + 1] += total_like(_products(chunk[n + 1], chunk[n + 1], chunk[n + 1], height)[0], squares)


@inline
def _reflect_pair(chunk: Span, height: int, k: int, r: Span, column: int, reflectors: Span) -> tuple[Vector, Vector]:
    """Apply all reflectors before `k` to columns a = k and b = k + 1, and give a·a and a·b."""
    a, b, like = chunk[k], chunk[k + 1], r[0, 0]
    with_a, with_b = _products(chunk[0], a, b, height)
    for j in range(k):
        a_factor = broadcast(_reflect(r, j, column, total_like(with_a, like), reflectors), with_a)
        b_factor = broadcast(_reflect(r, j, column + 1, total_like(with_b, like), reflectors), with_b)
        with_a = with_b = broadcast(0.0, with_a)
        for i in range(height):
            v = chunk[j, i]
            new_a, new_b = fma(a_factor, v, a[i]), fma(b_factor, v, b[i])
            a[i], b[i] = new_a, new_b
            following = chunk[j + 1, i]  # for the last reflector, this is a itself
            with_a, with_b = fma(following, new_a, with_a), fma(following, new_b, with_b)
    return total_like(with_a, like), total_like(with_b, like)


@inline
def _products(v: Span, a: Span, b: Span, height: int) -> tuple[Vector, Vector]:
    with_a = with_b = broadcast(0.0, v[0])
    for i in range(height):
        with_a, with_b = fma(v[i], a[i], with_a), fma(v[i], b[i], with_b)
    return with_a, with_b


@inline
def _finish_column(column: Span, factor: Vector, v: Span, height: int) -> Vector:
    squares = broadcast(0.0, v[0])
    for i in range(height):
        column[i] = item = fma(factor, v[i], column[i])
        squares = fma(item, item, squares)
    return squares


@inline
def _make_reflector(r: Span, j: int, squares: Vector, reflectors: Span) -> None:
    """The reflector is (r + norm, column), with its sign turned so that R's diagonal stays positive."""
    diagonal = r[j, j]
    total = fma(diagonal, diagonal, squares)
    norm, negligible = math.sqrt(total), total < TINY
    reciprocal = where(negligible, 0.0, 1 / norm)
    reflectors[j, 0] = where(negligible, 1.0, diagonal * reciprocal)
    reflectors[j, 1] = reciprocal
    reflectors[j, 2] = where(negligible, 0.0, -1 / (diagonal + norm))
    r[j, j] = norm


@inline
def _reflect(r: Span, j: int, column: int, product: Vector, reflectors: Span) -> Vector:
    """Update `r[j, column]`, and give the multiple of reflector j that the chunk's column takes."""
    old = r[j, column]
    r[j, column] = new = fma(reflectors[j, 1], product, reflectors[j, 0] * old)
    return (old + new) * reflectors[j, 2]

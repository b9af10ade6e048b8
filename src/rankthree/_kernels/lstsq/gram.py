"""Add a chunk of rows to the normal equations [A | b]ᵀ[A | b], two by two columns."""

from ..runtime.jit import compact, inline
from ..runtime.simd import broadcast, total_like
from ..runtime.span import Span


@compact
def add_gram(chunk: Span, height: int, columns: int, gram: Span) -> None:
    """An odd first column goes along with the blocks on the diagonal, which have a product to spare."""
    odd = columns % 2
    for p in range(odd, columns, 2):
        _add_diagonal_block(chunk, height, p, odd, gram)
        for q in range(p + 2, columns, 2):
            _add_block(chunk, height, p, q, gram)
    if odd:
        total = broadcast(0.0, chunk[0, 0])
        for i in range(height):
            total += chunk[0, i] * chunk[0, i]
        gram[0, 0] += total_like(total, gram[0, 0])


@inline
def _add_block(chunk: Span, height: int, p: int, q: int, gram: Span) -> None:
    top_left = top_right = low_left = low_right = broadcast(0.0, chunk[0, 0])
    for i in range(height):
        top, low, left, right = chunk[p, i], chunk[p + 1, i], chunk[q, i], chunk[q + 1, i]
        top_left, top_right = top_left + top * left, top_right + top * right
        low_left, low_right = low_left + low * left, low_right + low * right
    gram[p, q] += total_like(top_left, gram[0, 0])
    gram[p, q + 1] += total_like(top_right, gram[0, 0])
    gram[p + 1, q] += total_like(low_left, gram[0, 0])
    gram[p + 1, q + 1] += total_like(low_right, gram[0, 0])


@inline
def _add_diagonal_block(chunk: Span, height: int, p: int, with_first: int, gram: Span) -> None:
    lefts = mixed = rights = first_left = first_right = broadcast(0.0, chunk[0, 0])
    for i in range(height):
        first, left, right = chunk[0, i], chunk[p, i], chunk[p + 1, i]
        lefts, mixed, rights = lefts + left * left, mixed + left * right, rights + right * right
        first_left, first_right = first_left + first * left, first_right + first * right
    gram[p, p] += total_like(lefts, gram[0, 0])
    gram[p, p + 1] += total_like(mixed, gram[0, 0])
    gram[p + 1, p + 1] += total_like(rights, gram[0, 0])
    if with_first:
        gram[0, p] += total_like(first_left, gram[0, 0])
        gram[0, p + 1] += total_like(first_right, gram[0, 0])

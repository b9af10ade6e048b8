"""Add a chunk of rows to the normal equations [A | b]ᵀ[A | b], two by two columns."""

from ..jit import compact
from ..simd import broadcast, total_like
from ..span import Span


@compact
def add_gram(chunk: Span, height: int, columns: int, gram: Span) -> None:
    """With an odd number of `columns`, the next one is read too and lands in a spare row and column."""
    like = gram[0, 0]
    for p in range(0, columns, 2):
        for q in range(p, columns, 2):
            top_left = top_right = low_left = low_right = broadcast(0.0, chunk[0, 0])
            for i in range(height):
                top, low, left, right = chunk[p, i], chunk[p + 1, i], chunk[q, i], chunk[q + 1, i]
                top_left, top_right = top_left + top * left, top_right + top * right
                low_left, low_right = low_left + low * left, low_right + low * right
            gram[p, q] += total_like(top_left, like)
            gram[p, q + 1] += total_like(top_right, like)
            gram[p + 1, q] += total_like(low_left, like)
            gram[p + 1, q + 1] += total_like(low_right, like)

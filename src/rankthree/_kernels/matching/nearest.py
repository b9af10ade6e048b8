"""The two nearest neighbours of many vectors, by brute force. The table of distances is never stored."""

import math

from ..runtime.jit import Array, inline, kernel
from ..runtime.pixels import ROW, as_patch_rows
from ..runtime.simd import Vector, broadcast, where
from ..runtime.span import Span, span, zero_item

QUERIES, TARGETS = 2 * ROW, 4  # that are compared at a time
BEST, SECOND, INDEX = range(3)

Leaders = tuple[Vector, Vector, Vector]  # by those three


@kernel
def two_largest_products(queries: Array, targets: Array, out: Array) -> None:
    """For each query, its largest product with a target, the second largest, and the first one's row.

    In float32, `queries` is (G, D, QUERIES), `targets` (N · TARGETS, D), and `out` (3, G · QUERIES).
    """
    results = as_patch_rows(out)
    for group, pairs in enumerate(as_patch_rows(queries)):
        none = broadcast(-math.inf, zero_item(pairs))
        left = right = (none, none, zero_item(pairs))
        for first in range(0, len(targets), TARGETS):
            of_left, of_right = _products(pairs, span(targets)[first:])
            for k in range(TARGETS):
                left, right = _ranked(left, of_left[k], first + k), _ranked(right, of_right[k], first + k)
        for item in range(3):
            results[item, 2 * group], results[item, 2 * group + 1] = left[item], right[item]


@inline
def _products(pairs: Span, targets: Span) -> tuple[tuple[Vector, ...], tuple[Vector, ...]]:
    """Eight sums at once keep the multipliers busy."""
    a0 = a1 = a2 = a3 = b0 = b1 = b2 = b3 = zero_item(pairs)
    for d in range(len(pairs)):
        a, b = pairs[d, 0], pairs[d, 1]
        t0, t1, t2, t3 = targets[0, d], targets[1, d], targets[2, d], targets[3, d]
        a0, a1, a2, a3 = a0 + a * t0, a1 + a * t1, a2 + a * t2, a3 + a * t3
        b0, b1, b2, b3 = b0 + b * t0, b1 + b * t1, b2 + b * t2, b3 + b * t3
    return (a0, a1, a2, a3), (b0, b1, b2, b3)


@inline
def _ranked(leaders: Leaders, product: Vector, index: int) -> Leaders:
    best, second, place = leaders
    return max(best, product), max(second, min(best, product)), where(product > best, index, place)

"""How many neighbours of a match move as it predicts."""

from ..runtime.jit import Array, kernel
from ..runtime.pixels import as_patch_rows
from ..runtime.simd import broadcast, lane_sum, where
from ..runtime.span import span, zero_item

LEAST_DISTANCE, SLACK = 3.0, 0.35  # pixels, under which a neighbour is the same point; and a share of its distance


@kernel
def count_support(matches: Array, reach: float, out: Array) -> None:
    """`matches` is float32, (6, N): x and y in each picture, and the real and imaginary part of the change of frame.

    It is padded to whole vectors with distant points. Neighbours lie within `reach` in the first picture.
    """
    items, rows = span(matches), as_patch_rows(matches)
    for k in range(len(out)):
        real, imaginary, count = items[4, k], items[5, k], zero_item(rows)
        limit = SLACK**2 * (real**2 + imaginary**2)
        for j in range(rows.shape[1]):
            x, y = rows[0, j] - items[0, k], rows[1, j] - items[1, k]
            miss_x = rows[2, j] - items[2, k] - (real * x - imaginary * y)
            miss_y = rows[3, j] - items[3, k] - (imaginary * x + real * y)
            square = x * x + y * y
            is_near = (square < reach**2) & (square > LEAST_DISTANCE**2)
            count += where(is_near & (miss_x * miss_x + miss_y * miss_y < limit * square), broadcast(1, count), 0)
        span(out)[k] = lane_sum(count)

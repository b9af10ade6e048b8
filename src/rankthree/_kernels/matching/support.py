"""How many trusted matches near a match move as it predicts."""

from ..runtime.jit import Array, kernel
from ..runtime.pixels import as_patch_rows
from ..runtime.simd import broadcast, lane_sum, where
from ..runtime.span import span, zero_item

LEAST_DISTANCE, SLACK = 3.0, 0.35  # pixels, under which a neighbour is the same point; and a share of its distance


@kernel
def count_support(matches: Array, trusted: Array, reach: float, out: Array) -> None:
    """A row of `matches` is x and y in each picture, and the real and imaginary part of the change of axes.

    `trusted` is float32, (4, N), padded to whole vectors with distant points. `reach` is in the first picture.
    """
    rows = as_patch_rows(trusted)
    for k, match in enumerate(span(matches)):
        real, imaginary, count = match[4], match[5], zero_item(rows)
        limit = SLACK**2 * (real**2 + imaginary**2)
        for j in range(rows.shape[1]):
            x, y = rows[0, j] - match[0], rows[1, j] - match[1]
            miss_x = rows[2, j] - match[2] - (real * x - imaginary * y)
            miss_y = rows[3, j] - match[3] - (imaginary * x + real * y)
            square = x * x + y * y
            is_near = (square < reach**2) & (square > LEAST_DISTANCE**2)
            count += where(is_near & (miss_x * miss_x + miss_y * miss_y < limit * square), broadcast(1, count), 0)
        span(out)[k] = lane_sum(count)

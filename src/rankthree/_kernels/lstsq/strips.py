"""Back substitution in one problem's triangle, for a strip of right-hand sides at a time: one to a SIMD lane."""

from ..runtime.jit import compact
from ..runtime.simd import LANES, broadcast, in_lane, lane_sum, with_lane
from ..runtime.span import Span, section


@compact
def solve_columns(r: Span, strip: Span, x: Span) -> None:
    """R `x[k]` = `r[:, n + k]`. `strip` is scratch space for n vectors."""
    n = x.shape[1]
    for first in range(0, len(x), LANES):
        lanes = min(LANES, len(x) - first)
        for i in range(n):
            items = broadcast(0.0, strip[0])
            for lane in range(lanes):
                items = with_lane(items, lane, r[i, n + first + lane])
            strip[i] = items
        _back_substitute(r, strip)
        for lane in range(lanes):
            for i in range(n):
                x[first + lane, i] = in_lane(strip[i], lane)


@compact
def inverse_squares(r: Span, sizes: Span, strip: Span) -> float:
    """`reduce.inverse_size` for the leading triangle with as many rows as `strip`. Empty `sizes` are all 1."""
    zero = total = broadcast(0.0, strip[0])
    for first in range(0, len(strip), LANES):
        columns = section(strip, 0, min(first + LANES, len(strip)))  # of R⁻¹, which has zeros further down
        for i in range(len(columns)):
            columns[i] = with_lane(zero, i - first, 1.0) if i >= first else zero
        _back_substitute(r, columns)
        for i in range(len(columns)):
            total += (sizes[i] if len(sizes) else 1.0) * columns[i] * columns[i]
    return lane_sum(total)


@compact
def _back_substitute(r: Span, strip: Span) -> None:
    for i in range(len(strip) - 1, -1, -1):
        total = strip[i]
        for k in range(len(strip) - 1, i, -1):  # the newest unknown comes last, so that the rest need not wait for it
            total -= r[i, k] * strip[k]
        strip[i] = total / r[i, i]

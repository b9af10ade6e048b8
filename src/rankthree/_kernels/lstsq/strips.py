"""Back substitution in one problem's triangle, for a strip of right-hand sides at a time: one to a SIMD lane."""

from ..runtime.jit import compact
from ..runtime.simd import LANES, Vector, broadcast, in_lane, lane_sum, spread, where, with_lane
from ..runtime.span import Span, as_numbers, section


@compact
def solve_columns(r: Span, strip: Span, x: Span) -> None:
    """R `x[k]` = `r[:, n + k]`. `strip` is scratch space for n vectors."""
    n = x.shape[1]
    for first in range(0, len(x), LANES):
        load_strip(r, n + first, n + len(x), strip)
        substitute_strip(r, spread(0.0), strip)
        for lane in range(min(LANES, len(x) - first)):
            for i in range(n):
                x[first + lane, i] = in_lane(strip[i], lane)


@compact
def load_strip(rows: Span, first: int, stop: int, strip: Span) -> None:
    """The columns from `first` on, with zeros for those from `stop` on."""
    strip[:] = 0.0
    items = as_numbers(strip)
    for lane in range(min(LANES, stop - first)):
        for i in range(len(strip)):
            items[i * LANES + lane] = rows[i, first + lane]


@compact
def inverse_squares(r: Span, sizes: Span, strip: Span) -> float:
    """`reduce.inverse_size` for the leading triangle with as many rows as `strip`. Empty `sizes` are all 1."""
    zero = total = broadcast(0.0, strip[0])
    for first in range(0, len(strip), LANES):
        columns = section(strip, 0, min(first + LANES, len(strip)))  # of R⁻¹, which has zeros further down
        for i in range(len(columns)):
            columns[i] = with_lane(zero, i - first, 1.0) if i >= first else zero
        substitute_strip(r, zero, columns)
        for i in range(len(columns)):
            total += (sizes[i] if len(sizes) else 1.0) * columns[i] * columns[i]
    return lane_sum(total)


@compact
def substitute_strip(r: Span, noise: Vector, strip: Span) -> None:
    """An item that has cancelled to within `noise` counts as zero."""
    for i in range(len(strip) - 1, -1, -1):
        total = strip[i]
        for k in range(len(strip) - 1, i, -1):  # the newest unknown comes last, so that the rest need not wait for it
            total -= r[i, k] * strip[k]
        strip[i] = where(abs(total) <= noise, 0.0, total) / r[i, i]

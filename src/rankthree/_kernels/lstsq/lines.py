"""Straight lines through points, from the second moments about their centroid."""

import math

from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, lane_max, lane_sum, spread, unzip, with_lane
from ..runtime.span import Span, flattened, load, span

FITTED, NOT_FINITE, TOO_FEW, COINCIDENT, VERTICAL, ROUND = range(6)  # the outcomes


@block_kernel
def fit_lines(block: int, blocks: int, points: Array, epsilon: float, total: bool, out: Array, outcomes: Array) -> None:
    """`points`, (B, N, 2), were stored with this `epsilon`. `out`, (B, 5), gets a, b, c, slope and intercept."""
    start, stop = share(len(points), block, blocks)
    for item in range(start, stop):
        outcomes[item] = _fit(span(points)[item], epsilon, total, span(out)[item])
        for k in range(5 if outcomes[item] != FITTED else 0):
            out[item, k] = math.nan


@step
def _fit(points: Span, epsilon: float, total: bool, out: Span) -> int:
    if len(points) < 2:
        return TOO_FEW
    x, y, width, height = _center_and_extents(points, epsilon)
    if not (math.isfinite(x) and math.isfinite(y)):
        return NOT_FINITE
    if width == 0 and height == 0:
        return COINCIDENT
    xx, xy, yy = _moments(points, x, y, width, height)
    if total:
        extent = max(width, height)
        xx, xy, yy = xx * (width / extent) ** 2, xy * (width / extent) * (height / extent), yy * (height / extent) ** 2
        half_gap = (xx - yy) / 2
        radius = math.hypot(half_gap, xy)  # half the difference of the squared singular values
        rounding = (epsilon / 2 + 16 * 2.0**-52) * (1 + max(abs(x), abs(y)) / extent)
        if (xx + yy) / 2 - radius >= max(1 - rounding, 0.0) ** 2 * ((xx + yy) / 2 + radius):
            return ROUND
        run, rise = (half_gap + radius, xy) if half_gap >= 0 else (xy, radius - half_gap)
    elif width == 0:
        return VERTICAL
    else:
        run, rise = width, height * (xy / xx)
    length = math.hypot(run, rise) if run >= 0 else -math.hypot(run, rise)
    out[0], out[1] = rise / length, -run / length
    out[2] = -(out[0] * x + out[1] * y)
    out[3], out[4] = (rise / run, -out[2] / out[1]) if run else (math.inf, math.nan)
    return FITTED


@step
def _center_and_extents(points: Span, epsilon: float) -> tuple[float, float, float, float]:
    """The extents are taken from the first point. One is 0 where the coordinates differ by rounding only."""
    x_sums = y_sums = widths = heights = spread(0.0)
    for first in range(0, len(points), LANES):
        dx, dy = _offsets(points, first, points[0, 0], points[0, 1])
        x_sums, y_sums = x_sums + dx, y_sums + dy
        widths, heights = max(widths, abs(dx)), max(heights, abs(dy))
    x, y, width, height = lane_sum(x_sums), lane_sum(y_sums), lane_max(widths), lane_max(heights)
    x, y = points[0, 0] + x / len(points), points[0, 1] + y / len(points)
    return x, y, width if width > 4 * epsilon * abs(x) else 0.0, height if height > 4 * epsilon * abs(y) else 0.0


@step
def _moments(points: Span, x: float, y: float, width: float, height: float) -> tuple[float, float, float]:
    """In units of the width and the height, so that no square leaves the range."""
    x_factor, y_factor = 1 / width if width else 0.0, 1 / height if height else 0.0
    xx = xy = yy = spread(0.0)
    for first in range(0, len(points), LANES):
        dx, dy = _offsets(points, first, x, y)
        dx, dy = dx * x_factor, dy * y_factor
        xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
    return lane_sum(xx), lane_sum(xy), lane_sum(yy)


@inline
def _offsets(points: Span, first: int, x: float, y: float) -> tuple[Vector, Vector]:
    """Of a vector of points from (x, y). They are zero beyond the last point."""
    xs, ys = spread(x), spread(y)
    if first + LANES <= len(points):
        xs, ys = unzip(load(flattened(points), 2 * first, xs), load(flattened(points), 2 * first + LANES, xs))
    else:
        for lane, point in enumerate(points[first:]):
            xs, ys = with_lane(xs, lane, point[0]), with_lane(ys, lane, point[1])
    return xs - x, ys - y

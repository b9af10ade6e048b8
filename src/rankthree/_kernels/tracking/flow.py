"""Roughly where points have gone: by Lucas and Kanade's flow, or by the motion of their neighbours."""

from ..runtime.jit import Array, inline, kernel
from ..runtime.pixels import SQUARE_SIDE, as_patch_rows, load_square
from ..runtime.simd import lane_sum
from ..runtime.span import Span, span, zero_item
from .patches import Pyramid, level_of

AREA = SQUARE_SIDE**2
MAX_STEPS, SETTLED = 6, 0.15  # the second in a level's pixels
DAMPING = 1.0 * AREA  # the information of a slope of one grey level a pixel


@kernel
def flow(last: Pyramid, pyramid: Pyramid, gain: float, xy: Array, moves: Array) -> None:
    """Improve the `moves` of points from the `last` picture, whose contrast is `gain` times the present one's."""
    for level in range(len(last.levels) - 1, 0, -1):
        before, after, unit = level_of(last, level), level_of(pyramid, level), 1 / (1 << level)
        for k, point in enumerate(span(xy)):
            move = span(moves)[k]
            across, down = _shift(before, after, gain, unit * point[0], unit * point[1], unit * move[0], unit * move[1])
            move[0], move[1] = across / unit, down / unit


@inline
def _shift(
    before: Span, after: Span, gain: float, x: float, y: float, across: float, down: float
) -> tuple[float, float]:
    """Of a window near (x, y), from a guess."""
    left, top = _window_start(x, across, before.shape[1]), _window_start(y, down, len(before))
    template = load_square(before, top, left)
    by_x = 0.5 * (load_square(before, top, left + 1) - load_square(before, top, left - 1))
    by_y = 0.5 * (load_square(before, top + 1, left) - load_square(before, top - 1, left))
    by_x -= lane_sum(by_x) / AREA  # so that the brightness does not count
    by_y -= lane_sum(by_y) / AREA
    xx, xy, yy = lane_sum(by_x * by_x) + DAMPING, lane_sum(by_x * by_y), lane_sum(by_y * by_y) + DAMPING
    reciprocal = 1 / (xx * yy - xy * xy)
    for _ in range(MAX_STEPS):
        x, y = left + across, top + down
        if not (0 <= x < after.shape[1] - SQUARE_SIDE and 0 <= y < len(after) - SQUARE_SIDE):
            break
        column, row = int(x), int(y)
        upper, lower = load_square(after, row, column), load_square(after, row + 1, column)
        upper += (x - column) * (load_square(after, row, column + 1) - upper)
        lower += (x - column) * (load_square(after, row + 1, column + 1) - lower)
        error = template - gain * (upper + (y - row) * (lower - upper))
        pull_x, pull_y = lane_sum(by_x * error), lane_sum(by_y * error)
        step_x, step_y = (yy * pull_x - xy * pull_y) * reciprocal, (xx * pull_y - xy * pull_x) * reciprocal
        across += step_x
        down += step_y
        if step_x**2 + step_y**2 < SETTLED**2:
            break
    return across, down


@inline
def _window_start(center: float, move: float, length: int) -> int:
    """Near the picture's edge the window gives way, so that it is whole in both pictures."""
    last = length - SQUARE_SIDE - 1
    start = min(max(center - SQUARE_SIDE / 2 + 1, 3 - move), last - 1 - move)
    return min(max(int(start), 1), last)


@kernel
def move_with_neighbours(known: Array, reach: float, places: Array, moves: Array) -> None:
    """Give each point the mean of the moves near it, by weights that fall with the sixth power of the distance.

    A place has four coordinates. `known` is float32, (6, N): places, and their moves across and down. It is padded to
    whole vectors with distant points.
    """
    rows = as_patch_rows(known)
    for k, place in enumerate(span(places)):
        total = across = down = zero_item(rows)
        for j in range(rows.shape[1]):
            x, y, u, v = rows[0, j] - place[0], rows[1, j] - place[1], rows[2, j] - place[2], rows[3, j] - place[3]
            nearness = reach**2 / (x * x + y * y + u * u + v * v + reach**2)
            weight = nearness * nearness * nearness
            total += weight
            across += weight * rows[4, j]
            down += weight * rows[5, j]
        span(moves)[k, 0], span(moves)[k, 1] = lane_sum(across) / lane_sum(total), lane_sum(down) / lane_sum(total)

"""Non-negative least squares by Lawson and Hanson's active-set method (1974), on a triangle [R | c].

Columns and c are scaled to unit length first, so every tolerance is free of units. The columns in use
are kept triangular, in the order of `order`, by plane rotations of the rows.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dense.vectors import rotate
from ..runtime.jit import Array, compact, inline, kernel, step
from ..runtime.parallel import block_kernel, share
from ..runtime.span import Span, span
from ..status import Status

EPSILON = 2.0**-52
VECTORS = 5

Results = tuple[Array, Array, Array]  # x, rss, status


class Progress(NamedTuple):
    """Where each problem stands, so that a large one can be solved over several calls."""

    vectors: Array  # (count, VECTORS, n + 1): the columns' norms, a trial solution, those that were refused, scratch
    order: Array  # (count, n)
    used: Array


@block_kernel
def nonnegative(
    block: int, blocks: int, triangles: Array, cutoff: float, steps: tuple[int, int], progress: Progress, out: Results
) -> None:
    """Take this range of `steps` on each problem that is `NOT_CONVERGED`. Overwrites `triangles`, (count, rows, n + 1).

    A column within `cutoff` of the used ones' span stays out.
    """
    x, rss, status = out
    start, stop = share(len(x), block, blocks)
    for item in range(start, stop):
        r, vectors, order = span(triangles)[item], span(progress.vectors)[item], span(progress.order)[item]
        if steps[0] == 0:
            status[item], progress.used[item] = _start(r, span(x)[item], vectors, order), 0
        if status[item] == Status.NOT_CONVERGED.value:
            rss[item], progress.used[item] = _advance(
                r, cutoff, span(x)[item], vectors, order, progress.used[item], steps
            )
            status[item] = Status.NOT_CONVERGED if math.isnan(rss[item]) else Status.OK


@kernel
def nonnegative_at_once(systems: Array, cutoff: float, steps: int, x: Array, rss: Array) -> float:
    """For small [A | b], which need not be triangles, and are overwritten. Gives the sum of all the outputs.

    That is not finite if a problem has failed or overflowed.
    """
    n, total = x.shape[1], 0.0
    vectors, order = np.empty((VECTORS, n + 1)), np.empty(n, np.int64)
    for k in range(len(x)):
        rss[k] = _solve_whole(span(systems)[k], cutoff, steps, span(x)[k], vectors, order)
        total += rss[k]
        for j in range(n):
            total += x[k, j]
    return total


@step
def _solve_whole(system: Span, cutoff: float, steps: int, x: Span, vectors: Array, order: Array) -> float:
    if _start(system, x, span(vectors), span(order)) == Status.NOT_FINITE:
        return math.nan
    return _advance(system, cutoff, x, span(vectors), span(order), 0, (0, steps))[0]


@compact
def _start(r: Span, x: Span, vectors: Span, order: Span) -> Status:
    for j in range(len(x)):
        x[j], order[j], vectors[2, j] = 0.0, j, 0.0
    return Status.NOT_CONVERGED if _normalize(r, vectors[0]) else Status.NOT_FINITE


@compact
def _advance(
    r: Span, cutoff: float, x: Span, vectors: Span, order: Span, used: int, steps: tuple[int, int]
) -> tuple[float, int]:
    """The `rss`, or NaN if more steps are needed, and how many columns are in use."""
    n, norms, trial, refused = len(x), vectors[0], vectors[1], vectors[2]
    for _ in range(steps[0], steps[1]):
        _column_sums(r[used:], vectors[3], vectors[4])
        place = _most_promising(vectors[3], vectors[4], order, used, refused, cutoff)
        if place < 0:
            rss = 0.0
            for i in range(used, len(r)):
                rss += r[i, n] ** 2
            for j in range(n):
                x[j] = x[j] * norms[n] / norms[j]
            return rss * norms[n] * norms[n], used
        order[used], order[place] = order[place], order[used]
        _clear_below(r, used, order[used], len(r))
        independent = _is_independent(r, order, used, cutoff, trial)
        _back_substitute(r, order, used + 1, n, trial)
        if not (independent and trial[order[used]] > 0):  # only rounding made it look useful
            refused[order[used]] = 1.0
            continue
        used = _move_towards(r, order, used + 1, x, trial)
        for j in range(n):
            refused[j] = 0.0
    return math.nan, used


@compact
def _normalize(r: Span, norms: Span) -> bool:
    for j in range(r.shape[1]):
        peak, squares = 5e-324, 0.0
        for i in range(len(r)):
            peak = max(peak, abs(r[i, j]))
        for i in range(len(r)):
            squares += (r[i, j] / peak) ** 2
        norms[j] = peak * math.sqrt(squares) if squares else 1.0
        if not math.isfinite(norms[j]):
            return False
        for i in range(len(r)):
            r[i, j] /= norms[j]
    return True


@step
def _column_sums(rows: Span, slopes: Span, squares: Span) -> None:
    """Each column's product with the last, and with itself."""
    slopes[:] = squares[:] = 0.0
    for row in rows:
        residual = row[len(row) - 1]
        for j in range(len(row)):
            slopes[j] += row[j] * residual
            squares[j] += row[j] * row[j]


@compact
def _most_promising(slopes: Span, sizes: Span, order: Span, used: int, refused: Span, cutoff: float) -> int:
    """The place in `order` of the unused column that would lower the residual most, or −1."""
    n, best, chosen = len(order), 0.0, -1
    for place in range(used, n):
        j = order[place]
        slope, squares = slopes[j], sizes[j]
        # A column that the used ones nearly span has only rounding left to offer.
        if slope > 0 and squares > cutoff**2 and not refused[j] and slope**2 > max(best, EPSILON**2) * squares:
            best, chosen = slope**2 / squares, place
    return chosen


@inline
def _is_independent(r: Span, order: Span, used: int, cutoff: float, mix: Span) -> bool:
    """Whether the next column is further from the used ones than the rounding in their nearest `mix`."""
    _back_substitute(r, order, used, order[used], mix)
    size = 1.0
    for place in range(used):
        size += mix[order[place]] ** 2
    return r[used, order[used]] ** 2 > cutoff**2 * size


@compact
def _move_towards(r: Span, order: Span, used: int, x: Span, trial: Span) -> int:
    """Go from `x` to the unconstrained `trial`, dropping each unknown that reaches zero on the way."""
    while True:
        length, blocker = 1.0, -1
        for place in range(used):
            j = order[place]
            if trial[j] <= 0 and (reach := x[j] / (x[j] - trial[j]) if x[j] > 0 else 0.0) <= length:
                length, blocker = reach, place
        for place in range(used):
            j = order[place]
            x[j] = trial[j] if blocker < 0 else max(x[j] + length * (trial[j] - x[j]), 0.0)
        if blocker < 0:
            return used
        x[order[blocker]], used = 0.0, used - 1
        for place in range(blocker, used):
            order[place], order[place + 1] = order[place + 1], order[place]
            _clear_below(r, place, order[place], place + 2)
        _back_substitute(r, order, used, len(order), trial)


@step
def _clear_below(r: Span, row: int, column: int, stop: int) -> None:
    """Rotate each of the rows up to `stop` against `row`, to zero its item in `column`."""
    for i in range(row + 1, stop):
        top, low = r[row, column], r[i, column]
        if abs(low) > 1e-150:
            reciprocal = 1 / math.sqrt(top**2 + low**2)
            cosine, sine = top * reciprocal, low * reciprocal
            rotate(r[row], r[i], cosine, sine)
        r[i, column] = 0.0


@inline
def _back_substitute(r: Span, order: Span, used: int, column: int, trial: Span) -> None:
    for place in range(used - 1, -1, -1):
        total = r[place, column]
        for later in range(place + 1, used):
            total -= r[place, order[later]] * trial[order[later]]
        trial[order[place]] = total / r[place, order[place]]

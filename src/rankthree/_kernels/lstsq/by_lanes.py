"""Small problems, one to a SIMD lane. A lane that is not plainly healthy stays pending.

Its triangle can be handed on to `by_rows`, as `put_triangle` writes it. Item (n, 0) then holds the count of valid rows,
or is 0 if the problem was out of range, and must be reduced again.
"""

import numpy as np

from ..runtime.jit import Array, compact, inline
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, Vector, any_lane, in_lane, spread
from ..runtime.span import Span, as_lanes, section, span
from .outputs import Options, Outputs, is_pending, put_healthy, put_reduced, put_triangle
from .problems import OUT, Batch, Cursor, locate_tile
from .reduce import (
    NORMAL_LOSS,
    Work,
    all_in_range,
    columns_in_range,
    full_rank_limit,
    inverse_size,
    reduce_by_qr,
    solve_by_gram,
    solve_triangle,
)


@block_kernel
def by_lanes(
    block: int,
    blocks: int,
    batch: Batch,
    origins: tuple[int, int, int],
    first: int,
    options: Options,
    out: Outputs,
    handed: Array,
    is_any_left: Array,
) -> None:
    """Solve `batch.items` items from number `first` on.

    With no room for triangles, in `handed` or in `out`, all the blocks stop once a problem is left.
    """
    n, columns = batch.n, batch.n + batch.sides + 1
    chunk, r = np.zeros((n + 3, (batch.chunk | 1) * LANES)), np.empty((n + 2, columns * LANES))
    reflectors, sizes, x = np.empty((n, 3 * LANES)), np.empty(columns * LANES), np.empty(n * LANES)
    scratch = chunk, r, reflectors, sizes, x, np.empty(LANES), np.empty((4, LANES), np.int64), np.empty(0)
    start, stop = share((batch.items + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        if is_any_left[0] and not (len(handed) or len(out.triangles)):
            return
        if not _solve_tile(batch, origins, first, tile * LANES, options, out, span(handed), scratch):
            is_any_left[0] = True


@inline
def _solve_tile(
    batch: Batch,
    origins: tuple[int, int, int],
    first: int,
    item: int,
    options: Options,
    out: Outputs,
    handed: Span,
    scratch: tuple[Array, ...],
) -> bool:
    """Tells whether all of its problems are finished."""
    chunk, r, reflectors, sizes, x, count, starts, no_scales = scratch
    work = Work(as_lanes(chunk), as_lanes(r), as_lanes(reflectors), as_lanes(sizes), as_lanes(x), as_lanes(count))
    cursor, scales = Cursor(span(starts), batch.m, False), span(no_scales)
    n, lanes, limit = batch.n, min(LANES, batch.items - item), full_rank_limit(options.cutoff, batch.n)
    locate_tile(batch, origins, first + item, lanes, cursor.starts)
    indices = section(cursor.starts[OUT], 0, lanes)
    if not len(out.triangles) and _are_finished(batch, out, indices):
        return True

    if options.normal:
        healthy = solve_by_gram(batch, cursor, scales, work) < min(NORMAL_LOSS, limit)
        if put_healthy(out, indices, 0, work, 0, healthy & columns_in_range(work.sizes, n)):
            return True
    reduce_by_qr(batch, cursor, scales, work)
    if len(out.triangles):
        healthy, is_finished = all_in_range(work.sizes, n, batch.sides), True
        for lane in range(lanes):
            if in_lane(healthy, lane):
                put_reduced(out, item + lane, work, scales, lane)
            is_finished &= in_lane(healthy, lane)
        return is_finished
    if len(handed) and _are_plainly_deficient(work, limit):  # which spares them the inverse
        _hand_on(work, spread(1.0) > 0.0, section(handed, item, item + lanes))
        return False
    healthy, is_finished = columns_in_range(work.sizes, n) & (inverse_size(work, n) < limit), True
    for side in range(batch.sides):
        solve_triangle(work, n + side)
        is_finished &= put_healthy(out, indices, side * batch.side_stride, work, side, healthy)
    if len(handed) and not is_finished:
        _hand_on(work, ~healthy, section(handed, item, item + lanes))
    return is_finished


@inline
def _are_finished(batch: Batch, out: Outputs, indices: Span) -> bool:
    for lane in range(len(indices)):  # noqa: SIM110
        if is_pending(batch, out, indices[lane]):
            return False
    return True


@compact
def _are_plainly_deficient(work: Work, limit: float) -> bool:
    """In every lane, by the terms of `inverse_size` that R's diagonal gives."""
    total = spread(0.0)
    for j in range(len(work.x)):
        total += work.sizes[j] / (work.r[j, j] * work.r[j, j])
    return not any_lane(~(total > 2 * limit))  # with room for rounding


@compact
def _hand_on(work: Work, is_deficient: Vector, handed: Span) -> None:
    n, no_scales = len(work.x), section(handed[0, 0], 0, 0)
    is_deficient = is_deficient & all_in_range(work.sizes, n, handed.shape[2] - n)
    for lane, triangle in enumerate(handed):
        triangle[n, 0] = 0.0
        if in_lane(is_deficient, lane):
            put_triangle(triangle, work.r, no_scales, lane)
            triangle[n, 0] = in_lane(work.rows[0], lane)

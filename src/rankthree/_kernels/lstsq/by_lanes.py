"""Small problems, one to a SIMD lane. A lane that is not plainly healthy stays pending."""

import numpy as np

from ..runtime.jit import Array, inline
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES, in_lane
from ..runtime.span import Span, as_lanes, section, span
from .outputs import PENDING, Options, Outputs, put_count, put_healthy, put_triangle
from .problems import OUT, Batch, Cursor, locate_tile
from .reduce import (
    NORMAL_LOSS,
    Work,
    columns_in_range,
    full_rank_limit,
    inverse_size,
    reduce_by_qr,
    side_in_range,
    solve_by_gram,
    solve_triangle,
)


@block_kernel
def by_lanes(
    block: int, blocks: int, batch: Batch, origins: tuple[int, int, int], first: int, options: Options, out: Outputs
) -> None:
    """Solve `batch.items` items from number `first` on."""
    n, columns = batch.n, batch.n + batch.sides + 1
    chunk, r = np.zeros((n + 3, (batch.chunk | 1) * LANES)), np.empty((n + 2, columns * LANES))
    reflectors, sizes, x = np.empty((n, 3 * LANES)), np.empty(columns * LANES), np.empty(n * LANES)
    scratch = chunk, r, reflectors, sizes, x, np.empty(LANES), np.empty((4, LANES), np.int64), np.empty(0)
    start, stop = share((batch.items + LANES - 1) // LANES, block, blocks)
    for tile in range(start, stop):
        _solve_tile(batch, origins, first, tile * LANES, options, out, scratch)


@inline
def _solve_tile(
    batch: Batch,
    origins: tuple[int, int, int],
    first: int,
    item: int,
    options: Options,
    out: Outputs,
    scratch: tuple[Array, ...],
) -> None:
    chunk, r, reflectors, sizes, x, count, starts, no_scales = scratch
    work = Work(as_lanes(chunk), as_lanes(r), as_lanes(reflectors), as_lanes(sizes), as_lanes(x), as_lanes(count))
    cursor, scales = Cursor(span(starts), batch.m, False), span(no_scales)
    n, lanes, limit = batch.n, min(LANES, batch.items - item), full_rank_limit(options.cutoff, batch.n)
    locate_tile(batch, origins, first + item, lanes, cursor.starts)
    indices = section(cursor.starts[OUT], 0, lanes)
    if batch.all_sides == 1 and not len(out.triangles) and _are_finished(span(out.status), indices):
        return

    if options.normal:
        healthy = solve_by_gram(batch, cursor, scales, work) < min(NORMAL_LOSS, limit)
        if put_healthy(out, indices, 0, work, 0, healthy & columns_in_range(work.sizes, n)):
            return
    reduce_by_qr(batch, cursor, scales, work)
    healthy = columns_in_range(work.sizes, n)
    if len(out.triangles):
        healthy = healthy & side_in_range(work.sizes[n]) if batch.sides else healthy
        for lane in range(lanes):
            if in_lane(healthy, lane):
                put_triangle(out, item + lane, work.r, scales, lane)
                put_count(out, item + lane, in_lane(work.rows[0], lane))
        return
    healthy = healthy & (inverse_size(work, n) < limit)
    for side in range(batch.sides):
        solve_triangle(work, n + side)
        put_healthy(out, indices, side * batch.side_stride, work, side, healthy)


@inline
def _are_finished(status: Span, indices: Span) -> bool:
    for lane in range(len(indices)):  # noqa: SIM110
        if status[indices[lane]] == PENDING:
            return False
    return True

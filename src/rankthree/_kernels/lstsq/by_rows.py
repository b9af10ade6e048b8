"""One problem at a time, with vectors along its rows: medium problems, short batches, the parts of a tall
problem, and whatever `by_lanes` left. Nothing is left pending here.
"""

import math
from typing import NamedTuple

import numpy as np

from ..dense.vectors import peak
from ..runtime.jit import Array, compact, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES
from ..runtime.span import Span, as_lanes, section, span
from ..status import Status
from .deficient import Pivoted, reveal_rank
from .minimum_norm import minimum_norm
from .outputs import (
    PENDING,
    Options,
    Outputs,
    is_pending,
    is_representable,
    put_count,
    put_failure,
    put_reduced,
    put_solution,
)
from .problems import OUT, Batch, Cursor, chunk_count, chunk_height, locate, penalty
from .reduce import (
    NORMAL_LOSS,
    Work,
    all_in_range,
    full_rank_limit,
    read_chunk,
    read_sides,
    reduce_by_qr,
    solve_by_gram,
)
from .refine import refine
from .strips import inverse_squares, solve_columns


class Scratch(NamedTuple):
    chunk: Array
    triangle: Array
    pivoted: Array  # its rows as in `Pivoted`, and their columns' squares
    reflectors: Array
    vectors: Array  # sizes, scales, norms, x, count
    solutions: Array
    refinement: Array
    starts: Array
    order: Array


@block_kernel
def by_rows(
    block: int,
    blocks: int,
    batch: Batch,
    origins: tuple[int, int, int],
    first: int,
    options: Options,
    out: Outputs,
    handed: Array,
) -> None:
    """Solve what is pending of `batch.items` items from number `first` on. `handed` is from `by_lanes`, or empty."""
    n = batch.n
    solutions = batch.sides + (n if options.refine or len(out.inverses) else 0)  # R⁺ is the solutions for c = I
    scratch = Scratch(
        np.zeros((n + 3, (batch.chunk | 1) * LANES)),
        np.empty((n + 2, n + solutions + 1)),
        np.empty((n + 1, ((n + solutions + LANES - 1) // LANES | 1) * LANES)),
        np.empty((n, 3)),
        np.empty((5, n + solutions + 1)),
        np.empty((solutions, n)),
        np.empty((4, n * LANES)),
        np.empty((4, LANES), np.int64),
        np.empty(n, np.int64),
    )
    start, stop = share(batch.items, block, blocks)
    for item in range(start, stop):
        _solve_item(batch, origins, first, item, options, out, span(handed), scratch)


@step
def _solve_item(
    batch: Batch,
    origins: tuple[int, int, int],
    first: int,
    item: int,
    options: Options,
    out: Outputs,
    handed: Span,
    scratch: Scratch,
) -> None:
    n, starts, vectors = batch.n, span(scratch.starts), span(scratch.vectors)
    cursor = Cursor(starts, locate(batch, origins, first + item, starts, 0), True)
    if not (span(out.status)[item] == PENDING if len(out.triangles) else is_pending(batch, out, starts[OUT, 0])):
        return
    r, x, scales = span(scratch.triangle), section(vectors[3], 0, n), section(vectors[1], 0, n + batch.sides)
    work = Work(as_lanes(scratch.chunk), r, span(scratch.reflectors), vectors[0], x, vectors[4])
    scales[:] = 1.0
    is_handed = len(handed) > 0 and handed[item, n, 0] > 0
    if is_handed:
        _take_over(handed[item], work)
    else:
        _reduce(batch, cursor, options.normal, scales, work)
    if len(out.triangles):
        put_reduced(out, item, work, scales, 0)
        return

    solutions, rank = span(scratch.solutions), _solve_triangle(batch, options, is_handed, scales, work, scratch)
    for side in range(batch.sides):
        index, rss, unit = starts[OUT, 0] + side * batch.side_stride, r[n, n + side], scales[n + side]
        if span(out.status)[index] != PENDING:
            continue
        finite = rank >= 0 and not math.isnan(rss)
        if options.refine and finite:
            m = section(solutions, batch.sides, len(solutions))
            rss = refine(batch, cursor, side, scales, m, solutions[side], work.chunk, span(scratch.refinement))
        for j in range(n):
            x[j] = solutions[side, j] * scales[j] / unit
        if not work.rows[0]:
            put_failure(out, index, n, Status.DEGENERATE)
        elif finite and is_representable(out, x):
            put_solution(out, index, x, rss / unit / unit, rank, 0)
        else:
            put_failure(out, index, n, Status.NOT_FINITE)
        if len(out.inverses):
            put_count(out, index, work.rows[0])
            _put_inverse(section(solutions, batch.sides, len(solutions)), scales, span(out.inverses)[index])


@compact
def _put_inverse(scaled: Span, scales: Span, out: Span) -> None:
    for k in range(len(out)):
        for j in range(len(out)):
            out[k, j] = scaled[k, j] * scales[j]


@step
def _take_over(triangle: Span, work: Work) -> None:
    n = len(work.x)
    work.rows[0], work.sizes[:n] = triangle[n, 0], 0.0
    for i in range(n):
        work.r[i][: triangle.shape[1]] = triangle[i]
        for j in range(n):
            work.sizes[j] += triangle[i, j] ** 2
    for j in range(n, triangle.shape[1]):
        work.r[n, j] = triangle[n, j] ** 2


@step
def _reduce(batch: Batch, cursor: Cursor, normal: bool, scales: Span, work: Work) -> None:
    """Find a triangle that can be trusted. `scales` are the powers of two that its columns needed."""
    n, unscaled = batch.n, section(scales, 0, 0)
    if normal and solve_by_gram(batch, cursor, unscaled, work) < NORMAL_LOSS and all_in_range(work.sizes, n, 1):
        return
    reduce_by_qr(batch, cursor, unscaled, work)
    if not all_in_range(work.sizes, n, batch.sides) and _find_scales(batch, cursor, scales, work.chunk):
        reduce_by_qr(batch, cursor, scales, work)


@compact
def _find_scales(batch: Batch, cursor: Cursor, scales: Span, chunk: Span) -> bool:
    """Bring each column's largest item near 1, or mark the column NaN. Tells whether any needed it."""
    n, unscaled, peaks = batch.n, section(scales, 0, 0), scales
    for j in range(len(peaks)):
        peaks[j] = math.sqrt(penalty(batch, cursor.starts[OUT, 0], j)) if j < n else 0.0
    for index in range(chunk_count(batch, cursor)):
        roots, height = read_chunk(batch, cursor, index, unscaled, chunk), chunk_height(batch, cursor, index)
        for j in range(n):
            peaks[j] = _peak(chunk[j], height, peaks[j])
        for side in range(0, batch.sides, 2):
            for k in range(read_sides(batch, cursor, index, side, roots, unscaled, chunk)):
                peaks[n + side + k] = _peak(chunk[n + k], height, peaks[n + side + k])
    needed = False
    for j in range(len(peaks)):
        if peaks[j] == 0 or 1e-50 < peaks[j] < 1e50:
            scales[j] = 1.0
        else:
            exponent = min(max(math.frexp(peaks[j])[1], -1000), 1000)
            scales[j], needed = math.ldexp(1.0, -exponent) + 0 * peaks[j], True
    return needed


@compact
def _peak(column: Span, height: int, so_far: float) -> float:
    """The largest magnitude, or NaN once anything is not finite."""
    here = peak(section(column, 0, height))
    return max(so_far, here) + 0 * so_far + 0 * here


@compact
def _solve_triangle(
    batch: Batch, options: Options, is_suspect: bool, scales: Span, work: Work, scratch: Scratch
) -> int:
    """Fill `scratch.solutions` and complete each `rss`. Gives the rank, or −1 if A is not finite."""
    n, r, solutions, vectors = batch.n, work.r, span(scratch.solutions), span(scratch.vectors)
    for j in range(n):
        if not math.isfinite(work.sizes[j]):
            return -1
        for k in range(batch.sides, len(solutions)):
            r[j, n + k] = 1.0 if j == k - batch.sides else 0.0

    rows, strip, rank = section(span(scratch.pivoted), 0, n), as_lanes(scratch.refinement)[0], n
    pivoted = Pivoted(rows, span(scratch.pivoted)[n], span(scratch.order), strip)
    most = n if batch.ridge[0] else int(work.rows[0])
    if is_suspect or most < n or not inverse_squares(r, work.sizes, strip) < full_rank_limit(options.cutoff, n):
        rank = reveal_rank(r, work.sizes, n + len(solutions), options.cutoff, options.rounding, most, pivoted)
    if rank == n:
        solve_columns(r, strip, solutions)
        return rank

    for side in range(batch.sides):
        for i in range(rank, n):
            r[n, n + side] += rows[i, n + side] ** 2
    norms, noise = section(vectors[2], 0, n), min(options.cutoff, options.rounding) / math.sqrt(n)
    for j in range(n):
        norms[j] = math.sqrt(work.sizes[j]) / scales[j]
    minimum_norm(section(rows, 0, rank), pivoted.order, norms, noise, solutions, strip)
    for k in range(len(solutions)):
        for j in range(n):
            solutions[k, j] /= scales[j]
    return rank

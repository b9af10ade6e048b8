"""What a least-squares kernel is asked for, and where its answers go."""

import math
from typing import NamedTuple

from ..runtime.jit import Array, compact, inline, step
from ..runtime.raw import opaque
from ..runtime.simd import LANES, Vector, any_lane, in_lane, lane_bits
from ..runtime.span import Span, span
from ..status import Status
from .problems import Batch
from .reduce import Work, inverse_item, side_in_range

LARGEST_SINGLE = 3.4e38
PENDING = -1  # in `Outputs.status`: left for `by_rows`, which solves everything that has this mark


class Options(NamedTuple):
    normal: bool
    refine: bool
    cutoff: float  # singular values up to this share of the largest count as zero, on unit columns
    rounding: float  # what rounding may have done to A, in its own dtype or in our arithmetic


class Outputs(NamedTuple):
    """Of x and `rss` there are two precisions. The unwanted pair is empty, so that the type stays one."""

    x64: Array  # flat
    rss64: Array
    x32: Array
    rss32: Array
    rank: Array
    status: Array
    triangles: Array  # (items, n + 1, n + sides). Unless empty, these are wanted in place of solutions
    counts: Array  # the rows whose weight is not 0, of each solution or triangle; or empty
    inverses: Array  # (solutions, n, n), or empty: F, the transpose of R⁺, so that (AᵀWA + Λ)⁺ = FᵀF


class Sums(NamedTuple):
    """Over the rows of the problems in the lanes."""

    rss: Vector
    size: Vector  # of the magnitudes of b
    rows: Vector  # that are valid


@inline
def is_representable(out: Outputs, x: Span) -> Vector:
    """Whether `x` is finite in the output's precision."""
    limit = math.inf if len(out.x64) else LARGEST_SINGLE
    fine = abs(x[0]) < limit
    for j in range(1, len(x)):
        fine = fine & (abs(x[j]) < limit)
    return fine


@inline
def put_solution(out: Outputs, index: int, x: Span, rss: float, rank: int, lane: int) -> None:
    if len(out.x64):
        _put_lane(span(out.x64), span(out.rss64), index, x, rss, lane)
    else:
        _put_lane(span(out.x32), span(out.rss32), index, x, rss, lane)
    span(out.rank)[index] = rank
    span(out.status)[index] = Status.OK.value if rank == len(x) else Status.RANK_DEFICIENT.value


@inline
def _put_lane(all_x: Span, all_rss: Span, index: int, x: Span, rss: float, lane: int) -> None:
    all_rss[index] = rss
    for j in range(len(x)):
        all_x[opaque(index * len(x) + j)] = in_lane(x[j], lane)


@compact
def put_failure(out: Outputs, index: int, n: int, status: Status) -> None:
    if len(out.x64):
        _put_nan(span(out.x64), span(out.rss64), index, n)
    else:
        _put_nan(span(out.x32), span(out.rss32), index, n)
    span(out.rank)[index], span(out.status)[index] = 0, status.value


@inline
def _put_nan(all_x: Span, all_rss: Span, index: int, n: int) -> None:
    all_rss[index] = math.nan
    for j in range(index * n, (index + 1) * n):
        all_x[j] = math.nan


@inline
def put_count(out: Outputs, index: int, count: float) -> None:
    if len(out.counts):
        span(out.counts)[index] = count


@inline
def put_lanes(out: Outputs, indices: Span, offset: int, x: Span, sums: Sums, healthy: Vector) -> bool:
    """Finish those of the pending lanes that are healthy or plainly have no answer. Tells whether that was all."""
    healthy = healthy & side_in_range(sums.size) & is_representable(out, x) & (sums.rows > 0)
    lanes, finished = lane_bits(healthy), True
    for lane in range(len(indices)):
        index = indices[lane] + offset
        if span(out.status)[index] != PENDING:
            continue
        if lanes >> lane & 1:
            put_solution(out, index, x, in_lane(sums.rss, lane), len(x), lane)
        else:
            finished &= _put_plain_failure(out, index, len(x), sums, lane)
    return finished


@inline
def is_plainly_solved(out: Outputs, x: Span, sums: Sums, healthy: Vector) -> bool:
    """Whether every lane is, so that `put_tile` may stand in for `put_lanes`."""
    return not any_lane(~(healthy & side_in_range(sums.size) & is_representable(out, x)))


@inline
def put_tile(out: Outputs, first: int, x: Span, rss: Vector) -> None:
    """Finish `LANES` problems in a row, of full rank. `x` has one's solution after another's."""
    if len(out.x64):
        _put_all_lanes(span(out.x64), span(out.rss64), first, x, rss)
    else:
        _put_all_lanes(span(out.x32), span(out.rss32), first, x, rss)
    for lane in range(LANES):
        span(out.rank)[first + lane] = len(x) // LANES
    for lane in range(LANES):
        span(out.status)[first + lane] = Status.OK.value


@inline
def _put_all_lanes(all_x: Span, all_rss: Span, first: int, x: Span, rss: Vector) -> None:
    for lane in range(LANES):
        all_rss[first + lane] = in_lane(rss, lane)
    solutions = all_x[first * (len(x) // LANES) :]
    for k in range(len(x)):
        solutions[k] = x[k]


@compact
def _put_plain_failure(out: Outputs, index: int, n: int, sums: Sums, lane: int) -> bool:
    is_empty = in_lane(sums.rows, lane) == 0
    if is_empty or math.isnan(in_lane(sums.size, lane)):
        put_failure(out, index, n, Status.DEGENERATE if is_empty else Status.NOT_FINITE)
        return True
    return False


@inline
def put_healthy(out: Outputs, indices: Span, offset: int, work: Work, side: int, healthy: Vector) -> bool:
    """`put_lanes` for `work.x`, with R⁻¹ if it is wanted."""
    n = len(work.x)
    if len(out.inverses):
        _put_inverses(out, indices, offset, work)
    return put_lanes(
        out, indices, offset, work.x, Sums(work.r[n, n + side], work.sizes[n + side], work.rows[0]), healthy
    )


@step
def _put_inverses(out: Outputs, indices: Span, offset: int, work: Work) -> None:
    """For every pending lane: whoever finishes one that is not healthy writes it again."""
    for lane in range(len(indices)):
        index = indices[lane] + offset
        if span(out.status)[index] == PENDING:
            put_count(out, index, in_lane(work.rows[0], lane))
            inverse = span(out.inverses)[index]
            for j in range(len(inverse)):
                for i in range(len(inverse)):
                    inverse[j, opaque(i)] = in_lane(inverse_item(work.r, i, j), lane) if i <= j else 0.0


@compact
def put_triangle(triangle: Span, r: Span, scales: Span, lane: int) -> None:
    """Write a problem of n + 1 rows with the same solutions and residuals, in the input's units."""
    n = len(triangle) - 1
    triangle[:] = 0.0
    for j in range(triangle.shape[1]):
        unit = 1 / scales[j] if len(scales) else 1.0
        for i in range(min(j + 1, n)):
            triangle[i, j] = unit * in_lane(r[i, j], lane)
        triangle[n, j] = unit * math.sqrt(in_lane(r[n, j], lane)) if j >= n else 0.0


@inline
def put_reduced(out: Outputs, item: int, work: Work, scales: Span, lane: int) -> None:
    """For a caller that wants triangles."""
    put_triangle(span(out.triangles)[item], work.r, scales, lane)
    put_count(out, item, in_lane(work.rows[0], lane))
    span(out.status)[item] = Status.OK.value


@inline
def is_pending(batch: Batch, out: Outputs, index: int) -> bool:
    """Whether any right-hand side is, of the item whose first output has this `index`."""
    for side in range(batch.sides):  # noqa: SIM110
        if span(out.status)[index + side * batch.side_stride] == PENDING:
            return True
    return False

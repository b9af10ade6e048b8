"""What a least-squares kernel is asked for, and where its answers go."""

import math
from typing import NamedTuple

from ..jit import Array, inline, step
from ..simd import in_lane
from ..span import Span, span
from ..status import Status

PENDING = -1  # in `Outputs.status`: left for `by_rows`, which solves everything that has this mark


class Options(NamedTuple):
    normal: bool
    refine: bool
    cutoff: float  # singular values up to this share of the largest count as zero, on unit columns
    rounding: float  # the default cutoff, which is what rounding may have done to A


class Outputs(NamedTuple):
    """Of x and `rss` there are two precisions. The unwanted pair is empty, so that the type stays one."""

    x64: Array  # flat
    rss64: Array
    x32: Array
    rss32: Array
    rank: Array
    status: Array
    triangles: Array  # (items, n + 1, n + sides). Unless empty, these are wanted in place of solutions


@inline
def put_solution(out: Outputs, index: int, x: Span, rss: float, rank: int, lane: int) -> None:
    """Write one lane of `x`, or NaN throughout if any of it is not finite in the output's precision."""
    n, probe = len(x), 0.0
    if len(out.x64):
        for j in range(n):
            span(out.x64)[index * n + j] = item = in_lane(x[j], lane)
            probe += 0 * item
        span(out.rss64)[index] = rss
    else:
        for j in range(n):
            span(out.x32)[index * n + j] = in_lane(x[j], lane)
            probe += 0 * span(out.x32)[index * n + j]
        span(out.rss32)[index] = rss
    span(out.rank)[index] = rank
    span(out.status)[index] = Status.OK.value if rank == n else Status.RANK_DEFICIENT.value
    if math.isnan(probe + rss):
        put_failure(out, index, n)


@step
def put_failure(out: Outputs, index: int, n: int) -> None:
    if len(out.x64):
        _fill_nan(span(out.x64), span(out.rss64), index, n)
    else:
        _fill_nan(span(out.x32), span(out.rss32), index, n)
    span(out.rank)[index], span(out.status)[index] = 0, Status.NOT_FINITE.value


@inline
def _fill_nan(x: Span, rss: Span, index: int, n: int) -> None:
    rss[index] = math.nan
    for j in range(n):
        x[index * n + j] = math.nan


@step
def put_triangle(out: Outputs, item: int, r: Span, scales: Span, lane: int) -> None:
    """Write a problem of n + 1 rows with the same solutions and residuals, in the input's units."""
    triangle = span(out.triangles)[item]
    n = len(triangle) - 1
    for j in range(triangle.shape[1]):
        unit = 1 / scales[j] if len(scales) else 1.0
        for i in range(n):
            triangle[i, j] = unit * in_lane(r[i, j], lane) if i <= j else 0.0
        triangle[n, j] = unit * math.sqrt(in_lane(r[n, j], lane)) if j >= n else 0.0
    span(out.status)[item] = Status.OK.value

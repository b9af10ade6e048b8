"""What a least-squares kernel is asked for, and where its answers go."""

import math
from typing import NamedTuple

from ..runtime.jit import Array, compact, inline
from ..runtime.raw import opaque
from ..runtime.simd import Vector, in_lane
from ..runtime.span import Span, span
from ..status import Status

LARGEST_SINGLE = 3.4e38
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


@inline
def put_failure(out: Outputs, index: int, scratch: Span) -> None:
    for j in range(len(scratch)):
        scratch[j] = math.nan
    put_solution(out, index, scratch, math.nan, 0, 0)
    span(out.status)[index] = Status.NOT_FINITE.value


@compact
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

"""Homogeneous transformation of points, with the division fused in.

Always in float64, and with no test of w: a small or zero w is divided by like any other. For
float32 output a point's coordinates share one reciprocal, whose rounding is 29 bits below theirs.
"""

import numpy as np

from ..runtime.interleave import POINTS, is_single, load_points, store_points
from ..runtime.jit import Array, inline, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import Vector, broadcast, fma
from ..runtime.span import Span, prefetch, section, span, span_at

PREFETCH_ITEMS = 512

Row = tuple[float, ...]


@block_kernel
def transform_points(
    block: int, blocks: int, sizes: tuple[int, int, int], matrices: int, points: int, picks: Array, out: Array
) -> None:
    """Fill the flat `out`, which may be the points themselves. `matrices` and `points` are C-ordered, at addresses.

    `sizes` are the points in a set and their coordinates, in and out. Set k takes matrix `picks[0, k]`
    and points `picks[1, k]`.
    """
    count, before, after = sizes
    entries, point = (before + 1) * (after + 1), np.empty(before)
    single, is_apart = is_single(out), points != out.ctypes.data
    start, stop = share(len(out) // after, block, blocks)
    for k in range(start // count, (stop + count - 1) // count):
        first, last = max(start - k * count, 0), min(stop - k * count, count)
        h = span_at(matrices + 8 * entries * picks[0, k], entries, point)
        source = span_at(points + out.itemsize * before * (count * picks[1, k] + first), before * (last - first), out)
        target = section(span(out), after * (k * count + first), after * (k * count + last))
        done = _by_vectors(h, source, target, before, after, single, is_apart) if last - first >= POINTS else 0
        _one_by_one(
            h, section(source, done * before, len(source)), section(target, done * after, len(target)), point, single
        )


@inline
def _by_vectors(h: Span, source: Span, target: Span, before: int, after: int, single: bool, is_apart: bool) -> int:
    """Do the whole vectors of points, if their size is a tuned one, and give the number done."""
    count = len(source) // before // POINTS * POINTS
    if before == 2 and after == 2:
        _map(source, target, count, ((h[0], h[1], h[2]), (h[3], h[4], h[5]), (h[6], h[7], h[8])), single)
    elif before == 3 and after == 2:
        _map(source, target, count, (_row(h, 0), _row(h, 1), _row(h, 2)), single)
    elif before == 3 and after == 3 and single and is_apart:
        _map_singles(source, target, count, (_row(h, 0), _row(h, 1), _row(h, 2), _row(h, 3)))
    elif before == 3 and after == 3:
        _map(source, target, count, (_row(h, 0), _row(h, 1), _row(h, 2), _row(h, 3)), single)
    else:
        return 0
    return count


@inline
def _map(source: Span, target: Span, count: int, h: tuple[Row, ...], single: bool) -> None:
    """Compiled for each size of `h`. The slow division runs one turn ahead of the stores that wait for it."""
    before, after = len(h[0]) - 1, len(h) - 1
    ahead = _project(h, load_points(source, 0, h[0][1:]), single)
    for p in range(0, count, POINTS):
        prefetch(source, before * p + PREFETCH_ITEMS)
        x, y, z, factor = ahead
        ahead = _project(h, load_points(source, before * min(p + POINTS, count - POINTS), h[0][1:]), single)
        x, y, z = x * factor, y * factor, z * factor
        if after == 2:
            store_points(target, 2 * p, (x, y))
        else:
            store_points(target, 3 * p, (x, y, z))


@step
def _map_singles(source: Span, target: Span, count: int, h: tuple[Row, ...]) -> None:
    """Float32 points in space, where shuffles take the time. LLVM needs fewer, but only out of place."""
    if h[3] == (0.0, 0.0, 0.0, 1.0):
        for p in range(count):
            _map_single(source, target, p, h, False)
    else:
        for p in range(count):
            _map_single(source, target, p, h, True)


@inline
def _map_single(source: Span, target: Span, p: int, h: tuple[Row, ...], divides: bool) -> None:
    point = source[3 * p], source[3 * p + 1], source[3 * p + 2]
    factor = 1 / _apply(h[3], point) if divides else 1.0
    for k in range(3):
        target[3 * p + k] = _apply(h[k], point) * factor


@inline
def _project(h: tuple[Row, ...], point: tuple[Vector, ...], single: bool) -> tuple[Vector, Vector, Vector, Vector]:
    """Three coordinates, and the factor that they still lack."""
    x, y, z, w = _apply(h[0], point), _apply(h[1], point), _apply(h[2], point), _apply(h[-1], point)
    return (x, y, z, 1 / w) if single else (x / w, y / w, z / w, broadcast(1.0, w))


@step
def _one_by_one(h: Span, source: Span, target: Span, scratch: Array, single: bool) -> None:
    point, width = span(scratch), len(scratch) + 1
    after = len(h) // width - 1
    for p in range(len(target) // after):
        for k in range(len(point)):
            point[k] = source[p * len(point) + k]
        w = _apply(section(h, after * width, len(h)), point)
        for k in range(after):
            x = _apply(section(h, k * width, len(h)), point)
            target[p * after + k] = x * (1 / w) if single else x / w


@inline
def _row(h: Span, index: int) -> Row:
    return h[4 * index], h[4 * index + 1], h[4 * index + 2], h[4 * index + 3]


@inline
def _apply(row: Row, point: tuple[Vector, ...]) -> Vector:
    """row · (point, 1)"""
    total = fma(row[0], point[0], row[len(point)])
    for k in range(1, len(point)):
        total = fma(row[k], point[k], total)
    return total

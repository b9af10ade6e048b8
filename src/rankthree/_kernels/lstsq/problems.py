"""A batch of problems where it lies in memory, and the reading of chunks from it."""

import math
from typing import NamedTuple

from ..jit import Array, inline, step
from ..raw import BOOL, Addresses, fetch
from ..simd import LANES, where, with_lane
from ..span import Span, section, span

A, B, WEIGHTS, OUT = range(4)  # the columns of `Batch.axes`, and the rows of a cursor's `starts`
NO_WEIGHTS = -1


class Operand(NamedTuple):
    kind: int  # of `raw.KINDS`
    row_stride: int  # in bytes, like all strides but the output's
    column_stride: int  # for b, the way to the next right-hand side


class Batch(NamedTuple):
    """`count` items. An item is one matrix, `sides` of its right-hand sides, and one of `parts` of its rows."""

    a: Operand
    b: Operand
    weights: Operand
    axes: Array  # (axes, 5): the strides of A, b, the weights and the output, and the length
    count: int
    m: int
    n: int
    sides: int
    all_sides: int
    side_stride: int  # in the output
    parts: int
    chunk: int  # how many vectors of rows are folded at a time


class Cursor(NamedTuple):
    """The items that are being read."""

    starts: Span  # (4, LANES): addresses, and the index of the first output
    rows: int
    stacked: bool  # whether the lanes are rows of one item


@inline
def locate(batch: Batch, origins: tuple[int, int, int], item: int, starts: Span, lane: int) -> int:
    """Point one lane of `starts` at an item, and give its number of rows."""
    (a, b, weights), out, rows = origins, 0, batch.m
    if batch.parts > 1:
        item, part = divmod(item, batch.parts)
        first = batch.m * part // batch.parts
        rows = batch.m * (part + 1) // batch.parts - first
        a, b = a + first * batch.a.row_stride, b + first * batch.b.row_stride
        weights += first * batch.weights.row_stride
    if batch.sides < batch.all_sides:
        item, group = divmod(item, (batch.all_sides + batch.sides - 1) // batch.sides)
        first = min(group * batch.sides, batch.all_sides - batch.sides)  # the last group overlaps
        b, out = b + first * batch.b.column_stride, first * batch.side_stride
    axes = span(batch.axes)
    for axis in range(len(axes) - 1, -1, -1):
        item, index = divmod(item, axes[axis, 4]) if axis else (0, item)
        a, b = a + index * axes[axis, A], b + index * axes[axis, B]
        weights, out = weights + index * axes[axis, WEIGHTS], out + index * axes[axis, OUT]
    starts[A, lane], starts[B, lane], starts[WEIGHTS, lane], starts[OUT, lane] = a, b, weights, out
    return rows


@inline
def chunk_count(batch: Batch, cursor: Cursor) -> int:
    per_chunk = batch.chunk * (LANES if cursor.stacked else 1)
    return (cursor.rows + per_chunk - 1) // per_chunk


@inline
def chunk_height(batch: Batch, cursor: Cursor, chunk: int) -> int:
    vectors = (cursor.rows + LANES - 1) // LANES if cursor.stacked else cursor.rows
    return min(batch.chunk, vectors - chunk * batch.chunk)


@step
def read(batch: Batch, cursor: Cursor, chunk: int, which: int, columns: tuple[int, int], out: Span) -> None:
    """Copy one chunk of a range of the `columns` of A, B or WEIGHTS into the first rows of `out`."""
    operand = batch.a if which == A else batch.b if which == B else batch.weights
    starts, height, first = cursor.starts[which], chunk_height(batch, cursor, chunk), chunk * batch.chunk
    stride, whole = operand.row_stride, height
    addresses = starts[0], starts[1], starts[2], starts[3], starts[4], starts[5], starts[6], starts[7]
    if cursor.stacked:
        addresses, stride = _down_the_rows(starts[0], operand.row_stride, LANES), LANES * operand.row_stride
        whole = min(height, cursor.rows // LANES - first)
    for j in range(columns[1] - columns[0]):
        offset = first * stride + (columns[0] + j) * operand.column_stride
        for i in range(whole):
            out[j, i] = fetch(operand.kind, addresses, offset + i * stride)
        if whole < height:
            left = cursor.rows % LANES
            last = fetch(operand.kind, _down_the_rows(starts[0], operand.row_stride, left), offset + whole * stride)
            for lane in range(left, LANES):
                last = with_lane(last, lane, 0.0)
            out[j, whole] = last


@inline
def _down_the_rows(start: int, stride: int, count: int) -> Addresses:
    """The addresses of `count` rows, the last of them repeated to fill the lanes."""
    last = count - 1
    return (
        start,
        start + stride * min(1, last),
        start + stride * min(2, last),
        start + stride * min(3, last),
        start + stride * min(4, last),
        start + stride * min(5, last),
        start + stride * min(6, last),
        start + stride * last,
    )


@inline
def read_roots(batch: Batch, cursor: Cursor, chunk: int, out: Span) -> Span:
    """The square roots of a chunk's weights, in `out[0]`; empty without weights. A negative one gives NaN."""
    if batch.weights.kind == NO_WEIGHTS:
        return section(out[0], 0, 0)
    read(batch, cursor, chunk, WEIGHTS, (0, 1), out)
    roots = section(out[0], 0, chunk_height(batch, cursor, chunk))
    if batch.weights.kind != BOOL:
        for i in range(len(roots)):
            roots[i] = math.sqrt(roots[i])
    return roots


@step
def weigh(columns: Span, height: int, roots: Span, scales: Span) -> None:
    """Multiply by row and by column, where there are factors. A row of weight 0 vanishes, NaN and all."""
    for j in range(len(columns)):
        for i in range(len(roots)):
            columns[j, i] = where(roots[i] == 0, 0.0, roots[i] * columns[j, i])
        for i in range(height if len(scales) else 0):
            columns[j, i] *= scales[j]

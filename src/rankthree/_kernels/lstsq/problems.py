"""A batch of problems where it lies in memory, and the reading of chunks from it."""

import math
from typing import NamedTuple

from ..runtime.jit import Array, compact, inline
from ..runtime.raw import BOOL, FLOAT64, fetch
from ..runtime.simd import LANES, Vector, where
from ..runtime.span import Span, section, span
from .gather import Operand, copy_lanes, copy_stacked

A, B, WEIGHTS, OUT = range(4)  # the columns of `Batch.axes`, and the rows of a cursor's `starts`
NO_WEIGHTS, NO_RIDGE = -1, (0, 0)
OMIT_BY_ALL, OMIT_BY_B = 1, 2  # where NaN is sought, besides the weights


class Batch(NamedTuple):
    """An item is one matrix, `sides` of its right-hand sides, and one of `parts` of its rows."""

    a: Operand
    b: Operand
    weights: Operand
    axes: Array  # (axes, 5): the strides of A, b, the weights and the output, and the length
    items: int
    m: int
    n: int
    sides: int
    all_sides: int
    side_stride: int  # in the output
    parts: int
    chunk: int  # how many vectors of rows are folded at a time
    omit: int  # unless 0, a row with a NaN gets weight 0. This needs weights
    ridge: tuple[int, int]  # the address of n penalties or else 0, and the bytes from one output's to the next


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
        item, index = divmod(item, axes[axis, 4]) if axis else (0, item)  # one axis needs no division
        a, b = a + index * axes[axis, A], b + index * axes[axis, B]
        weights, out = weights + index * axes[axis, WEIGHTS], out + index * axes[axis, OUT]
    starts[A, lane], starts[B, lane], starts[WEIGHTS, lane], starts[OUT, lane] = a, b, weights, out
    return rows


@inline
def locate_tile(batch: Batch, origins: tuple[int, int, int], first: int, count: int, starts: Span) -> None:
    """Point the lanes at `count` items from `first` on. The last fills any lanes that are left."""
    if len(batch.axes) == 1 and batch.sides == batch.all_sides:
        strides = span(batch.axes)[0]
        for lane in range(LANES):
            item = first + min(lane, count - 1)
            starts[A, lane], starts[B, lane] = origins[A] + item * strides[A], origins[B] + item * strides[B]
            starts[WEIGHTS, lane], starts[OUT, lane] = origins[WEIGHTS] + item * strides[WEIGHTS], item * strides[OUT]
        return
    for lane in range(LANES):
        locate(batch, origins, first + min(lane, count - 1), starts, lane)


@inline
def chunk_count(batch: Batch, cursor: Cursor) -> int:
    per_chunk = batch.chunk * (LANES if cursor.stacked else 1)
    return (cursor.rows + per_chunk - 1) // per_chunk


@inline
def chunk_height(batch: Batch, cursor: Cursor, chunk: int) -> int:
    vectors = (cursor.rows + LANES - 1) // LANES if cursor.stacked else cursor.rows
    return min(batch.chunk, vectors - chunk * batch.chunk)


@inline
def read(batch: Batch, cursor: Cursor, chunk: int, which: int, columns: tuple[int, int], out: Span) -> None:
    """Copy one chunk of a range of the `columns` of A, B or WEIGHTS into the first rows of `out`."""
    operand, starts = batch.a if which == A else batch.b if which == B else batch.weights, cursor.starts[which]
    per_chunk = batch.chunk * (LANES if cursor.stacked else 1)
    first, rows = chunk * per_chunk, min(per_chunk, cursor.rows - chunk * per_chunk)
    offset, ahead = first * operand.row_stride + columns[0] * operand.column_stride, rows * operand.row_stride
    out = section(out, 0, columns[1] - columns[0])
    if cursor.stacked:
        copy_stacked(operand, starts[0] + offset, ahead, rows, out)
        return
    if first + rows == cursor.rows:  # next comes the same lane of the next tile, if that follows suit
        ahead = LANES * (starts[1] - starts[0]) - first * operand.row_stride
    addresses = starts[0], starts[1], starts[2], starts[3], starts[4], starts[5], starts[6], starts[7]
    copy_lanes(operand, addresses, offset, ahead, rows, out)


@inline
def read_weights(batch: Batch, cursor: Cursor, chunk: int, rows: Span, out: Span) -> Span:
    """The weights of a chunk whose `rows` have been read, in `out[0]`; empty if there are none."""
    if batch.weights.kind == NO_WEIGHTS:
        return section(out[0], 0, 0)
    read(batch, cursor, chunk, WEIGHTS, (0, 1), out)
    weights = section(out[0], 0, chunk_height(batch, cursor, chunk))
    if batch.omit:
        _omit_missing(section(rows, batch.n if batch.omit == OMIT_BY_B else 0, len(rows)), weights)
    return weights


@compact
def _omit_missing(columns: Span, weights: Span) -> None:
    for i in range(len(weights)):
        complete = columns[0, i] == columns[0, i]
        for j in range(1, len(columns)):
            complete = complete & (columns[j, i] == columns[j, i])
        weights[i] = unless_missing(weights[i], complete)


@inline
def unless_missing(weight: Vector, complete: Vector) -> Vector:
    """0 where the row is not `complete`, or the weight is NaN. `where` alone would become a slow masked store."""
    return min(where(complete & (weight == weight), math.inf, 0.0), weight)


@inline
def take_roots(batch: Batch, weights: Span) -> None:
    """A negative weight gives NaN."""
    for i in range(len(weights) if batch.weights.kind != BOOL else 0):
        weights[i] = math.sqrt(weights[i])


@compact
def weigh(columns: Span, height: int, roots: Span, scales: Span) -> None:
    """Multiply by row and by column, where there are factors. A row of weight 0 vanishes, NaN and all."""
    for i in range(len(roots)):
        root = roots[i]
        for j in range(len(columns)):
            columns[j, i] = where(root == 0, 0.0, root * columns[j, i])
    for j in range(len(columns) if len(scales) else 0):
        for i in range(height):
            columns[j, i] *= scales[j]


@inline
def penalty(batch: Batch, index: int, column: int) -> float:
    """The ridge on one unknown of the problem whose output has this `index`."""
    address, stride = batch.ridge
    return fetch(FLOAT64, address, index * stride + 8 * column) if address else 0.0

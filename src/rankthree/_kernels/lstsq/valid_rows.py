"""Copy the rows of one problem that count, weighted and without gaps, so that later passes need no mask."""

import math

from ..dense.vectors import peak
from ..runtime.jit import inline, step
from ..runtime.raw import FLOAT64, fetch
from ..runtime.simd import LANES
from ..runtime.span import Span, as_lanes, section
from .gather import Operand
from .problems import NO_WEIGHTS, OUT, WEIGHTS, A, B, Batch, penalty


@inline
def vectors_for(count: int) -> int:
    """An even number, so that two can be taken at a time."""
    return (count + 2 * LANES - 1) // (2 * LANES) * 2


@step
def read_valid_rows(batch: Batch, starts: Span, rows: Span, roots: Span, columns: Span, peaks: Span) -> int:
    """Fill `columns` with [A | b] and pad them with zeros. Gives the count; `peaks` are A's largest magnitudes.

    The ridge's rows come first, in whole vectors of their own. `rows` and `roots` are scratch.
    """
    n, first = batch.n, ridge_vectors(batch) * LANES
    count = _weighted_rows(batch, starts[WEIGHTS, 0], rows, roots)
    if batch.omit:
        count = _without_nan(batch.b, starts[B, 0], section(rows, 0, count), roots)
    j = 0
    while j <= n:
        operand, start = (batch.a, starts[A, 0] + j * batch.a.column_stride) if j < n else (batch.b, starts[B, 0])
        column = section(columns[j], first, first + vectors_for(count) * LANES)
        _copy_rows(operand, start, section(rows, 0, count), roots, column)
        peaks[j], j = peak(as_lanes(column)), j + 1
        if batch.omit and math.isnan(peaks[j - 1]):  # NaN in A is rare, so it is sought only now
            before, count = count, _without_nan(operand, start, section(rows, 0, count), roots)
            j = 0 if count < before else j
    for j in range(n + 1):
        for i in range(first):
            columns[j, i] = math.sqrt(penalty(batch, starts[OUT, 0], j)) if i == j < n else 0.0
    return count


@inline
def ridge_vectors(batch: Batch) -> int:
    return vectors_for(batch.n) if batch.ridge[0] else 0


@step
def _weighted_rows(batch: Batch, start: int, rows: Span, roots: Span) -> int:
    count, (kind, stride, _) = 0, batch.weights
    if kind == NO_WEIGHTS or stride == 0:
        root = 1.0 if kind == NO_WEIGHTS else math.sqrt(fetch(kind, start, 0))
        for i in range(batch.m):
            rows[i], roots[i] = i, root
        return batch.m
    for i in range(batch.m):
        rows[count], roots[count] = i, fetch(kind, start, i * stride)
        count += roots[count] > 0
    for i in range(count):
        roots[i] = math.sqrt(roots[i])
    return count


@step
def _without_nan(operand: Operand, start: int, rows: Span, roots: Span) -> int:
    count = 0
    for i in range(len(rows)):
        item = fetch(operand.kind, start, rows[i] * operand.row_stride)
        rows[count], roots[count] = rows[i], roots[i]
        count += item == item
    return count


@step
def _copy_rows(operand: Operand, start: int, rows: Span, roots: Span, out: Span) -> None:
    if operand.kind == FLOAT64:  # as a constant, it takes the choice out of the loop
        for i in range(len(rows)):
            out[i] = roots[i] * fetch(FLOAT64, start, rows[i] * operand.row_stride)
    else:
        for i in range(len(rows)):
            out[i] = roots[i] * fetch(operand.kind, start, rows[i] * operand.row_stride)
    for i in range(len(rows), len(out)):
        out[i] = 0.0

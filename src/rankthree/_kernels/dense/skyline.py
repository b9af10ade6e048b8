"""A symmetric matrix in blocks, each row of which is stored from its first block that is not zero. Cholesky's factor.

The unknowns come in *nodes* of up to `LANES`. A node's row holds, for each unknown from its first coupled node's to
its own last, a vector over the node's own unknowns. The factor fills in nothing beyond that, so a chain costs what a
band does, and a closed loop or a shared lens only lengthens a few rows. Lanes past a node's size mean nothing.
"""

import math

import numpy as np

from ..runtime.heap import zeros
from ..runtime.jit import inline, step
from ..runtime.routines import routine
from ..runtime.simd import LANES, Vector, in_lane, lane_sum, spread, with_lane
from ..runtime.span import Span, as_lanes, as_numbers, local_zeros
from ..runtime.structs import Floats, Floats2, Ints, struct

LEAST_PIVOT = 1e-14  # as a share of the diagonal
NARROW = 6  # unknowns: most nodes are poses
LANE_SQUARE = LANES * LANES


@struct
class Skyline:
    first: Ints  # for each node, the first that it is coupled with
    offsets: Ints  # node i has the unknowns from `offsets[i]` to `offsets[i + 1]`
    starts: Ints  # and its row has the vectors from `starts[i]` to `starts[i + 1]`
    values: Floats


@routine
def skyline_of(first: Ints, sizes: Ints) -> Skyline:
    """With no values yet."""
    offsets, starts = zeros(len(sizes) + 1, np.int64), zeros(len(sizes) + 1, np.int64)
    for i in range(len(sizes)):
        offsets[i + 1] = offsets[i] + sizes[i]
        starts[i + 1] = starts[i] + offsets[i + 1] - offsets[first[i]]
    return Skyline(first, offsets, starts, zeros(0))


@inline
def count_values(matrix: Skyline) -> int:
    return LANES * matrix.starts[len(matrix.first)]


@step
def factor_work(matrix: Skyline) -> float:
    """About the products of vectors that the factor takes."""
    work = 0.0
    for i in range(len(matrix.first)):
        for j in range(matrix.first[i], i + 1):
            work += LANES * (4 + matrix.offsets[j] - matrix.offsets[max(matrix.first[i], matrix.first[j])])
    return work


@inline
def blocks_of(matrix: Skyline, i: int, start: int, stop: int) -> Span:
    """Of node i's row, from node `start` up to node `stop`."""
    origin = matrix.starts[i] - matrix.offsets[matrix.first[i]]
    return as_lanes(matrix.values)[origin + matrix.offsets[start] : origin + matrix.offsets[stop]]


@step
def subtract_products(block: Span, columns: Span, rows: Span) -> None:
    """block[a] −= Σ columns[d][a] · rows[d], with all the sums in registers."""
    if len(block) <= NARROW:
        _subtract_products(block, columns, rows, NARROW)
    else:
        _subtract_products(block, columns, rows, LANES)


@inline
def _subtract_products(block: Span, columns: Span, rows: Span, width: int) -> None:
    """`width` is a constant. Even and odd depths have their own sums, so that no product waits for the last."""
    even, odd = as_lanes(local_zeros(LANE_SQUARE)), as_lanes(local_zeros(LANE_SQUARE))
    for pair in range(len(rows) // 2):
        _add_products(even, columns, rows, 2 * pair, width)
        _add_products(odd, columns, rows, 2 * pair + 1, width)
    if len(rows) % 2:
        _add_products(even, columns, rows, len(rows) - 1, width)
    for a in range(width):
        if a < len(block):
            block[a] -= even[a] + odd[a]


@inline
def _add_products(sums: Span, columns: Span, rows: Span, depth: int, width: int) -> None:
    for a in range(width):
        sums[a] += as_numbers(columns[depth : depth + 1])[a] * rows[depth]


@routine
def factor_skyline(matrix: Skyline) -> bool:
    """Overwrite A with L, where A = L Lᵀ, and with 1 / L's diagonal. False if anything is not finite.

    Rounding may leave a negative pivot where nothing fixes an unknown. Its size then serves.
    """
    for i in range(len(matrix.first)):
        own = blocks_of(matrix, i, i, i + 1)
        least = spread(0.0)
        for a in range(len(own)):
            least = with_lane(least, a, LEAST_PIVOT * abs(in_lane(own[a], a)) + 1e-300)
        for j in range(matrix.first[i], i + 1):
            block, start = blocks_of(matrix, i, j, j + 1), max(matrix.first[i], matrix.first[j])
            if start < j:
                subtract_products(block, blocks_of(matrix, j, start, j), blocks_of(matrix, i, start, j))
            if j < i:
                _divide(block, blocks_of(matrix, j, j, j + 1))
        if not _factor_diagonal(own, least):
            return False
    return True


@inline
def _less_earlier_columns(block: Span, lower: Span, a: int) -> Vector:
    """Column `a` of a block, less what the finished columns before it account for."""
    column = block[a]
    for c in range(a):
        column -= lower[LANES * c + a] * block[c]
    return column


@inline
def _divide(block: Span, diagonal: Span) -> None:
    lower = as_numbers(diagonal)
    for a in range(len(block)):
        block[a] = _less_earlier_columns(block, lower, a) * lower[LANES * a + a]


@inline
def _factor_diagonal(block: Span, least: Vector) -> bool:
    lower = as_numbers(block)
    for a in range(len(block)):
        column = _less_earlier_columns(block, lower, a)
        pivot = abs(in_lane(column, a))
        if not pivot < math.inf:
            return False
        reciprocal = 1 / math.sqrt(max(pivot, in_lane(least, a)))
        block[a] = with_lane(column * reciprocal, a, reciprocal)
    return True


@routine
def solve_skyline(factor: Skyline, x: Floats2) -> None:
    """In place. `x` has a row for each node."""
    nodes, offsets = len(factor.first), factor.offsets
    forward = zeros(offsets[nodes])
    for i in range(nodes):
        row, known = blocks_of(factor, i, factor.first[i], i + 1), forward[offsets[factor.first[i]] : offsets[i + 1]]
        before = offsets[i] - offsets[factor.first[i]]
        left = as_lanes(x)[i, 0] - _combination(row[:before], known)
        for k in range(before, len(row)):
            known[k] = in_lane(left, k - before) * as_numbers(row[k : k + 1])[k - before]
            left -= known[k] * row[k]
    taken = as_lanes(zeros(LANES * offsets[nodes]))  # what later nodes take from each unknown, not yet summed
    for i in range(nodes - 1, -1, -1):
        own, solved = blocks_of(factor, i, i, i + 1), spread(0.0)
        for a in range(len(own) - 1, -1, -1):
            left = forward[offsets[i] + a] - lane_sum(taken[offsets[i] + a] + own[a] * solved)
            solved = with_lane(solved, a, left * as_numbers(own)[LANES * a + a])
        as_lanes(x)[i, 0] = solved
        row, earlier = blocks_of(factor, i, factor.first[i], i), taken[offsets[factor.first[i]] :]
        for k in range(len(row)):
            earlier[k] += row[k] * solved


@inline
def _combination(vectors: Span, factors: Span) -> Vector:
    even = odd = spread(0.0)
    for k in range(len(vectors) // 2):
        even += factors[2 * k] * vectors[2 * k]
        odd += factors[2 * k + 1] * vectors[2 * k + 1]
    if len(vectors) % 2:
        even += factors[len(vectors) - 1] * vectors[len(vectors) - 1]
    return even + odd

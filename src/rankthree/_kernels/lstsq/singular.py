"""Small problems as LAPACK's `gelsd` answers them: by the singular values of A itself, with a cut-off."""

import math

import numpy as np

from ..dense.cholesky import back_substitute
from ..dense.jacobi import orthogonalize_rows
from ..dense.vectors import add_multiple
from ..runtime.jit import Array, compact, step
from ..runtime.parallel import block_kernel, share
from ..runtime.simd import LANES
from ..runtime.span import Span, as_lanes, section, span
from .gather import Operand
from .problems import NO_RIDGE, NO_WEIGHTS, Batch, Cursor, locate
from .reduce import LARGEST, SMALLEST, Work, reduce_by_qr, side_in_range

CHUNK = 48  # vectors
UNCLEAR = -1

Stack = tuple[int, int, int, int, int]  # its address, an `Operand`, and the stride from one problem to the next
Results = tuple[Array, Array, Array, Array]  # x, (count, n, k); rss; the singular values; the rank


@block_kernel
def solve_by_svd(
    block: int, blocks: int, a: Stack, b: Stack, m: int, unclear: tuple[float, float], out: Results
) -> None:
    """For m ≥ n. Singular values under the `unclear` range of shares of the largest count as zero.

    If one is inside that range, or the input is too large or small to be squared, the rank is `UNCLEAR`.
    """
    (count, n, k), height = out[0].shape, min((m + LANES - 1) // LANES, CHUNK)
    operands = Operand(a[1], a[2], a[3]), Operand(b[1], b[2], b[3]), Operand(NO_WEIGHTS, 0, 0)
    batch = Batch(*operands, np.empty((0, 5), np.int64), 1, m, n, k, k, 1, 1, height, 0, NO_RIDGE)
    chunk, small = np.zeros((n + 3, (height | 1) * LANES)), np.empty((2 * n + 6, n + k + 1))
    scratch = chunk, small, np.empty((n, 3)), np.empty((4, LANES), np.int64)
    start, stop = share(count, block, blocks)
    for item in range(start, stop):
        out[3][item] = _solve(batch, (a[0] + item * a[4], b[0] + item * b[4], 0), unclear, scratch, out, item)


@step
def _solve(
    batch: Batch,
    origins: tuple[int, int, int],
    unclear: tuple[float, float],
    scratch: tuple[Array, ...],
    out: Results,
    item: int,
) -> int:
    n, small, starts = batch.n, span(scratch[1]), span(scratch[3])
    r, rows, vectors = section(small, 0, n + 2), section(small, n + 2, 2 * n + 2), section(small, 2 * n + 2, len(small))
    work = Work(as_lanes(scratch[0]), r, span(scratch[2]), vectors[0], section(vectors[1], 0, n), vectors[2])
    reduce_by_qr(batch, Cursor(starts, locate(batch, origins, 0, starts, 0), True), section(vectors[3], 0, 0), work)
    if not _is_in_range(work.sizes, n, batch.sides) or (unclear[0] <= 0 and _pivot_ratio(r, n) <= unclear[1]):
        return UNCLEAR
    squares, x, rss, s = vectors[3], span(out[0])[item], span(out[1])[item], span(out[2])[item]
    rank = _decompose(r, unclear, rows, squares, s)
    for side in range(batch.sides if rank != UNCLEAR else 0):
        if rank == n:
            back_substitute(r, n + side, work.x)
        else:
            _minimum_norm(rows, squares, unclear[0] * s[0], n + side, work.x)
        rss[side] = r[n, n + side]
        for j in range(n):
            x[j, side] = work.x[j]
    return rank


@compact
def _is_in_range(sizes: Span, n: int, sides: int) -> bool:
    total = 0.0
    for j in range(n):
        total += sizes[j]
    fine = SMALLEST**2 < total < LARGEST**2
    for side in range(sides):
        fine = fine and side_in_range(sizes[n + side])
    return fine


@compact
def _pivot_ratio(r: Span, n: int) -> float:
    """At least the smallest singular value over the largest, and so a way to give up before the SVD."""
    least = most = r[0, 0]
    for j in range(1, n):
        least, most = min(least, r[j, j]), max(most, r[j, j])
    return least / most


@step
def _decompose(r: Span, unclear: tuple[float, float], rows: Span, squares: Span, s: Span) -> int:
    """`rows` become [Σ Vᵀ | Uᵀ c] in any order, and `s` the singular values in descending order. Gives the rank."""
    n, rank = len(rows), 0
    for i in range(n):
        for j in range(rows.shape[1]):
            rows[i, j] = r[i, j] if i <= j else 0.0
    orthogonalize_rows(rows, n, squares)
    for i in range(n):
        value, place = math.sqrt(squares[i]), i
        while place and s[place - 1] < value:
            s[place], place = s[place - 1], place - 1
        s[place] = value
    for i in range(n):
        if unclear[0] * s[0] <= s[i] <= unclear[1] * s[0]:
            return UNCLEAR
        rank += s[i] > unclear[1] * s[0]
    return rank


@compact
def _minimum_norm(rows: Span, squares: Span, least: float, column: int, x: Span) -> None:
    for j in range(len(x)):
        x[j] = 0.0
    for i in range(len(rows)):
        if math.sqrt(squares[i]) > least:
            add_multiple(x, rows[i, column] / squares[i], rows[i])

"""How a batch of least-squares problems is laid out, and which kernel gets it.

A plan depends on shapes, strides and dtypes alone, so it is cached: making one costs more than solving
a small problem. docs/guide/solvers.md gives the measurements behind the crossovers.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from .._kernels.lstsq.gather import Operand
from .._kernels.lstsq.problems import NO_RIDGE, NO_WEIGHTS, Batch
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.raw import KINDS
from .._kernels.runtime.simd import LANES
from .costs import qr_operations

LANE_COLUMNS = 128  # beyond this, eight triangles are far out of the cache
LANE_ROWS = 4096  # beyond this, vectors along the rows do as well
KERNEL_COLUMNS = 256  # beyond this, LAPACK's blocked QR wins
UNDERDETERMINED_COLUMNS = 48  # these all need pivoting, and beyond this LAPACK's wins

PART_ROWS = 8192  # the least rows in a part of a tall problem
ENOUGH_ITEMS = 64  # to keep all threads busy without cutting problems into parts
SIDES_AT_ONCE = 256  # right-hand sides that go with one factorization: their sums must stay in cache
CHUNK_BYTES = 24 * 1024  # most of L1

Layout = tuple[tuple[int, ...], tuple[int, ...], np.dtype[Any]]


class Plan(NamedTuple):
    shape: tuple[int, ...]  # of the batch
    size: int
    dtype: Any
    batch: Batch
    regime: str  # "lanes", "rows", "tall" or "lapack"
    work: int  # arithmetic operations for each item
    cutoff: float  # the default
    rounding: float  # as in `Options`


def plan_for(a: Array, b: Array | None, weights: Array | None, share: bool = True, refine: bool = False) -> Plan:
    """With `share`, right-hand sides that have the same matrix and weights are solved together."""
    return _plan(
        (a.shape, a.strides, a.dtype),
        None if b is None else (b.shape, b.strides, b.dtype),
        None if weights is None else (weights.shape, weights.strides, weights.dtype),
        share,
        refine,
    )


def default_cutoff(m: int, n: int) -> float:
    """What our own float64 arithmetic may do to A. The data count as exact, whatever their dtype."""
    return 4 * 2.0**-52 * max(min(m, n), math.sqrt(max(m, n)))


def rounding_of(dtype: Any, m: int, n: int) -> float:
    """The same, or what storing A as float32 may have done to it. That does not grow with its length."""
    return max(default_cutoff(m, n), 4 * 2.0**-23 * min(m, n) if dtype == np.float32 else 0.0)


def cutoff_for(rcond: float | None, default: float) -> float:
    if rcond is None:
        return default
    if not 0 <= rcond < 1:
        raise ValueError(f"rcond must be at least 0 and below 1, not {rcond}")
    return max(float(rcond), 2.0**-52)


@functools.lru_cache(256)
def _plan(a: Layout, b: Layout | None, weights: Layout | None, share: bool, refine: bool) -> Plan:
    shape = batch_shape(a[0], b and b[0], weights and weights[0])
    (m, n), size = a[0][-2:], math.prod(shape)
    axes = _axes(shape, a, b, weights)
    shared = [axis for axis in axes if share and axis[0] == axis[2] == 0]
    _, b_stride, _, side_stride, all_sides = side_axis = max(shared, key=lambda axis: axis[4], default=[0, 0, 0, 0, 1])
    axes = [axis for axis in axes if axis is not side_axis]

    groups = _count_groups(size // max(all_sides, 1), all_sides, m, n) if size else 1
    sides = -(-all_sides // groups) if size else 1
    count = size // max(all_sides, 1) * -(-all_sides // sides)
    regime = _choose_regime(count, m, n, groups, refine)
    parts = count_blocks(m, max(PART_ROWS, 32 * n)) if regime == "tall" else 1
    height = m if regime == "lanes" else -(-m // (parts * LANES))
    chunks = -(-height // max(CHUNK_BYTES // (8 * LANES * (n + 1)), 32))
    batch = Batch(
        Operand(KINDS[a[2]], *a[1][-2:]),
        Operand(KINDS[b[2]], b[1][-1], b_stride) if b else Operand(0, 0, 0),
        Operand(KINDS[weights[2]], weights[1][-1], 0) if weights else Operand(NO_WEIGHTS, 0, 0),
        np.array(axes, np.int64).reshape(-1, 5),
        count * parts,
        m,
        n,
        sides if b else 0,
        all_sides if b else 0,
        side_stride,
        parts,
        -(-height // chunks) if chunks else 1,
        0,
        NO_RIDGE,
    )
    dtype = np.float32 if all(layout[2] == np.float32 for layout in (a, b) if layout) else np.float64
    work = qr_operations(m // parts, n, sides)
    return Plan(shape, size, dtype, batch, regime, work, default_cutoff(m, n), rounding_of(a[2], m, n))


def batch_parts(shape: tuple[int, ...], most: int) -> Iterator[tuple[Any, ...]]:
    """Indices of even parts of a batch, in its order, with about `most` problems or fewer."""
    if math.prod(shape) <= most:
        yield ()
    elif (inner := math.prod(shape[1:])) > most:
        yield from ((k, *rest) for k in range(shape[0]) for rest in batch_parts(shape[1:], most))
    else:
        count = -(-shape[0] * inner // most)
        yield from ((slice(shape[0] * k // count, shape[0] * (k + 1) // count),) for k in range(count))


def _choose_regime(count: int, m: int, n: int, groups: int, refine: bool) -> str:
    if refine:
        return "rows"
    if n > KERNEL_COLUMNS or n > max(m, UNDERDETERMINED_COLUMNS):
        return "lapack"
    if count >= LANES and n <= LANE_COLUMNS and n <= m <= LANE_ROWS:
        return "lanes"
    return "tall" if count < ENOUGH_ITEMS and groups == 1 and m >= 2 * max(PART_ROWS, 32 * n) else "rows"


def _count_groups(matrices: int, sides: int, m: int, n: int) -> int:
    """Into how many groups one matrix's right-hand sides go. Lanes that would idle repeat the work for free."""
    groups = -(-sides // SIDES_AT_ONCE)
    if matrices * groups < LANES <= sides and m <= LANE_ROWS and n <= LANE_COLUMNS:
        return -(-LANES // matrices)
    return groups


def _axes(shape: tuple[int, ...], a: Layout, b: Layout | None, weights: Layout | None) -> list[list[int]]:
    """Each batch axis as the strides of A, b, the weights and the output, and a length; merged where they can be."""
    axes: list[list[int]] = []
    for back in range(1, len(shape) + 1):
        if shape[-back] == 1:
            continue
        strides = [_stride(a, back + 2), _stride(b, back + 1), _stride(weights, back + 1)]
        strides.append(math.prod(shape[len(shape) - back + 1 :]))
        if axes and strides == [stride * axes[0][4] for stride in axes[0][:4]]:
            axes[0][4] *= shape[-back]
        else:
            axes.insert(0, [*strides, shape[-back]])
    return axes


def _stride(layout: Layout | None, back: int) -> int:
    return layout[1][-back] if layout and back <= len(layout[0]) and layout[0][-back] > 1 else 0


@functools.lru_cache(256)
def common_shape(*shapes: tuple[int, ...]) -> tuple[int, ...] | None:
    """What they broadcast to, if they do. NumPy takes longer over that than a small fit takes."""
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        return None


@functools.lru_cache(256)
def batch_shape(a: tuple[int, ...], b: tuple[int, ...] | None, weights: tuple[int, ...] | None) -> tuple[int, ...]:
    if len(a) < 2 or a[-1] == 0:
        raise ValueError(f"A must have shape (..., rows, columns), with at least one column, not {a}")
    hint = ""
    if b is not None and len(b) > 1 and b[-2] == a[-2]:
        hint = (
            ". b holds vectors, not columns: for k right-hand sides per matrix, "
            "pass A[..., None, :, :] and b of shape (..., k, rows)"
        )
    vectors = {name: shape for name, shape in [("b", b), ("weights", weights)] if shape is not None}
    for name, shape in vectors.items():
        if shape[-1:] != a[-2:-1]:
            raise ValueError(f"{name} must have shape (..., {a[-2]}) to match A of shape {a}, not {shape}{hint}")
    try:
        return np.broadcast_shapes(a[:-2], *(shape[:-1] for shape in vectors.values()))
    except ValueError:
        others = " and ".join(f"{name} {shape}" for name, shape in vectors.items())
        raise ValueError(f"the batch axes of A {a} do not broadcast with those of {others}{hint}") from None

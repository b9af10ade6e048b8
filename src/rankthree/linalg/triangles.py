"""Reduce problems to small ones with the same answers, [A | b] → [R | c], by the fastest route."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.lstsq.by_lanes import by_lanes
from .._kernels.lstsq.by_rows import by_rows
from .._kernels.lstsq.outputs import PENDING, Options, Outputs
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.simd import LANES
from . import lapack
from .plan import Plan, addresses, operand, plan_for

BLOCK_WORK = 200_000  # operations, to pay for the block's scratch space
SLAB_BYTES = 2**22  # of triangles at a time

NO_DOUBLES, NO_SINGLES, NO_TRIANGLES = np.empty(0), np.empty(0, np.float32), np.empty((0, 0, 0))
_NO_RANKS = np.empty(0, np.int64)


def run_kernels(plan: Plan, origins: tuple[int, int, int], first: int, options: Options, out: Outputs) -> None:
    count = plan.batch.items
    arguments, work = (plan.batch, origins, first, options, out), plan.work * count
    if plan.regime == "lanes":
        by_lanes(count_blocks(count, max(LANES, BLOCK_WORK // plan.work)), *arguments, work=work, types_key=())
        if out.status.min() != PENDING:
            return
    by_rows(1 if count == 1 else count_blocks(count, 1 + BLOCK_WORK // plan.work), *arguments, work=work, types_key=())


def reduce_items(plan: Plan, origins: tuple[int, int, int], first: int, count: int, normal: bool = False) -> Array:
    """Triangles for `count` items, (count, n + 1, n + sides), with NaN where the input is not finite."""
    batch = plan.batch._replace(items=count)
    triangles = np.empty((count, batch.n + 1, batch.n + batch.sides))
    status = np.full(count, PENDING, np.int8)
    out = Outputs(NO_DOUBLES, NO_DOUBLES, NO_SINGLES, NO_SINGLES, _NO_RANKS, status, triangles)
    run_kernels(plan._replace(batch=batch), origins, first, Options(normal, False, 0.0, 0.0), out)
    return triangles


def slabs(plan: Plan, a: Array, b: Array | None, weights: Array | None) -> Iterator[tuple[slice, Array]]:
    """One triangle for each problem of an unshared `plan`, some at a time, with their places in the batch."""
    n, parts = plan.batch.n, plan.batch.parts
    if plan.regime == "lapack":
        for place, problem in enumerate(lapack.problems(plan.shape, a, b, weights)):
            yield slice(place, place + 1), lapack.triangle(*problem)[None]
        return
    per_slab = max(SLAB_BYTES // (8 * (n + 1) ** 2 * parts), 8 * LANES)
    for first in range(0, plan.size, per_slab):
        count = min(per_slab, plan.size - first)
        triangles = reduce_items(plan, addresses(a, b, weights), first * parts, count * parts)
        if parts > 1:
            stacked = triangles.reshape(count, parts * (n + 1), -1)
            inner: tuple[Any, ...] = stacked[..., :n], None if b is None else stacked[..., n], None
            triangles = np.concatenate([merged for _, merged in slabs(plan_for(*inner, share=False), *inner)])  # type: ignore[misc]
        yield slice(first, first + count), triangles


def upper_factors(a: Array) -> Array:
    """R of each A = QR, (..., n, n) in float64, for `a` of (..., m, n) with m ≥ n."""
    a, n = operand(a, "A"), a.shape[-1]
    parts = [triangles[:, :n] for _, triangles in slabs(plan_for(a, None, None), a, None, None)]
    return np.concatenate(parts).reshape(*a.shape[:-2], n, n)


def shortened(a: Array, columns: Array) -> tuple[Array, Array]:
    """One problem, (m, n) and (m, k), with far fewer rows but the same solutions, residuals and singular values.

    With too many right-hand sides to reduce together, it comes back as it is.
    """
    a, sides = operand(a, "A"), operand(columns, "b").T
    plan = plan_for(a, sides, None)
    if plan.batch.sides < len(sides):
        return a, columns
    stacked = reduce_items(plan, addresses(a, sides, None), 0, plan.batch.items).reshape(-1, a.shape[1] + len(sides))
    return stacked[:, : a.shape[1]], stacked[:, a.shape[1] :]

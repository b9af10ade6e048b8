"""Reduce problems to small ones with the same answers, [A | b] → [R | c], by the fastest route."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from .._kernels.lstsq.by_lanes import by_lanes
from .._kernels.lstsq.by_rows import by_rows
from .._kernels.lstsq.outputs import PENDING, Options, Outputs
from .._kernels.lstsq.problems import Batch
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.runtime.raw import address_of
from .._kernels.runtime.simd import LANES
from . import lapack
from .plan import Plan
from .problems import Problems, operand

BLOCK_WORK = 200_000  # operations, to pay for the block's scratch space
SLAB_BYTES = 2**22  # of triangles at a time
FEW = 32  # problems

NO_DOUBLES, NO_SINGLES, NO_MATRICES = np.empty(0), np.empty(0, np.float32), np.empty((0, 0, 0))
ONE_PENDING = np.array([PENDING], np.int8)
_NO_RANKS = np.empty(0, np.int64)
_ONLY_REDUCE = Options(False, False, 0.0, 0.0)


def run_kernels(plan: Plan, origins: tuple[int, int, int], first: int, options: Options, out: Outputs) -> None:
    """Solve what is pending."""
    batch = plan.batch
    if plan.regime != "lanes":
        _in_rows(plan, batch, origins, first, options, out, NO_MATRICES)
    elif _in_lanes(plan, batch, origins, first, options, out, NO_MATRICES):
        return
    elif len(out.triangles):
        _in_rows(plan, batch, origins, first, options, out, NO_MATRICES)
    else:
        _in_lanes_and_rows(plan, origins, first, options, out)


def _in_lanes_and_rows(plan: Plan, origins: tuple[int, int, int], first: int, options: Options, out: Outputs) -> None:
    """For a batch with some deficient problems, whose triangles pass from one kernel to the other a slab at a time."""
    count, shape = plan.batch.items, (plan.batch.n + 1, plan.batch.n + plan.batch.sides)
    handed = np.empty((min(_per_slab(math.prod(shape)), count), *shape))
    for start in range(0, count, len(handed)):
        arguments = plan.batch._replace(items=min(len(handed), count - start)), origins, first + start, options, out
        if not _in_lanes(plan, *arguments, handed):
            _in_rows(plan, *arguments, handed)


def _in_lanes(plan: Plan, batch: Batch, *arguments: Any) -> bool:
    """Tells whether nothing is left."""
    is_any_left, work = np.zeros(1, bool), plan.work * batch.items
    blocks = independent_blocks(batch.items, max(LANES, BLOCK_WORK // plan.work), work)
    by_lanes(blocks, batch, *arguments, is_any_left, work=work, types_key=())
    return not is_any_left[0]


def _in_rows(plan: Plan, batch: Batch, *arguments: Any) -> None:
    work = plan.work * batch.items * (8 if plan.regime == "lanes" else 1)  # what lanes leave is slow
    blocks = 1 if batch.items == 1 else independent_blocks(batch.items, 1 + BLOCK_WORK // plan.work, work)
    by_rows(blocks, batch, *arguments, work=work, types_key=())


def _per_slab(doubles: int) -> int:
    """How many items, with so many `doubles` each."""
    return round_up(max(SLAB_BYTES // (8 * doubles), 8 * LANES), LANES)


def reduce_items(plan: Plan, problems: Problems, first: int, count: int, normal: bool = False) -> tuple[Array, Array]:
    """Triangles for `count` items, (count, n + 1, n + sides), and how many valid rows each stands for.

    They hold NaN where the input is not finite. The ridge is left out.
    """
    batch = plan.batch._replace(items=count, omit=problems.omit)
    triangles, counts = np.empty((count, batch.n + 1, batch.n + batch.sides)), np.empty(count)
    status = np.full(count, PENDING, np.int8)
    out = Outputs(NO_DOUBLES, NO_DOUBLES, NO_SINGLES, NO_SINGLES, _NO_RANKS, status, triangles, counts, NO_MATRICES)
    run_kernels(plan._replace(batch=batch), problems.addresses(), first, Options(normal, False, 0.0, 0.0), out)
    return triangles, counts


def is_few(plan: Plan) -> bool:
    """Whether its problems are so few that Python's microseconds count, and go whole through the kernels."""
    return 0 < plan.size <= FEW and plan.regime in ("rows", "lanes")


def few_triangles(plan: Plan, a: Array, b: Array | None = None) -> Array:
    """The triangles of `reduce_items`, for an unshared plan that `is_few`."""
    triangles = np.empty((plan.size, plan.batch.n + 1, plan.batch.n + plan.batch.sides))
    status = ONE_PENDING.repeat(plan.size)
    out = Outputs(NO_DOUBLES, NO_DOUBLES, NO_SINGLES, NO_SINGLES, _NO_RANKS, status, triangles, NO_DOUBLES, NO_MATRICES)
    run_kernels(plan, (address_of(a), 0 if b is None else address_of(b), 0), 0, _ONLY_REDUCE, out)
    return triangles


def slabs(plan: Plan, problems: Problems) -> Iterator[tuple[slice, Array, Array]]:
    """Some problems of an unshared `plan` at a time: their places in the batch, triangles and valid rows."""
    n, parts = plan.batch.n, plan.batch.parts
    if plan.regime == "lapack":
        for place, index in enumerate(np.ndindex(plan.shape)):
            a, sides = lapack.weighted(problems.pick(plan.shape, index))
            yield slice(place, place + 1), lapack.triangle(a, sides)[None], np.array([len(a)])
        return
    per_slab = _per_slab((n + 1) ** 2 * parts)
    for first in range(0, plan.size, per_slab):
        count = min(per_slab, plan.size - first)
        triangles, counts = reduce_items(plan, problems, first * parts, count * parts)
        if parts > 1:
            stacked = triangles.reshape(count, parts * (n + 1), -1)
            inner = Problems(stacked[..., :n], None if problems.b is None else stacked[..., n])
            triangles = np.concatenate([merged for _, merged, _ in slabs(inner.plan(share=False), inner)])
        yield slice(first, first + count), triangles, counts.reshape(count, parts).sum(axis=1)


def upper_factors(a: Array) -> Array:
    """R of each A = QR, (..., n, n) in float64, for `a` of (..., m, n) with m ≥ n."""
    problems, n = Problems(operand(a, "A")), a.shape[-1]
    parts = [triangles[:, :n] for _, triangles, _ in slabs(problems.plan(), problems)]
    return np.concatenate(parts).reshape(*a.shape[:-2], n, n)


def shortened(a: Array, columns: Array) -> tuple[Array, Array]:
    """One problem, (m, n) and (m, k), with far fewer rows but the same solutions, residuals and singular values.

    With too many right-hand sides to reduce together, it comes back as it is.
    """
    problems, (_, n), sides = Problems(operand(a, "A"), operand(columns, "b").T), a.shape, columns.shape[1]
    plan = problems.plan()
    if plan.batch.sides < sides:
        return a, columns
    stacked = reduce_items(plan, problems, 0, plan.batch.items)[0].reshape(-1, n + sides)
    return stacked[:, :n], stacked[:, n:]

"""Batched non-negative least squares."""

import functools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.lstsq.nnls import VECTORS, Progress, Results, nonnegative, nonnegative_at_once
from .._kernels.lstsq.outputs import LARGEST_SINGLE
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import PARALLEL_WORK, UNINTERRUPTED_WORK, count_blocks
from .._kernels.status import Status
from .costs import cost, qr_operations
from .plan import default_cutoff, plan_for
from .problems import NO_ROWS, NOT_FINITE, Problems, are_matrices, are_sides
from .records import Record, settle, unflatten
from .triangles import FEW, few_triangles, is_few, slabs

STEPS_PER_UNKNOWN = 30

_REASONS = {
    Status.NOT_FINITE: NOT_FINITE,
    Status.DEGENERATE: NO_ROWS,
    Status.NOT_CONVERGED: "the set of positive unknowns did not settle; remove columns that nearly repeat others",
}


@dataclass(frozen=True, eq=False)
class NonNegative(Record):
    """The result of `nnls`. The leading axes `...` are the batch's.

    Attributes:
        x: The non-negative solution, (..., n).
        rss: The weighted sum of squared residuals, (...).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> fit = r3.nnls(np.eye(2), [3, -4])
        >>> fit.x, round(float(fit.rss), 6)
        (array([3., 0.]), 16.0)
    """

    x: Array
    rss: Any


def nnls(A: ArrayLike, b: ArrayLike, *, weights: ArrayLike | None = None, nan_policy: str = "propagate") -> NonNegative:
    """Solve non-negative least-squares problems: minimise Σ wᵢ (A x − b)ᵢ² over x ≥ 0.

    This is an active-set method, so it is exact up to rounding and its zeros are exact, in any units.
    If several x fit equally well, it gives one whose positive entries belong to independent columns.

    Args:
        A: The matrices, (..., m, n). Leading axes are batch axes, and broadcast.
        b: The right-hand sides, (..., m).
        weights: The non-negative wᵢ, (..., m), as in `lstsq`.
        nan_policy: `"propagate"`, `"omit"` or `"raise"`, as in `lstsq`.

    Returns:
        The solution `x`, (..., n), and its `rss`.

    Raises:
        ValueError: If a problem without batch axes is not finite or has no valid row. A batch reports this
            in `status`.
        numpy.linalg.LinAlgError: If such a problem does not converge.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> r3.nnls(np.eye(2), [[3, -4], [-1, 2]]).x.round(6)
        array([[3., 0.],
               [0., 2.]])
    """
    if (
        weights is None
        and nan_policy == "propagate"
        and are_matrices(A)
        and are_sides(b, A)
        and (fit := _fit_few(A, b))
    ):
        return fit
    problems, units = Problems.of(A, b, weights, nan_policy).with_moderate_weights()
    plan = problems.plan(share=False)
    x, rss, status = np.empty((plan.size, plan.batch.n)), np.empty(plan.size), np.empty(plan.size, np.int8)
    cutoff = _cutoff(plan.batch.m, plan.batch.n, plan.dtype)
    for places, triangles, valid_rows in slabs(plan, problems):
        _solve_triangles(triangles, cutoff, (x[places], rss[places], status[places]))
        status[places][valid_rows == 0] = Status.DEGENERATE
    with np.errstate(over="ignore"):
        rss = rss if units is None else (rss.reshape(plan.shape) * units).ravel()
        x, rss = x.astype(plan.dtype, copy=False), rss.astype(plan.dtype, copy=False)
    if not np.isfinite(x).all():
        status[(status == Status.OK) & ~np.isfinite(x).all(axis=1)] = Status.NOT_FINITE
    x[status != Status.OK] = rss[status != Status.OK] = np.nan
    return NonNegative(
        unflatten(x, plan.shape), unflatten(rss, plan.shape), status=settle(status, plan.shape, _REASONS)
    )


class _Few(NamedTuple):
    shape: tuple[int, ...]  # of the batch
    size: int
    m: int
    n: int
    cutoff: float
    is_worth_triangles: bool


def _fit_few(a: Array, b: Array) -> NonNegative | None:
    """For a few small problems, without the bookkeeping of a batch. None if one fails, too."""
    dtype = np.float32 if a.dtype.char == b.dtype.char == "f" else np.float64
    if (few := _few(a.shape, dtype)) is None:
        return None
    shape, count, m, n, cutoff, is_worth_triangles = few
    if not is_worth_triangles:
        systems = np.empty((count, m, n + 1))
        shaped = systems.reshape(*shape, m, n + 1) if len(shape) > 1 else systems
        shaped[..., :n], shaped[..., n] = a, b
    elif is_few(plan := plan_for(a, b, None, False)):
        systems = few_triangles(plan, a, b)
    else:
        return None
    x, rss = np.empty((count, n)), np.empty(count)
    size = nonnegative_at_once(systems, cutoff, STEPS_PER_UNKNOWN * n + 1, x, rss)
    if not size < (LARGEST_SINGLE if dtype is np.float32 else math.inf):
        return None
    if not shape:
        return NonNegative(x[0].astype(dtype, copy=False), dtype(rss[0]), status=Status.OK)
    x, rss = x.astype(dtype, copy=False), rss.astype(dtype, copy=False)
    return NonNegative(x.reshape(*shape, n), rss.reshape(shape), status=np.zeros(shape, np.int8))


@functools.lru_cache(256)
def _few(shape: tuple[int, ...], dtype: Any) -> _Few | None:
    """For matrices of this `shape`, if they are few and small."""
    count, (m, n) = math.prod(shape[:-2]), shape[-2:]
    most_work = PARALLEL_WORK if count > 1 else UNINTERRUPTED_WORK
    if count > FEW or count * STEPS_PER_UNKNOWN * min(m, n) * n**2 > most_work:
        return None
    rotating = cost(factoring=4 * count * max(m - n, 0) * n * (n + 25))  # the rows that triangles would not have
    reducing = cost(calls=3, kernel=count * qr_operations(m, n, 1))
    return _Few(shape[:-2], count, m, n, _cutoff(m, n, dtype), rotating > reducing)


def _cutoff(m: int, n: int, dtype: Any) -> float:
    """A direction under the rounding of x's dtype would need an x that this dtype cannot hold."""
    return max(default_cutoff(m, n), float(np.finfo(dtype).eps))


def _solve_triangles(triangles: Array, cutoff: float, out: Results) -> None:
    count, n = out[0].shape
    progress = Progress(np.empty((count, VECTORS, n + 1)), np.empty((count, n), np.int64), np.empty(count, np.int64))
    blocks, step_work, most = count_blocks(count, 1 + 2048 // n**2), 20 * count * n**2, STEPS_PER_UNKNOWN * n + 1
    at_once = 1 + UNINTERRUPTED_WORK // step_work
    for first in range(0, most, at_once):
        steps = first, min(first + at_once, most)
        nonnegative(blocks, triangles, cutoff, steps, progress, out, work=step_work * min(at_once, n))
        if Status.NOT_CONVERGED not in out[2]:
            return

"""Batched homogeneous least squares."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.lstsq.null_vector import normalize_rows, null_vectors
from .._kernels.lstsq.outputs import LARGEST_SINGLE
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.simd import LANES
from .._kernels.status import Status
from .costs import cost, svd_operations
from .plan import Plan, plan_for
from .problems import NO_ROWS, Problems, are_matrices
from .records import Record, settle, unflatten
from .triangles import few_triangles, is_few, slabs

JACOBI_COLUMNS = 48  # beyond this, eight triangles are far out of the cache

_REASONS = {Status.NOT_FINITE: "A or weights hold NaN or infinity, or a weight is negative", Status.DEGENERATE: NO_ROWS}


@dataclass(frozen=True, eq=False)
class NullVector(Record):
    """The result of `null_vector`. The leading axes `...` are the batch's.

    Attributes:
        x: The unit vector, (..., n).
        rss: The weighted sum of squared residuals, (...): the square of the least singular value.
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import rankthree as r3
        >>> fit = r3.null_vector([[4, -3], [8, -6]])
        >>> fit.x.round(6), round(float(fit.rss), 6)
        (array([0.6, 0.8]), 0.0)
    """

    x: Array
    rss: Any


def null_vector(A: ArrayLike, *, weights: ArrayLike | None = None) -> NullVector:
    """Solve homogeneous least-squares problems: minimise Σ wᵢ (A x)ᵢ² over unit vectors x.

    x is A's last right singular vector. It is found without forming AᵀA, and its largest component is positive.

    Args:
        A: The matrices, (..., m, n). Leading axes are batch axes, and broadcast.
        weights: The non-negative wᵢ, (..., m).

    Returns:
        `x`, (..., n), and its `rss`. The status is `RANK_DEFICIENT` if another direction fits as well,
        to rounding.

    Raises:
        ValueError: If a problem without batch axes is not finite. A batch reports this in `status`.

    Examples:
        >>> import rankthree as r3
        >>> line = r3.null_vector([[0, 1, 1], [1, 3, 1], [2, 5, 1]]).x  # rows (x, y, 1)
        >>> (line / line[2]).round(6)  # 2x − y + 1 = 0
        array([ 2., -1.,  1.])
    """
    if weights is None and are_matrices(A) and (fit := _fit_few(A)):
        return fit
    problems, units = Problems.of(A, None, weights).with_moderate_weights()
    plan, x, values, count = _decompose(problems)
    least, second, largest = values.T
    status = np.where(second - least <= plan.rounding * largest, Status.RANK_DEFICIENT, Status.OK).astype(np.int8)
    status[np.isnan(least)] = Status.NOT_FINITE
    status[count == 0], x[count == 0], least[count == 0] = Status.DEGENERATE, np.nan, np.nan
    with np.errstate(over="ignore"):
        roots = 1.0 if units is None else np.broadcast_to(np.sqrt(units), plan.shape).ravel()
        rss = unflatten(np.square(least * roots), plan.shape, plan.dtype)
    return NullVector(unflatten(x, plan.shape, plan.dtype), rss, status=settle(status, plan.shape, _REASONS))


def _fit_few(a: Array) -> NullVector | None:
    """Without the bookkeeping of a batch, which costs more than a few small problems do. None unless all is well."""
    plan = plan_for(a, None, None, False)
    if not is_few(plan):
        return None
    x, values = _of_triangles(few_triangles(plan, a))
    rss = []
    for least, second, largest in values.tolist():
        if not (second - least > plan.rounding * largest and least * least < LARGEST_SINGLE):
            return None
        rss.append(least * least)
    x, shape = x.astype(plan.dtype, copy=False), plan.shape
    if not shape:
        return NullVector(x[0], plan.dtype(rss[0]), status=Status.OK)
    return NullVector(x.reshape(*shape, -1), np.array(rss, plan.dtype).reshape(shape), status=np.zeros(shape, np.int8))


def smallest_singular(a: Array) -> tuple[Array, Array]:
    """For each problem in flat order: x, and the least, second least and largest singular values."""
    plan = plan_for(a, None, None, False)
    return _of_triangles(few_triangles(plan, a)) if is_few(plan) else _decompose(Problems(a))[1:3]


def _decompose(problems: Problems) -> tuple[Plan, Array, Array, Array]:
    plan = problems.plan(share=False)
    x, values, counts = np.empty((plan.size, plan.batch.n)), np.empty((plan.size, 3)), np.empty(plan.size)
    for places, triangles, valid_rows in slabs(plan, problems):
        counts[places] = valid_rows
        x[places], values[places] = _of_triangles(triangles, plan.size)
    return plan, x, values, counts


def _of_triangles(triangles: Array, whole_batch: int = 0) -> tuple[Array, Array]:
    """The size of the `whole_batch`, if these are only a part, picks one algorithm for all of it."""
    count, _, n = triangles.shape
    if not _is_jacobi_cheaper(whole_batch or count, n):
        return _by_lapack(triangles)
    x, values = np.empty((count, n)), np.empty((count, 3))
    null_vectors(count_blocks(count, 2 * LANES), triangles, x, values, work=30 * count * n**3, types_key=())
    return x, values


@functools.lru_cache(256)
def _is_jacobi_cheaper(count: int, n: int) -> bool:
    jacobi = cost(kernel=round_up(count, LANES) * 56 * n**3)
    return n <= JACOBI_COLUMNS and jacobi < cost(calls=6, factoring=count * svd_operations(n, n))


def _by_lapack(triangles: Array) -> tuple[Array, Array]:
    if not math.isfinite(np.vdot(triangles, triangles)):
        failed = np.count_nonzero(~np.isfinite(triangles), axis=(1, 2), keepdims=True) > 0
        if failed.any():
            x, values = _by_lapack(np.where(failed, 0.0, triangles))
            return np.where(failed[:, 0], np.nan, x), np.where(failed[:, 0], np.nan, values)
    _, s, vt = np.linalg.svd(triangles[:, : triangles.shape[2]])
    x, values = vt[:, -1].copy(), np.zeros((len(s), 3))
    normalize_rows(x)
    missing = vt.shape[1] - s.shape[1]  # singular values, which are zero
    values[:, 2] = s[:, 0]
    for k in range(missing, 2):
        values[:, k] = s[:, missing - k - 1]
    return x, values

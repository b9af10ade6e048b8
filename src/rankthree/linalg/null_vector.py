"""Batched homogeneous least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.lstsq.null_vector import normalize_rows, null_vectors
from .._kernels.lstsq.outputs import LARGEST_SINGLE
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.simd import LANES
from .._kernels.status import Status
from .plan import Plan, plan_for
from .problems import NO_ROWS, Problems, is_one_matrix
from .records import Record, settle, unflatten
from .triangles import slabs, triangle_alone

JACOBI_COLUMNS = 48  # beyond this, LAPACK's SVD of the triangle is faster
JACOBI_COLUMNS_ALONE = 18  # the same for one problem, which leaves seven lanes idle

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
    if weights is None and is_one_matrix(A) and (fit := _fit_alone(A)):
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


def _fit_alone(a: Any) -> NullVector | None:
    """Without the arrays of a batch, which cost more than a small problem does. None unless all is well."""
    plan = plan_for(a, None, None)
    if not _is_alone(plan):
        return None
    x, values = _decompose_alone(plan, a)
    ((least, second, largest),) = values.tolist()
    if not (second - least > plan.rounding * largest and least * least < LARGEST_SINGLE):
        return None
    return NullVector(x[0].astype(plan.dtype, copy=False), plan.dtype(least * least), status=Status.OK)


def _is_alone(plan: Plan) -> bool:
    return plan.size == 1 and plan.regime == "rows"


def _decompose_alone(plan: Plan, a: Array) -> tuple[Array, Array]:
    triangles = triangle_alone(plan, a)
    if plan.batch.n > JACOBI_COLUMNS_ALONE:
        return _by_lapack(triangles)
    x, values = np.empty((1, plan.batch.n)), np.empty((1, 3))
    null_vectors(1, triangles, x, values, work=0, types_key=())
    return x, values


def smallest_singular(a: Array) -> tuple[Array, Array]:
    """For each problem in flat order: x, and the least, second least and largest singular values."""
    plan = plan_for(a, None, None)
    return _decompose_alone(plan, a) if _is_alone(plan) else _decompose(Problems(a))[1:3]


def _decompose(problems: Problems) -> tuple[Plan, Array, Array, Array]:
    plan = problems.plan(share=False)
    n = plan.batch.n
    x, values, counts = np.empty((plan.size, n)), np.empty((plan.size, 3)), np.empty(plan.size)
    for places, triangles, valid_rows in slabs(plan, problems):
        counts[places] = valid_rows
        if n <= JACOBI_COLUMNS:
            count = len(triangles)
            null_vectors(count_blocks(count, 2 * LANES), triangles, x[places], values[places], work=30 * count * n**3)
        else:
            x[places], values[places] = _by_lapack(triangles)
    return plan, x, values, counts


def _by_lapack(triangles: Array) -> tuple[Array, Array]:
    finite = np.isfinite(triangles.sum(axis=(1, 2)))
    x, values = np.full((len(triangles), triangles.shape[2]), np.nan), np.zeros((len(triangles), 3))
    _, s, vt = np.linalg.svd(triangles[finite])
    last = vt[:, -1].copy()
    normalize_rows(last)
    missing = vt.shape[1] - s.shape[1]  # singular values, which are zero
    x[finite], values[~finite] = last, np.nan
    values[finite, 2] = s[:, 0]
    for k in range(missing, 2):
        values[finite, k] = s[:, missing - k - 1]
    return x, values

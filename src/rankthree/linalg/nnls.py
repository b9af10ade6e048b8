"""Batched non-negative least squares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.lstsq.nnls import nonnegative
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import count_blocks
from .._kernels.status import Status
from .plan import operand, plan_for
from .records import Record, settle, unflatten
from .triangles import slabs

_REASONS = {
    Status.NOT_FINITE: "A or b holds NaN or infinity, or the solution overflows",
    Status.NOT_CONVERGED: "the set of positive unknowns did not settle; remove columns that nearly repeat others",
}


@dataclass(frozen=True, eq=False)
class NonNegative(Record):
    """The result of `nnls`. The leading axes `...` are the batch's.

    Attributes:
        x: The non-negative solution, (..., n).
        rss: The sum of squared residuals, (...).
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


def nnls(A: ArrayLike, b: ArrayLike) -> NonNegative:
    """Solve non-negative least-squares problems: minimise ‖A x − b‖² over x ≥ 0.

    This is an active-set method, so it is exact up to rounding and its zeros are exact, in any units.
    If several x fit equally well, it gives one whose positive entries belong to independent columns.

    Args:
        A: The matrices, (..., m, n). Leading axes are batch axes, and broadcast.
        b: The right-hand sides, (..., m).

    Returns:
        The solution `x`, (..., n), and its `rss`.

    Raises:
        ValueError: If a problem without batch axes is not finite. A batch reports this in `status`.
        numpy.linalg.LinAlgError: If such a problem does not converge.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> r3.nnls(np.eye(2), [[3, -4], [-1, 2]]).x.round(6)
        array([[3., 0.],
               [0., 2.]])
    """
    a, b = operand(A, "A"), operand(b, "b")
    plan = plan_for(a, b, None, share=False)
    n = plan.batch.n
    x, rss, status = np.empty((plan.size, n)), np.empty(plan.size), np.empty(plan.size, np.int8)
    for places, triangles in slabs(plan, a, b, None):
        count = len(triangles)
        out = x[places], rss[places], status[places]
        nonnegative(count_blocks(count, 1 + 2048 // n**2), triangles, plan.rounding, out, work=20 * count * n**3)
    with np.errstate(over="ignore"):
        x, rss = x.astype(plan.dtype, copy=False), rss.astype(plan.dtype, copy=False)
    if not np.isfinite(x).all():
        status[(status == Status.OK) & ~np.isfinite(x).all(axis=1)] = Status.NOT_FINITE
    x[status != Status.OK] = rss[status != Status.OK] = np.nan
    return NonNegative(
        unflatten(x, plan.shape), unflatten(rss, plan.shape), status=settle(status, plan.shape, _REASONS)
    )

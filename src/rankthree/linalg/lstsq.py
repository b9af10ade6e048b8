"""Batched linear least squares, and the pseudo-inverse."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.lstsq.outputs import PENDING, Options, Outputs
from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from ..storage.inputs import check_choice
from . import lapack
from .plan import Plan, addresses, default_cutoff, operand, plan_for
from .records import Record, settle
from .triangles import NO_DOUBLES, NO_SINGLES, NO_TRIANGLES, reduce_items, run_kernels

MAX_REFINED_COLUMNS = 2048

# Up to this many rows, `pinv` solves for the columns of I; beyond it, that would cost rows² a matrix.
IDENTITY_ROWS = 64

_REASONS = {Status.NOT_FINITE: "A, b or weights hold NaN or infinity, a weight is negative, or the solution overflows"}


@dataclass(frozen=True, eq=False)
class LeastSquares(Record):
    """The result of `lstsq`. The leading axes `...` are the batch's.

    Attributes:
        x: The solution, (..., n).
        rss: The weighted sum of squared residuals, (...).
        rank: The numerical rank of A, (...).
        status: A `Status`, or in a batch an array of them, (...).

    Examples:
        >>> import rankthree as r3
        >>> fit = r3.lstsq([[1, 1], [1, 1]], [2, 2])
        >>> fit.x.round(6), int(fit.rank), fit.status.name
        (array([1., 1.]), 1, 'RANK_DEFICIENT')
    """

    x: Array
    rss: Any
    rank: Any


def lstsq(
    A: ArrayLike,
    b: ArrayLike,
    *,
    method: str = "qr",
    weights: ArrayLike | None = None,
    rcond: float | None = None,
    refine: bool = False,
) -> LeastSquares:
    """Solve linear least-squares problems: minimise Σ wᵢ (A x − b)ᵢ².

    Leading axes are batch axes, and broadcast. `b` always holds vectors. For k right-hand sides per
    matrix, pass `A[..., None, :, :]` and `b` of shape (..., k, m): they share one factorization.

    Args:
        A: The matrices, (..., m, n).
        b: The right-hand sides, (..., m).
        method: `"qr"` is backward stable. `"normal"` uses the normal equations: it is up to twice as
            fast and loses at most six digits, since a problem that would lose more goes to QR.
        weights: The non-negative wᵢ, (..., m). A row of weight 0 is ignored, even if it holds NaN.
        rcond: Singular values up to `rcond` times the largest count as zero, after scaling A's columns
            to unit length. The default is a small multiple of the rounding error of A's dtype.
        refine: Iterate in doubled precision, to the exact solution of the data as given.

    Returns:
        The solution `x`, (..., n), with `rss` and `rank`. If the rank is below n, the status is
        `RANK_DEFICIENT` and `x` is the solution of least norm.

    Raises:
        ValueError: If the shapes do not match, or a problem without batch axes is not finite. In a
            batch, such a problem gets NaN and the status `NOT_FINITE`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> A = [[1, 0], [1, 1], [1, 2]]  # intercept and slope
        >>> r3.lstsq(A, [1, 3, 5]).x.round(6)
        array([1., 2.])
        >>> b = np.array([[1, 3, 5], [2, np.nan, 8]])  # two problems, one with a missing sample
        >>> r3.lstsq(A, b, weights=~np.isnan(b)).x.round(6)
        array([[1., 2.],
               [2., 3.]])
    """
    if method != "qr":
        check_choice(method, "method", ("qr", "normal"))
    a, b = operand(A, "A"), operand(b, "b")
    weights = None if weights is None else operand(weights, "weights")
    plan = plan_for(a, b, weights, True, bool(refine))
    if refine and plan.batch.n > MAX_REFINED_COLUMNS:
        raise ValueError(f"refine=True takes at most {MAX_REFINED_COLUMNS} columns, not {plan.batch.n}")
    normal = method == "normal" and not refine and plan.batch.sides == 1
    options = Options(normal, bool(refine), _cutoff(rcond, plan.rounding), plan.rounding)
    x, rss, rank, status = _solve(plan, a, b, weights, options)
    if not plan.shape:
        return LeastSquares(x, rss[0], rank[0], status=settle(status, (), _REASONS))
    shape = plan.shape
    return LeastSquares(
        x.reshape(*shape, plan.batch.n), rss.reshape(shape), rank.reshape(shape), status=status.reshape(shape)
    )


def pinv(A: ArrayLike, *, rcond: float | None = None) -> Array:
    """Compute Moore–Penrose pseudo-inverses.

    Args:
        A: The matrices, (..., m, n).
        rcond: The cut-off for the rank, as in `lstsq`.

    Returns:
        The pseudo-inverses, (..., n, m). In a batch, a matrix that is not finite gives NaN.

    Raises:
        ValueError: If a single matrix is not finite, or its inverse overflows.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> A = np.array([[1, 0], [1, 1], [1, 2]])
        >>> np.allclose(r3.pinv(A) @ A, np.eye(2))
        True
    """
    a = operand(A, "A")
    if a.ndim < 2:
        raise ValueError(f"A must have shape (..., rows, columns), not {a.shape}")
    (m, n), dtype = a.shape[-2:], np.float32 if a.dtype == np.float32 else np.float64
    rounding = default_cutoff(a.dtype, m, n)
    options = Options(False, False, _cutoff(rcond, rounding), rounding)
    if not a.size:
        return np.zeros((*a.shape[:-2], n, m), dtype)
    with np.errstate(all="ignore"):
        if m > max(IDENTITY_ROWS, n):
            q, r = np.linalg.qr(a.astype(np.float64, copy=False))
            inverse = (_solve_for_identity(r, options) @ q.mT).astype(dtype, copy=False)
        else:
            inverse = _solve_for_identity(a, options)
    failed = ~np.isfinite(inverse).all(axis=(-2, -1))
    if a.ndim == 2 and failed:
        raise ValueError("A holds NaN or infinity, or its norm or its inverse overflows")
    inverse[failed] = np.nan
    return inverse


def _solve_for_identity(a: Array, options: Options) -> Array:
    a, identity = a[..., None, :, :], np.eye(a.shape[-2], dtype=np.float32)
    plan = plan_for(a, identity, None)
    return _solve(plan, a, identity, None, options)[0].reshape(*plan.shape, -1).mT


def _cutoff(rcond: float | None, default: float) -> float:
    if rcond is None:
        return default
    if not 0 <= rcond < 1:
        raise ValueError(f"rcond must be at least 0 and below 1, not {rcond}")
    return max(float(rcond), 2.0**-52)


def _solve(
    plan: Plan, a: Array, b: Array, weights: Array | None, options: Options
) -> tuple[Array, Array, Array, Array]:
    """Flat x, rss, rank and status."""
    size = plan.size
    x, rss = np.empty(size * plan.batch.n, plan.dtype), np.empty(size, plan.dtype)
    rank, status = np.empty(size, np.int64), np.empty(size, np.int8)
    status.fill(PENDING)
    if size and plan.regime in ("tall", "lapack"):
        indices = _output_indices(plan)
        route = _solve_tall if plan.regime == "tall" else _solve_wide
        with np.errstate(over="ignore"):
            x.reshape(size, -1)[indices], rss[indices], rank[indices], status[indices] = route(
                plan, a, b, weights, options
            )
        overflowed = np.isinf(x.reshape(size, -1)).any(axis=1)
        x.reshape(size, -1)[overflowed], rss[overflowed], status[overflowed] = np.nan, np.nan, Status.NOT_FINITE
    elif size:
        if plan.dtype is np.float64:
            out = Outputs(x, rss, NO_SINGLES, NO_SINGLES, rank, status, NO_TRIANGLES)
        else:
            out = Outputs(NO_DOUBLES, NO_DOUBLES, x, rss, rank, status, NO_TRIANGLES)
        run_kernels(plan, addresses(a, b, weights), 0, options, out)
    return x, rss, rank, status


def _output_indices(plan: Plan) -> Array:
    """The flat index of each matrix's each right-hand side, (matrices, sides)."""
    indices = np.zeros(1, np.int64)
    for *_, stride, length in [*plan.batch.axes.tolist(), (plan.batch.side_stride, plan.batch.all_sides)]:
        indices = np.add.outer(indices, stride * np.arange(length))
    return indices.reshape(-1, plan.batch.all_sides)


def _solve_tall(plan: Plan, a: Array, b: Array, weights: Array | None, options: Options) -> list[Array]:
    """TSQR: the parts' triangles, stacked, are a short problem with the same answers."""
    n, parts, sides = plan.batch.n, plan.batch.parts, plan.batch.sides
    triangles = reduce_items(plan, addresses(a, b, weights), 0, plan.batch.items, options.normal)
    stacked = triangles.reshape(-1, parts * (n + 1), n + sides)
    a, b = stacked[:, None, :, :n], stacked[..., n:].mT
    x, *rest = _solve(plan_for(a, b, None), a, b, None, options._replace(normal=False))
    return [x.reshape(-1, sides, n), *(values.reshape(-1, sides) for values in rest)]


def _solve_wide(plan: Plan, a: Array, b: Array, weights: Array | None, options: Options) -> list[Array]:
    shape, m = plan.shape or (1,), plan.batch.m
    a, b = np.broadcast_to(a, shape + a.shape[-2:]), np.broadcast_to(b, (*shape, m))
    answers = []
    for indices in _output_indices(plan):
        first, sides = np.unravel_index(indices[0], shape), b[np.unravel_index(indices, shape)]
        own_weights = None if weights is None else np.broadcast_to(weights, (*shape, m))[first]
        answers.append(lapack.solve(*lapack.weigh(a[first], sides, own_weights), options))
    return [np.array(values) for values in zip(*answers, strict=True)]

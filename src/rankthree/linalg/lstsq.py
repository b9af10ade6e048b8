"""Batched linear least squares."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.lstsq.outputs import LARGEST_SINGLE, Options
from .._kernels.runtime.jit import Array
from .._kernels.runtime.overloads import in_numba
from .._kernels.runtime.raw import KINDS
from .._kernels.status import Status
from ..storage.inputs import check_choice
from . import bidiagonal, jitted
from .answers import Answers
from .costs import cost, qr_operations
from .errors import standard_errors
from .plan import Plan, cutoff_for, default_cutoff, plan_for
from .problems import NO_ROWS, NOT_FINITE, Problems, are_matrices, are_sides, is_one_matrix
from .records import Record, settle, unflatten
from .robust import fit_robustly
from .routes import solve, solve_alone

MAX_REFINED_COLUMNS = 2048

_NO_RIDGE = np.zeros(1)

_REASONS = {
    Status.NOT_FINITE: NOT_FINITE,
    Status.DEGENERATE: NO_ROWS,
    Status.NOT_CONVERGED: "the reweighting did not settle; it needs well over twice as many valid rows as columns",
}


@dataclass(frozen=True, eq=False)
class LeastSquares(Record):
    """The result of `lstsq`. The leading axes `...` are the batch's.

    Attributes:
        x: The solution, (..., n).
        rss: The weighted sum of squared residuals, (...).
        rank: The numerical rank of A, (...).
        stderr: With `errors=True`, the standard error of each unknown, (..., n). Otherwise `None`.
        covariance: With `errors=True`, the covariance of `x`, (..., n, n). Like `stderr`, it is NaN
            unless the status is `OK` and `dof` is positive.
        dof: With `errors=True`, the residuals' degrees of freedom, (...): the valid rows less the rank.
        scale: With a robust loss, the median absolute residual over 0.6745, (...). Otherwise `None`.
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
    stderr: Any = None
    covariance: Any = None
    dof: Any = None
    scale: Any = None


def lstsq(
    A: ArrayLike,
    b: ArrayLike,
    *,
    method: str = "qr",
    weights: ArrayLike | None = None,
    rcond: float | None = None,
    refine: bool = False,
    errors: bool = False,
    loss: str = "linear",
    ridge: ArrayLike | None = None,
    nan_policy: str = "propagate",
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
            to unit length. The default is a small multiple of float64's rounding error, for every dtype.
        refine: Iterate in doubled precision, to the exact solution of the data as given.
        errors: Also find `stderr`, `covariance` and `dof`, with the noise estimated from the residuals.
        loss: `"linear"` squares the residuals. `"huber"` limits the pull of large ones, and `"tukey"`
            ignores the largest. Both take their scale from each problem's median absolute residual.
        ridge: Add Σ λⱼ xⱼ² to what is minimised: one λ ≥ 0, or (..., n). `rss` leaves that sum out.
        nan_policy: For a row with NaN in `A`, `b` or `weights`: `"propagate"` fails its problem, `"omit"`
            ignores the row, and `"raise"` raises. A row with a masked item is always ignored.

    Returns:
        The solution `x`, (..., n), with `rss` and `rank`. If the rank is below n, the status is
        `RANK_DEFICIENT` and `x` is the solution of least norm.

    Raises:
        ValueError: If the shapes do not match, or a problem without batch axes is not finite or has no
            valid row. In a batch, such a problem gets NaN and the status `NOT_FINITE` or `DEGENERATE`.

    Examples:
        >>> import numpy as np
        >>> import rankthree as r3
        >>> A = [[1, 0], [1, 1], [1, 2]]  # intercept and slope
        >>> r3.lstsq(A, [1, 3, 5]).x.round(6)
        array([1., 2.])
        >>> b = np.array([[1, 3, 5], [2, np.nan, 8]])  # two problems, one with a missing sample
        >>> r3.lstsq(A, b, nan_policy="omit").x.round(6)
        array([[1., 2.],
               [2., 3.]])
        >>> r3.lstsq(A, [1, 4, 5], errors=True).stderr.round(3)
        array([0.745, 0.577])
    """
    if method != "qr" or loss != "linear":
        check_choice(method, "method", ("qr", "normal"))
        check_choice(loss, "loss", ("linear", "huber", "tukey"))
    if not (errors or refine) and loss == "linear" and nan_policy == "propagate":
        fit = _fit_alone(A, b, weights, method == "normal", rcond) if ridge is None else None
        if fit is None and weights is None:
            fit = _fit_by_bidiagonal(A, b, ridge, rcond)
        if fit is not None:
            return fit
    problems = Problems.of(A, b, weights, nan_policy, ridge)
    plan = problems.plan(True, bool(refine))
    if refine and plan.batch.n > MAX_REFINED_COLUMNS:
        raise ValueError(f"refine=True takes at most {MAX_REFINED_COLUMNS} columns, not {plan.batch.n}")
    if refine and loss != "linear":
        raise ValueError(f"refine=True cannot be combined with loss={loss!r}")
    normal = method == "normal" and not refine and plan.batch.sides == 1 and ridge is None
    options = Options(normal, bool(refine), cutoff_for(rcond, plan.cutoff), plan.rounding)
    answers = _solve(plan, problems, options, loss, errors)
    if weights is not None and _may_have_left_range(problems, answers):
        moderate, units = problems.with_moderate_weights()
        if units is not None:
            answers = _solve(moderate.plan(True, bool(refine)), moderate, options, loss, errors)
            return _record(plan, answers, moderate.ridge, np.broadcast_to(units, plan.shape).ravel())
    return _record(plan, answers, problems.ridge, None)


in_numba(lstsq)(jitted.lstsq)


def _fit_alone(a: Any, b: Any, weights: Any, normal: bool, rcond: float | None) -> LeastSquares | None:
    """For one small problem in plain arrays. None if it is wide, or if its weights may have left the range."""
    if not (is_one_matrix(a) and _is_one_vector(b) and (weights is None or _is_one_vector(weights))):
        return None
    if a.shape[0] < a.shape[1] or (plan := plan_for(a, b, weights)).regime != "rows":
        return None
    options = Options(normal, False, cutoff_for(rcond, plan.cutoff), plan.rounding)
    x, rss, rank, status = solve_alone(plan, (a, b, weights), options)
    if weights is not None and not (status.item() == Status.OK and rss.item() > 0):
        return None
    return LeastSquares(x, rss[0], rank[0], status=settle(status, (), _REASONS))


def _is_one_vector(value: Any) -> bool:
    return type(value) is np.ndarray and value.ndim == 1 and value.dtype in KINDS


def _fit_by_bidiagonal(a: Any, b: Any, ridge: Any, rcond: float | None) -> LeastSquares | None:
    """For one matrix and side under a column of ridges, or a few wide ones under none. None unless all is well."""
    if not (are_matrices(a) and are_sides(b, a)):
        return None
    shape, (m, n) = a.shape[:-2], a.shape[-2:]
    if ridge is None and m < n:
        ridges, rank, status = _NO_RIDGE, m, Status.RANK_DEFICIENT
    elif not shape and is_one_matrix(ridge) and ridge.shape[1] == 1 and ridge.min() > 0:
        ridges, rank, status, shape = ridge[:, 0], n, Status.OK, ridge.shape[:1]
    else:
        return None
    if not _is_bidiagonal_cheaper(b.size // m, m, n, len(ridges)):
        return None
    picks, cutoff = np.zeros(len(ridges), np.int64), cutoff_for(rcond, default_cutoff(m, n))
    x, rss, is_solved = bidiagonal.solve_sides(a.reshape(-1, m, n), b.reshape(-1, 1, m), picks, ridges, cutoff)
    if not is_solved:
        return None
    if a.dtype.char == b.dtype.char == "f":
        if not np.vdot(x, x) + np.vdot(rss, rss) < LARGEST_SINGLE**2:
            return None
        x, rss = x.astype(np.float32), rss.astype(np.float32)
    if not shape:
        return LeastSquares(x[0, 0], rss[0, 0], np.int64(rank), status=status)
    ranks, statuses = np.full(shape, rank, np.int64), np.full(shape, status.value, np.int8)
    return LeastSquares(x.reshape(*shape, n), rss.reshape(shape), ranks, status=statuses)


@functools.lru_cache(256)
def _is_bidiagonal_cheaper(matrices: int, m: int, n: int, ridges: int) -> bool:
    """Than a QR factorization for each problem, with the planning of a batch."""
    factoring = matrices * ridges * qr_operations(max(m, n), min(m, n), 1)
    return matrices * bidiagonal.kernel_cost(m, n, 1, ridges) < cost(calls=60 if m < n else 20, kernel=factoring)


def _solve(plan: Plan, problems: Problems, options: Options, loss: str, errors: bool) -> Answers:
    if loss == "linear":
        return solve(plan, problems, options, errors)
    return fit_robustly(plan, problems, options, loss == "tukey", errors)


def _may_have_left_range(problems: Problems, answers: Answers) -> bool:
    """Data that overflow or underflow when weighted leave one of these signs."""
    if problems.weights is None or problems.weights.dtype.kind != "f":
        return False
    return not np.all(((answers.status == Status.OK) & (answers.rss > 0)) | (answers.status == Status.DEGENERATE))


def _record(plan: Plan, answers: Answers, ridge: Array | None, units: Array | None) -> LeastSquares:
    """`units` are what each problem's weights were divided by."""
    shape, (x, rss, rank, status), scale = plan.shape, answers[:4], answers.scale
    if scale is None and units is None and not answers.inverses.size:  # a microsecond counts here
        if not shape:
            return LeastSquares(x[0], rss[0], rank[0], status=settle(status, (), _REASONS))
        x, rss = x.reshape(*shape, x.shape[1]), rss.reshape(shape)
        return LeastSquares(x, rss, rank.reshape(shape), status=status.reshape(shape))
    with np.errstate(all="ignore"):
        errors = standard_errors(answers, ridge) if answers.inverses.shape[1] else (None, None, None)
        if units is not None:
            rss, scale = rss * units, None if scale is None else scale * np.sqrt(units)
        fields: list[Any] = [
            part if part is None else unflatten(part, shape, plan.dtype) for part in (x, rss, *errors, scale)
        ]
    return LeastSquares(
        fields[0], fields[1], unflatten(rank, shape), *fields[2:], status=settle(status, shape, _REASONS)
    )

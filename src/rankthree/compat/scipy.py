"""`lstsq` as in `scipy.linalg`, and `nnls` as in `scipy.optimize`."""

from functools import partial
from typing import Any

import numpy as np
from scipy import linalg, optimize

from .._kernels.runtime.jit import Array
from ..linalg import nnls as kernels
from ..linalg.lstsq import lstsq as unconstrained
from ..linalg.triangles import shortened
from . import _least_squares as shared

__all__ = ["lstsq", "nnls"]

UNIQUE = 1e-7  # above this ratio of singular values, all methods find the same non-negative solution


def lstsq(
    a: Any,
    b: Any,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> Any:
    """Solve a least-squares problem, as `scipy.linalg.lstsq` does, or a stack of them.

    Args:
        a: The matrix, (m, n), or a stack, (..., m, n).
        b: A vector, (m,), or columns, (..., m, k), as for `numpy.linalg.solve`.
        cond: Singular values below this share of the largest count as zero.
        overwrite_a: Allow SciPy to overwrite `a`, if the call goes to it.
        overwrite_b: The same for `b`.
        check_finite: Raise if the input holds NaN or infinity.
        lapack_driver: `"gelsd"`, `"gelss"` or `"gelsy"`. The last gives no residuals or singular values.

    Returns:
        The solution, (..., n) or (..., n, k); the sums of squared residuals; the rank; and the singular values.

    Examples:
        >>> from rankthree.compat.scipy import lstsq
        >>> x, residuals, rank, s = lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
        >>> x.round(6), int(rank)
        (array([1., 2.]), 2)
    """
    options = cond, overwrite_a, overwrite_b, check_finite, lapack_driver
    if shared.is_small(a, b) or lapack_driver not in (None, "gelsd", "gelss", "gelsy"):
        return linalg.lstsq(a, b, *options)
    a, b = shared.unlisted(a), shared.unlisted(b)
    if not shared.is_plain(a, b) or a.ndim < 2 or b.ndim < 1 or a.shape[-2] != b.shape[-min(b.ndim, 2)]:
        return linalg.lstsq(a, b, *options)
    dtype = linalg.blas.find_best_blas_type((a, b))[1]
    ratio = shared.safe_ratio(np.finfo(dtype).eps if cond is None else cond, dtype)
    if shared.is_stack(a, b):
        if lapack_driver == "gelsy":
            return linalg.lstsq(a, b, *options)
        # One matrix may serve many problems, so none is overwritten.
        alone = partial(lstsq, cond=cond, check_finite=check_finite, lapack_driver=lapack_driver)
        x, rss, rank, s = shared.solve_stack(a, b, ratio, alone, dtype)
        return [x, rss[..., 0] if b.ndim == 1 and rss.size else rss, rank, s]
    answers = shared.solve_one(a, b.reshape(len(b), -1), ratio)
    if answers is None:
        return linalg.lstsq(a, b, *options)
    with np.errstate(over="ignore"):
        x, rss, s = (part.astype(dtype) for part in answers[:3])
    x, rss = (x[:, 0], rss[0]) if b.ndim == 1 else (x, rss)
    return (x, np.empty(0, dtype), len(x), None) if lapack_driver == "gelsy" else (x, rss, len(x), s)


def nnls(A: Any, b: Any, *, maxiter: int | None = None, **deprecated: Any) -> tuple[Any, Any]:
    """Solve a non-negative least-squares problem, as `scipy.optimize.nnls` does, or a stack of them.

    Args:
        A: The matrix, (m, n), or a stack, (..., m, n).
        b: A vector, (m,), or columns, (..., m, k), as for `numpy.linalg.solve`.
        maxiter: The limit on SciPy's iterations. With a limit, SciPy solves every problem.
        **deprecated: Passed on to SciPy.

    Returns:
        The solution, (..., n) or (..., n, k), and the norm of its residual.

    Examples:
        >>> import numpy as np
        >>> from rankthree.compat.scipy import nnls
        >>> x, norm = nnls(np.eye(2), [3, -4])
        >>> x, float(norm)
        (array([3., 0.]), 4.0)
    """
    if not (deprecated or shared.is_small(A, b)):
        A, b = shared.unlisted(A), shared.unlisted(b)
        if shared.is_stack(A, b):
            return _nnls_stack(A, b, maxiter)
        if shared.is_plain(A, b) and A.ndim == 2 and b.shape in ((len(A),), (len(A), 1)):
            A, b = _shorter(A, b.reshape(-1, 1))
    return optimize.nnls(A, b, maxiter=maxiter, **deprecated)


def _shorter(a: Array, b: Array) -> tuple[Array, Array]:
    """A tall problem as a short one with the same solution and residual, for SciPy to finish."""
    m, n = a.shape
    if (
        a.size >= shared.LEAST_ITEMS
        and 3 < n <= min(m // shared.LEAST_ASPECT, shared.MOST_COLUMNS)
        and shared.looks_clear(a, UNIQUE)
    ):
        a, b = shortened(a, b)
    return a, b[:, 0]


def _nnls_stack(a: Array, b: Array, maxiter: int | None) -> tuple[Array, Array]:
    (m, n), columns = a.shape[-2:], b[:, None] if b.ndim == 1 else b
    if columns.shape[-2] != m:
        raise ValueError(
            f"Incompatible dimensions: A is {a.shape}, so b must be ({m},) or (..., {m}, k), not {b.shape}. "
            "For a stack of vectors, pass b[..., None]"
        )
    a, sides = a[..., None, :, :], columns.mT
    shape = np.broadcast_shapes(a.shape[:-2], sides.shape[:-1])
    x, norms, clear = np.empty((*shape, n)), np.empty(shape), np.zeros(shape, bool)
    if not maxiter and shared.is_plain(a, b) and shared.suits_stack(shape, m, n):
        sides = sides.astype(np.float64, copy=False)  # SciPy's answers are always doubles
        fit = kernels.nnls(a, sides)
        x, norms = fit.x, np.sqrt(fit.rss)
        clear = fit.ok & (norms > 1e-150) & (norms < 1e150) & (unconstrained(a, sides, rcond=UNIQUE).rank == n)
    for index, matrix, side in shared.each_problem(a, sides[..., None], ~clear):
        x[index], norms[index] = nnls(matrix, side[:, 0], maxiter=maxiter)
    return (x[..., 0, :], norms[..., 0]) if b.ndim == 1 else (x.mT, norms)

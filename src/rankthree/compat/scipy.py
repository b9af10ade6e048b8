"""`lstsq` as in `scipy.linalg`, and `nnls` as in `scipy.optimize`."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy
from scipy import linalg

from .._kernels.runtime.jit import Array
from ..linalg import nnls as kernels
from ..linalg.lstsq import lstsq as unconstrained
from ..linalg.triangles import shortened
from . import _least_squares as shared
from ._calls import DROP_INS

__all__ = ["lstsq", "nnls"]

LSTSQ, NNLS = DROP_INS["scipy.linalg.lstsq"], DROP_INS["scipy.optimize.nnls"]

# From 1.18 on, SciPy solves a stack in compiled code, and a single problem's results have a stack's types.
IS_BATCHED = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0"
LEAST_BATCH = 64  # problems, for the kernels to beat that code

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
    if shared.is_for_the_original(a, b):
        return LSTSQ.hand_over()(a, b, *options)
    a, b = shared.unlisted(a), shared.unlisted(b)
    if lapack_driver not in (None, "gelsd", "gelss", "gelsy") or not shared.is_plain(a, b):
        return LSTSQ.hand_over()(a, b, *options)
    dtype, epsilon = _precision(a.dtype, b.dtype)
    unclear = shared.unclear_range(epsilon if cond is None else cond, epsilon)
    if shared.is_stack(a, b) and lapack_driver != "gelsy" and a.shape[-2] == b.shape[-min(b.ndim, 2)]:
        # One matrix may serve many problems, so none is overwritten.
        return _lstsq_stack(a, b, unclear, lambda a, b: LSTSQ.original()(a, b, cond, False, False, *options[3:]))
    answers = shared.solve_one(a, b, unclear)
    is_ours = answers is not None and (answers.rank == a.shape[1] or lapack_driver != "gelsy")
    if not is_ours:
        is_usual = lapack_driver in (None, "gelsd") and unclear[1] < math.inf and a.size + b.size < shared.LEAST_ITEMS
        answers = _by_gelsd(a, b, epsilon if cond is None else cond, dtype) if is_usual else None
    if answers is None:
        return LSTSQ.hand_over()(a, b, *options)
    LSTSQ.count(is_ours)
    x, rss, s, rank = answers
    if rank < len(x):
        rss = np.array([math.nan] * x.shape[1], dtype)
    if dtype != np.float64:
        with np.errstate(over="ignore"):
            x, rss, s = (part.astype(dtype) for part in (x, rss, s))
    if b.ndim == 1:
        x, rss = x[:, 0], rss[..., 0] if IS_BATCHED else rss[0]
    if lapack_driver == "gelsy" or len(a) == len(x) or (rank < len(x) and not IS_BATCHED):
        rss = np.empty(0, dtype)
    return x, rss, np.int64(rank) if IS_BATCHED else int(rank), None if lapack_driver == "gelsy" else s


def _by_gelsd(a: Array, b: Array, cond: float, dtype: np.dtype[Any]) -> shared.Answers | None:
    """SciPy's own LAPACK call for a tall problem. Its wrapper costs what the kernel's vain attempt did."""
    if not (shared.is_tall(a, b) and np.isfinite(a).all() and np.isfinite(b).all()):
        return None
    (m, n), columns = a.shape, b[:, None] if b.ndim == 1 else b
    gelsd, room = _gelsd_for(dtype, m, n, columns.shape[1])
    x, s, rank, failure = gelsd(a, columns, *room, cond)
    rss = np.square(x[n:]).sum(axis=0) if rank == n else None
    return None if failure else shared.Answers(x[:n], rss, s, rank)


@functools.lru_cache(64)
def _gelsd_for(dtype: np.dtype[Any], m: int, n: int, k: int) -> tuple[Callable[..., Any], tuple[int, int]]:
    """The routine, and the sizes of its two work arrays."""
    gelsd, query = linalg.get_lapack_funcs(("gelsd", "gelsd_lwork"), dtype=dtype)
    numbers, integers, _ = query(m, n, k)
    return gelsd, (math.ceil(np.nextafter(dtype.type(numbers), np.inf)), int(integers))


@functools.cache
def _precision(a: np.dtype[Any], b: np.dtype[Any]) -> tuple[np.dtype[Any], float]:
    """The dtype that this SciPy computes in, and its epsilon."""
    arrays = np.empty(0, a), np.empty(0, b)
    dtype = np.dtype(np.result_type(*arrays, 1.0) if IS_BATCHED else linalg.blas.find_best_blas_type(arrays)[1])
    return dtype, float(np.finfo(dtype).eps)


def _lstsq_stack(a: Array, b: Array, unclear: shared.Unclear, original: Callable[..., Any]) -> Any:
    (m, n), answers = a.shape[-2:], None
    if not IS_BATCHED or max(a.size // (m * n), math.prod(b.shape[:-2])) >= LEAST_BATCH:
        shape, matrices, columns = shared.flattened(a, b)
        answers = shared.solve_stack(matrices, columns, unclear)
    LSTSQ.count(answers is not None)
    if IS_BATCHED and answers is None:
        return original(a, b)

    def all_at_once(a: Array, b: Array, places: Array) -> Any:
        return [(places, original(a[places], b[places]))] if len(places) else []

    rest = all_at_once if IS_BATCHED else shared.one_by_one(original)
    found = shared.completed(answers, matrices, columns, _precision(a.dtype, b.dtype)[0], rest)
    x, rss, s, rank = (part.reshape(shape + part.shape[1:]) for part in found)
    has_residuals = m > n and (IS_BATCHED or (rank == n).any())
    rss = rss[..., :0] if not has_residuals else rss[..., 0] if b.ndim == 1 else rss
    result = x[..., 0] if b.ndim == 1 else x, rss, rank.astype(np.int64), s
    return result if IS_BATCHED else list(result)


def nnls(A: Any, b: Any, maxiter: int | None = None, **deprecated: Any) -> tuple[Any, Any]:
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
    if not deprecated:
        A, b = shared.unlisted(A), shared.unlisted(b)
        if shared.is_stack(A, b):
            return _nnls_stack(A, b, maxiter)
        if type(A) is np.ndarray and A.size >= shared.LEAST_ITEMS and _is_worth_shortening(A, b):
            NNLS.kernels += 1
            short, side = shortened(A, b.reshape(-1, 1))
            return NNLS.original()(short, side[:, 0], maxiter=maxiter)
    return NNLS.hand_over()(A, b, maxiter=maxiter, **deprecated)


def _is_worth_shortening(a: Array, b: Any) -> bool:
    """A tall problem has a short one with the same solution and residual, for SciPy to finish."""
    if not (shared.is_plain(a, b) and a.ndim == 2 and b.shape in ((len(a),), (len(a), 1))):
        return False
    return 3 < a.shape[1] <= min(len(a) // shared.LEAST_ASPECT, shared.MOST_COLUMNS) and shared.looks_clear(a, UNIQUE)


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
    NNLS.count(bool(clear.any()))
    a, sides = np.broadcast_to(a, (*shape, m, n)), np.broadcast_to(sides, (*shape, m))
    for index in map(tuple, np.argwhere(~clear).tolist()):
        x[index], norms[index] = NNLS.original()(a[index].astype(float), sides[index].astype(float), maxiter=maxiter)
    return (x[..., 0, :], norms[..., 0]) if b.ndim == 1 else (x.mT, norms)

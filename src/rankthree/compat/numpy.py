"""`lstsq` and `pinv` as in `numpy.linalg`."""

import math
from functools import partial
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from ..linalg import lstsq as kernels
from ..linalg.triangles import upper_factors
from . import _least_squares as shared

__all__ = ["lstsq", "pinv"]

_UNSET = np._NoValue

LEAST_INVERTED, SAMPLED = 256, 6  # matrices in a stack, and those of them that are tried first
TALL_RATIO = 1e-3  # (AᵀA)⁻¹Aᵀ squares the condition number, so it serves only above this ratio


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    """Solve a least-squares problem, as `numpy.linalg.lstsq` does, or a stack of them.

    Args:
        a: The matrix, (m, n), or a stack, (..., m, n).
        b: A vector, (m,), or columns, (..., m, k), as for `numpy.linalg.solve`.
        rcond: Singular values below this share of the largest count as zero.

    Returns:
        The solution, (..., n) or (..., n, k); the sums of squared residuals; the rank; and the singular values.

    Examples:
        >>> from rankthree.compat.numpy import lstsq
        >>> x, residuals, rank, s = lstsq([[1, 0], [1, 1], [1, 2]], [1, 3, 5])
        >>> x.round(6), int(rank)
        (array([1., 2.]), 2)
    """
    if shared.is_small(a, b):
        return np.linalg.lstsq(a, b, rcond)
    a, b = shared.unlisted(a), shared.unlisted(b)
    if shared.is_stack(a, b):
        return _lstsq_stack(a, b, rcond)
    if shared.is_plain(a, b) and a.ndim == 2 and b.ndim:
        answers = shared.solve_one(a, b.reshape(len(b), -1), _safe_ratio(a, rcond))
        if answers:
            with np.errstate(over="ignore"):
                x, rss, s = (np.ascontiguousarray(part, _result_type(a, b)) for part in answers[:3])
            return x[:, 0] if b.ndim == 1 else x, rss, np.int32(a.shape[1]), s
    return np.linalg.lstsq(a, b, rcond)


def _lstsq_stack(a: Array, b: Array, rcond: Any) -> tuple[Any, ...]:
    if a.shape[-2] != b.shape[-min(b.ndim, 2)]:
        raise np.linalg.LinAlgError(
            f"Incompatible dimensions: a is {a.shape}, so b must be ({a.shape[-2]},) or (..., {a.shape[-2]}, k), "
            f"not {b.shape}. For a stack of vectors, pass b[..., None]"
        )
    x, rss, rank, s = shared.solve_stack(a, b, _safe_ratio(a, rcond), partial(lstsq, rcond=rcond), _result_type(a, b))
    return x, rss, rank.astype(np.int32), s


def _safe_ratio(a: Array, rcond: Any) -> float:
    """NumPy's `lstsq` computes in double precision, whatever it is given."""
    return shared.safe_ratio(2.0**-52 * max(a.shape[-2:]) if rcond is None else rcond, np.float64)


def _result_type(*arrays: Array) -> Any:
    return np.result_type(*(array if array.dtype.kind in "fc" else np.float64 for array in arrays))


def pinv(a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _UNSET) -> Any:
    """Compute pseudo-inverses, as `numpy.linalg.pinv` does.

    Args:
        a: The matrices, (..., m, n).
        rcond: Singular values up to this share of the largest count as zero.
        hermitian: Whether `a` is Hermitian. Such calls go to NumPy.
        rtol: The array API's name for `rcond`.

    Returns:
        The pseudo-inverses, (..., n, m).

    Examples:
        >>> import numpy as np
        >>> from rankthree.compat.numpy import pinv
        >>> pinv(np.ones((500, 4, 2))).shape
        (500, 2, 4)
    """
    if type(a) is not np.ndarray or hermitian or not _is_worth_inverting(a):
        return np.linalg.pinv(a, rcond, hermitian, rtol=rtol)
    upright = np.matrix_transpose if a.shape[-2] < a.shape[-1] else np.asarray
    inverse = (_invert_tall if a.ndim == 2 else _invert_stack)(upright(a), _pinv_ratio(a, rcond, rtol))
    if inverse is None:
        return np.linalg.pinv(a, rcond, rtol=rtol)
    inverse = np.ascontiguousarray(upright(inverse))
    if (unclear := np.isnan(inverse[..., 0, 0])).any():
        inverse[unclear] = np.linalg.pinv(a[unclear], rcond, rtol=rtol)
    return inverse


def _is_worth_inverting(a: Array) -> bool:
    if a.size < LEAST_INVERTED or a.ndim < 2 or a.dtype not in (np.float64, np.float32):
        return False
    n, m = sorted(a.shape[-2:])
    if a.ndim == 2:
        return a.size >= shared.LEAST_ITEMS and n <= min(m // shared.LEAST_ASPECT, shared.MOST_COLUMNS)
    return a.size >= LEAST_INVERTED * m * n and m <= min(kernels.IDENTITY_ROWS, 12 * n)


def _pinv_ratio(a: Array, rcond: Any, rtol: Any) -> float:
    if rtol is _UNSET:
        return shared.safe_ratio(1e-15 if rcond is None else rcond, a.dtype)
    if rcond is not None:
        return math.inf
    return shared.safe_ratio(max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol, a.dtype)


@np.errstate(all="ignore")
def _invert_tall(a: Array, ratio: float) -> Array | None:
    ratio = max(ratio, TALL_RATIO)
    if not shared.looks_clear(a, ratio) or not np.isfinite(r := upper_factors(a)).all():
        return None
    _, s, vt = np.linalg.svd(r)
    if not (s[-1] > ratio * s[0] and s[-1] > 1e-15 and s[0] < 1e15):  # squares must stay in range
        return None
    return ((vt.T / s**2) @ vt @ a.T).astype(a.dtype, copy=False)


@np.errstate(all="ignore")
def _invert_stack(a: Array, ratio: float) -> Array | None:
    """NaN for each matrix near the cut-off, or None if a sample says that many are."""
    shape, a = a.shape[:-2], a.reshape(-1, *a.shape[-2:])
    if sum(shared.looks_clear(matrix, ratio) for matrix in a[:: len(a) // SAMPLED | 1]) < SAMPLED - 1:
        return None
    fit = kernels.lstsq(a[:, None], np.eye(a.shape[1], dtype=a.dtype), rcond=0)
    condition = np.sqrt(np.einsum("bij,bij->b", a, a) * np.einsum("bij,bij->b", fit.x, fit.x))  # an upper bound
    fit.x[~((fit.rank[:, 0] == a.shape[2]) & (condition * ratio < 1) & (condition > 0))] = np.nan
    return fit.x.mT.reshape(*shape, a.shape[2], a.shape[1])

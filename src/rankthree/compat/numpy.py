"""`lstsq` and `pinv` as in `numpy.linalg`."""

import math
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.overloads import in_numba
from ..linalg import lstsq as kernels
from ..linalg.pinv import IDENTITY_ROWS
from ..linalg.triangles import upper_factors
from . import _jitted
from . import _least_squares as shared
from ._calls import DROP_INS

__all__ = ["lstsq", "pinv"]

LSTSQ, PINV = DROP_INS["numpy.linalg.lstsq"], DROP_INS["numpy.linalg.pinv"]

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
    if shared.is_for_the_original(a, b):
        return LSTSQ.hand_over()(a, b, rcond)
    a, b = shared.unlisted(a), shared.unlisted(b)
    if shared.is_stack(a, b):
        return _lstsq_stack(a, b, rcond)
    if not (shared.is_plain(a, b) and a.ndim and (answers := shared.solve_one(a, b, _unclear(a, rcond)))):
        return LSTSQ.hand_over()(a, b, rcond)
    LSTSQ.kernels += 1
    x, rss, s, rank = answers
    if a.dtype.char == b.dtype.char == "f":
        with np.errstate(over="ignore"):
            x, rss, s = (part.astype(np.float32) for part in (x, rss, s))
    return x[:, 0] if b.ndim == 1 else x, rss if len(a) > rank == len(x) else rss[:0], rank, s


def _lstsq_stack(a: Array, b: Array, rcond: Any) -> tuple[Any, ...]:
    (m, n), is_vector = a.shape[-2:], b.ndim == 1
    if m != b.shape[-min(b.ndim, 2)]:
        raise np.linalg.LinAlgError(
            f"Incompatible dimensions: a is {a.shape}, so b must be ({m},) or (..., {m}, k), "
            f"not {b.shape}. For a stack of vectors, pass b[..., None]"
        )
    shape, a, b = shared.flattened(a, b)
    answers = shared.solve_stack(a, b, _unclear(a, rcond))
    LSTSQ.count(answers is not None)
    original = shared.one_by_one(lambda a, b: LSTSQ.original()(a, b, rcond))
    x, rss, s, rank = (
        part.reshape(shape + part.shape[1:]) for part in shared.completed(answers, a, b, _result_type(a, b), original)
    )
    return x[..., 0] if is_vector else x, rss if m > n and (rank == n).any() else rss[..., :0], rank.astype(np.int32), s


def _unclear(a: Array, rcond: Any) -> shared.Unclear:
    """NumPy's `lstsq` computes in double precision, whatever it is given."""
    return shared.unclear_range(2.0**-52 * max(a.shape[-2:]) if rcond is None else rcond, 2.0**-52)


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
        return PINV.hand_over()(a, rcond, hermitian, rtol=rtol)
    upright = np.matrix_transpose if a.shape[-2] < a.shape[-1] else np.asarray
    inverse = (_invert_tall if a.ndim == 2 else _invert_stack)(upright(a), _pinv_ratio(a, rcond, rtol))
    if inverse is None:
        return PINV.hand_over()(a, rcond, rtol=rtol)
    PINV.kernels += 1
    inverse = np.ascontiguousarray(upright(inverse))
    if (unclear := np.isnan(inverse[..., 0, 0])).any():
        inverse[unclear] = PINV.original()(a[unclear], rcond, rtol=rtol)
    return inverse


def _is_worth_inverting(a: Array) -> bool:
    if a.size < LEAST_INVERTED or a.ndim < 2 or a.dtype not in (np.float64, np.float32):
        return False
    n, m = sorted(a.shape[-2:])
    if a.ndim == 2:
        return a.size >= shared.LEAST_ITEMS and n <= min(m // shared.LEAST_ASPECT, shared.MOST_COLUMNS)
    return a.size >= LEAST_INVERTED * m * n and m <= min(IDENTITY_ROWS, 12 * n)


def _pinv_ratio(a: Array, rcond: Any, rtol: Any) -> float:
    epsilon = float(np.finfo(a.dtype).eps)
    if rtol is _UNSET:
        return shared.unclear_range(1e-15 if rcond is None else rcond, epsilon)[1]
    if rcond is not None:
        return math.inf
    return shared.unclear_range(max(a.shape[-2:]) * epsilon if rtol is None else rtol, epsilon)[1]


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


in_numba(lstsq)(_jitted.lstsq)
in_numba(pinv)(_jitted.pinv)

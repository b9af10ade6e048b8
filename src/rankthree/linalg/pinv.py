"""Batched pseudo-inverses."""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.lstsq.outputs import LARGEST_SINGLE, Options
from .._kernels.lstsq.reduce import full_rank_limit
from .._kernels.lstsq.thin_qr import Limits, thin_inverses
from .._kernels.runtime.jit import Array
from .._kernels.runtime.parallel import PARALLEL_WORK, independent_blocks
from .._kernels.runtime.simd import LANES
from .._kernels.status import Status
from .bidiagonal import condition_limit
from .costs import cost, qr_operations
from .plan import cutoff_for, default_cutoff, rounding_of
from .problems import Problems, operand
from .routes import solve

# Up to this many rows, `pinv` solves for the columns of I; beyond it, that would cost rows² a matrix.
IDENTITY_ROWS = 64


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
    cutoff = cutoff_for(rcond, default_cutoff(m, n))
    if not a.size:
        return np.zeros((*a.shape[:-2], n, m), dtype)
    if not _is_gram_schmidt_cheapest(a.size // (m * n), min(m, n), max(m, n)):
        return _of_any_rank(a, cutoff, dtype)
    inverse, is_solved = _by_gram_schmidt(a, cutoff, dtype)
    if np.count_nonzero(is_solved) == is_solved.size:
        return inverse.astype(dtype, copy=False)
    if a.ndim == 2:
        return _of_any_rank(a, cutoff, dtype)
    left = ~is_solved.reshape(a.shape[:-2])
    inverse[left] = _of_any_rank(a[left], cutoff, dtype)
    return inverse.astype(dtype, copy=False)


@functools.lru_cache(256)
def _is_gram_schmidt_cheapest(count: int, short: int, long: int) -> bool:
    if long > IDENTITY_ROWS:
        rival = cost(calls=25, kernel=count * (short**2 * (8 * long + 2500) + 150 * short * long))
    else:
        rival = cost(calls=15, kernel=max(count, min(3 * count, LANES)) * qr_operations(long, short, long) / 2)
    return cost(kernel=count * _gram_schmidt_operations(short, long)) < rival


def _gram_schmidt_operations(short: int, long: int) -> int:
    beyond_the_cache = 1 + short * long // 2**19
    return (short + 3) * short * (7 * beyond_the_cache * long + 400) + 1500


def _by_gram_schmidt(a: Array, cutoff: float, dtype: type) -> tuple[Array, Array]:
    """The inverses in float64, and in flat order which of them hold. A wide matrix goes by its transpose."""
    m, n = a.shape[-2:]
    rows = np.array(a if m < n else a.mT, np.float64, order="C")
    stack = rows.reshape(-1, *rows.shape[-2:])
    largest = LARGEST_SINGLE**2 if dtype is np.float32 else math.inf
    limits = Limits(full_rank_limit(cutoff, n), largest, condition_limit(cutoff, n) if m < n else math.inf)
    is_solved, work = np.empty(len(stack), bool), len(stack) * _gram_schmidt_operations(*stack.shape[1:])
    blocks = independent_blocks(len(stack), 1, work) if work > PARALLEL_WORK else 1
    thin_inverses(blocks, stack, limits, is_solved, work=work, types_key=())
    return rows.mT if m < n else rows, is_solved


def _of_any_rank(a: Array, cutoff: float, dtype: type) -> Array:
    m, n = a.shape[-2:]
    options = Options(False, False, cutoff, rounding_of(a.dtype, m, n))
    if m > max(IDENTITY_ROWS, n):
        return _through_triangle(a, options, dtype)
    if m < n <= IDENTITY_ROWS:  # the kernels are far faster on the transpose
        inverse, status = _solve_for_identity(a.mT, options)
        if not status.any() and _are_well_conditioned(a, inverse, cutoff):
            return inverse.mT
    inverse, status = _solve_for_identity(a, options)
    return inverse if status.max() <= Status.RANK_DEFICIENT.value else _without_failures(inverse)


@np.errstate(all="ignore")
def _through_triangle(a: Array, options: Options, dtype: type) -> Array:
    q, r = np.linalg.qr(a.astype(np.float64, copy=False))
    inverse = (_solve_for_identity(r, options)[0] @ q.mT).astype(dtype, copy=False)
    return inverse if np.isfinite(inverse).all() else _without_failures(inverse)


@np.errstate(all="ignore")
def _are_well_conditioned(a: Array, inverses: Array, cutoff: float) -> bool:
    """Then their rank is full whichever way they are scaled, and unequal columns cost few digits."""
    squares, inverse_squares = (np.einsum("...ij,...ij->...", each, each, dtype=float) for each in (a, inverses))
    return bool(np.all(squares * inverse_squares < condition_limit(cutoff, a.shape[-1])))


def _without_failures(inverse: Array) -> Array:
    if inverse.ndim == 2:
        raise ValueError("A holds NaN or infinity, or its norm or its inverse overflows")
    inverse[~np.isfinite(inverse).all(axis=(-2, -1))] = np.nan
    return inverse


@functools.lru_cache(IDENTITY_ROWS)
def _small_identity(size: int) -> Array:
    return np.eye(size, dtype=np.float32)


def _solve_for_identity(a: Array, options: Options) -> tuple[Array, Array]:
    """The inverses, and the status of each of their columns."""
    m = a.shape[-2]
    problems = Problems(a[..., None, :, :], _small_identity(m) if m <= IDENTITY_ROWS else np.eye(m, dtype=np.float32))
    plan = problems.plan()
    answers = solve(plan, problems, options)
    return answers.x.reshape(*plan.shape, -1).mT, answers.status

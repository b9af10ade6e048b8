"""Problems with many columns, one at a time through LAPACK, under the kernels' own rules for rank."""

import math
from types import ModuleType

import numpy as np

from .._kernels.lstsq.minimum_norm import minimum_norm_kernel
from .._kernels.lstsq.outputs import Options
from .._kernels.lstsq.reduce import LARGEST, NORMAL_LOSS, SMALLEST, full_rank_limit
from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from .problems import Problems

PANEL = 32  # columns that LAPACK's recursive QR takes at a time
ESTIMATE_MARGIN = 100  # LAPACK's estimate of an inverse's norm is seldom ten times too low


def scipy_linalg() -> ModuleType:
    from scipy import linalg  # slow to import, and most programs never get here

    return linalg


@np.errstate(all="ignore")
def weighted(problem: Problems) -> tuple[Array, Array]:
    """The valid rows of one matrix, and of its right-hand sides, (k, m), times their weights' roots."""
    a, weights = problem.a, problem.weights
    sides = np.empty((0, len(a))) if problem.b is None else np.atleast_2d(problem.b)
    if weights is None:
        return a.astype(np.float64, copy=False), sides.astype(np.float64, copy=False)
    kept = weights != 0
    if problem.omit:
        kept &= ~(np.isnan(weights) | np.isnan(a).any(axis=1) | np.isnan(sides).any(axis=0))
    roots = np.sqrt(weights[kept], dtype=np.float64)
    return a[kept] * roots[:, None], sides[:, kept] * roots


def triangle(a: Array, sides: Array) -> Array:
    both = np.concatenate([a, sides.T], axis=1)
    if not len(both) or not np.isfinite(both).all():
        return np.full((1, both.shape[1]), np.nan if len(both) else 0.0)
    return np.ascontiguousarray(np.triu(_reflectors(both)[0][: both.shape[1]]))


@np.errstate(all="ignore")
def solve(problem: Problems, options: Options, with_inverse: bool) -> tuple[Array, ...]:
    """The fields of `Answers` for one matrix and its right-hand sides, (k, m)."""
    a, sides = weighted(problem)
    (count, n), k = a.shape, len(sides)
    if problem.ridge is not None:
        a, sides = np.concatenate([a, np.diag(np.sqrt(problem.ridge))]), np.pad(sides, [(0, 0), (0, n)])
    norms, units = _column_norms(a), _peaks(sides, axis=1)[:, None]
    x, rank, inverse = np.full((k, n), np.nan), 0, np.full((n, n) if with_inverse else (0, 0), np.nan)
    finite = np.isfinite(units[:, 0])
    if count and np.isfinite(norms).all() and finite.any():
        scaled, rank = _solve_finite(a, sides[finite] / units[finite], len(inverse), norms, options)
        x[finite], inverse = scaled[: finite.sum()] * units[finite], scaled[finite.sum() :, : len(inverse)]
    rss = np.square(sides - x @ a.T).sum(axis=1)
    failed = ~np.isfinite(x).all(axis=1)
    x[failed] = rss[failed] = np.nan
    failure = Status.NOT_FINITE if count else Status.DEGENERATE
    status = np.where(failed, failure, Status.OK if rank == n else Status.RANK_DEFICIENT)
    return x, rss, np.where(failed, 0, rank), status, np.full(k, count), np.broadcast_to(inverse, (k, *inverse.shape))


def _peaks(matrix: Array, axis: int) -> Array:
    """Powers of two near the largest magnitudes, or NaN."""
    peaks = np.maximum(matrix.max(axis=axis, initial=0), -matrix.min(axis=axis, initial=0))
    return np.ldexp(0.5, np.frexp(peaks)[1]) + 0 * peaks


def _column_norms(a: Array) -> Array:
    norms = np.sqrt(np.einsum("ij,ij->j", a, a))
    extreme = ~((norms > SMALLEST) & (norms < LARGEST))
    peaks = _peaks(a[:, extreme], axis=0)
    norms[extreme] = peaks * np.linalg.norm(a[:, extreme] / peaks, axis=0)
    return norms


def _solve_finite(a: Array, sides: Array, axes: int, norms: Array, options: Options) -> tuple[Array, int]:
    """The solutions, followed by that many columns of R⁺; and the rank."""
    linalg, (m, n) = scipy_linalg(), a.shape
    divisors, limit = np.where(norms > 0, norms, 1), full_rank_limit(options.cutoff, n)
    unit = np.divide(a, divisors, out=np.empty(a.shape, order="F"))
    if options.normal and m >= n and not axes:
        r, indefinite = linalg.lapack.dpotrf(linalg.blas.dsyrk(1.0, unit, trans=1))
        if not indefinite and _has_small_inverse(r, min(NORMAL_LOSS, limit)):
            return linalg.cho_solve((r, False), np.einsum("ij,ki->jk", unit, sides), check_finite=False).T / divisors, n
    v, t = _reflectors(unit)
    c = linalg.lapack.dgemqrt(v[:, :m], t, sides.T, trans="T")[0][:n]
    r, c = np.asfortranarray(v[:n]), np.concatenate([c, np.eye(len(c), axes)], axis=1)
    if m < n or not _has_small_inverse(r, limit):
        rows, order = _independent_rows(np.triu(r), c, options)
        if len(rows) < n:
            x = np.empty((c.shape[1], n))
            minimum_norm_kernel(rows, order, norms, min(options.cutoff, options.rounding) / math.sqrt(n), x)
            return x, len(rows)
    return linalg.solve_triangular(r, c, check_finite=False).T / divisors, n


def _reflectors(a: Array) -> tuple[Array, Array]:
    """R over the Householder vectors, and their blocks' triangles. It may overwrite `a`."""
    return scipy_linalg().lapack.dgeqrt(min(PANEL, *a.shape), a, overwrite_a=True)[:2]


def _has_small_inverse(r: Array, limit: float) -> bool:
    """Whether |R⁻¹|² is under `limit`, for the upper triangle of `r`. An estimate spares most the inversion."""
    lapack = scipy_linalg().lapack
    if len(r) * ESTIMATE_MARGIN**2 < limit * (lapack.dtrcon(r)[0] * abs(r[0, 0])) ** 2:
        return True
    inverse, singular = lapack.dtrtri(r)
    return not singular and np.square(np.triu(inverse)).sum() < limit


def _independent_rows(r: Array, c: Array, options: Options) -> tuple[Array, Array]:
    """What `reveal_rank` leaves of [R | c], down to the rank, and the order of its columns."""
    n = r.shape[1]
    rows, order = _pivoted(r, c)
    left = np.cumsum(np.square(rows[::-1, :n]).sum(axis=1))
    rank = np.count_nonzero(left > min(options.cutoff, options.rounding) ** 2)
    if not rank or _has_small_inverse(rows[:rank, :rank], full_rank_limit(options.cutoff, n)):
        return rows[:rank], order
    u, s, vt = scipy_linalg().svd(r, full_matrices=False, lapack_driver="gesvd")
    rank = np.count_nonzero(s > options.cutoff * s[0])
    return _pivoted(s[:rank, None] * vt[:rank], u[:, :rank].T @ c)


def _pivoted(a: Array, c: Array) -> tuple[Array, Array]:
    turned, r, order = scipy_linalg().qr_multiply(a, c.T, pivoting=True)
    return np.ascontiguousarray(np.concatenate([r, turned.T], axis=1)), order.astype(np.int64)

"""Problems with many columns, one at a time through LAPACK, under the kernels' own rules for rank."""

import math

import numpy as np

from .._kernels.lstsq.deficient import minimum_norm_kernel
from .._kernels.lstsq.outputs import Options
from .._kernels.lstsq.reduce import NORMAL_LOSS, full_rank_limit
from .._kernels.runtime.jit import Array
from .._kernels.status import Status
from .problems import Problems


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
    return np.ascontiguousarray(np.linalg.qr(both, mode="r"))


@np.errstate(all="ignore")
def solve(problem: Problems, options: Options, with_inverse: bool) -> tuple[Array, ...]:
    """The fields of `Answers` for one matrix and its right-hand sides, (k, m)."""
    a, sides = weighted(problem)
    (count, n), k = a.shape, len(sides)
    if problem.ridge is not None:
        a, sides = np.concatenate([a, np.diag(np.sqrt(problem.ridge))]), np.pad(sides, [(0, 0), (0, n)])
    peaks, units = _peaks(a, axis=0), _peaks(sides, axis=1)[:, None]
    x, rank, inverse = np.full((k, n), np.nan), 0, np.full((n, n) if with_inverse else (0, 0), np.nan)
    finite = np.isfinite(units[:, 0])
    if count and np.isfinite(peaks).all() and finite.any():
        scaled, rank = _solve_scaled(a / peaks, sides[finite] / units[finite], len(inverse), peaks, options)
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


def _solve_scaled(a: Array, sides: Array, axes: int, peaks: Array, options: Options) -> tuple[Array, int]:
    """Solutions for the matrix `a * peaks`, followed by that many columns of R⁺."""
    from scipy import linalg  # most programs never get here

    (m, n), limit = a.shape, full_rank_limit(options.cutoff, a.shape[1])
    norms = np.sqrt(np.einsum("ij,ij->j", a, a))

    def inverse_size(r: Array) -> float:
        inverse, singular = linalg.lapack.dtrtri(r)
        return math.inf if singular else np.square(inverse * norms[:, None]).sum()

    if options.normal and m >= n and not axes:
        r, indefinite = linalg.lapack.dpotrf(linalg.blas.dsyrk(1.0, a.T))
        if not indefinite and inverse_size(r) < min(NORMAL_LOSS, limit):
            return linalg.cho_solve((r, False), np.einsum("ij,ki->jk", a, sides), check_finite=False).T / peaks, n
    c, r = linalg.qr_multiply(a, sides, overwrite_a=True)
    c = np.concatenate([c, np.eye(axes, c.shape[1])])
    if m < n or not inverse_size(r) < limit:
        u, s, vt = linalg.svd(r / np.where(norms > 0, norms, 1), full_matrices=False, lapack_driver="gesvd")
        rank = int((s > options.cutoff * s[0]).sum())
        if rank < n:
            rows = np.ascontiguousarray(np.concatenate([s[:rank, None] * vt[:rank], (c @ u[:, :rank]).T], axis=1))
            noise, x = min(options.cutoff, options.rounding) / math.sqrt(n), np.empty((len(c), n))
            minimum_norm_kernel(rows, norms * peaks, noise, x)
            return x, rank
    return linalg.solve_triangular(r, c.T, check_finite=False).T / peaks, n

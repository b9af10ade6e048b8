"""Problems with many columns, one at a time through LAPACK, under the kernels' own rules for rank."""

import math
from collections.abc import Iterator

import numpy as np

from .._kernels.lstsq.deficient import minimum_norm_kernel
from .._kernels.lstsq.outputs import Options
from .._kernels.lstsq.reduce import NORMAL_LOSS, full_rank_limit
from .._kernels.runtime.jit import Array
from .._kernels.status import Status


def problems(shape: tuple[int, ...], a: Array, b: Array | None, weights: Array | None) -> Iterator[tuple[Array, Array]]:
    """Each weighted matrix with its right-hand sides as rows, of which there are one or none."""
    m = a.shape[-2]
    sides = np.empty((0, m)) if b is None else b[..., None, :]
    a, sides = np.broadcast_to(a, shape + a.shape[-2:]), np.broadcast_to(sides, shape + sides.shape[-2:])
    for index in np.ndindex(shape):
        yield weigh(a[index], sides[index], None if weights is None else np.broadcast_to(weights, (*shape, m))[index])


@np.errstate(all="ignore")
def weigh(a: Array, sides: Array, weights: Array | None) -> tuple[Array, Array]:
    if weights is None:
        return a.astype(np.float64, copy=False), sides.astype(np.float64, copy=False)
    kept = weights != 0
    roots = np.sqrt(weights[kept], dtype=np.float64)
    return a[kept] * roots[:, None], sides[:, kept] * roots


def triangle(a: Array, sides: Array) -> Array:
    both = np.concatenate([a, sides.T], axis=1)
    if not len(both) or not np.isfinite(both).all():
        return np.full((1, both.shape[1]), np.nan if len(both) else 0.0)
    return np.ascontiguousarray(np.linalg.qr(both, mode="r"))


@np.errstate(all="ignore")
def solve(a: Array, sides: Array, options: Options) -> tuple[Array, Array, Array, Array]:
    """x, rss, rank and status for one weighted matrix and its right-hand sides, (k, m)."""
    n, peaks = a.shape[1], _peaks(a, axis=0)
    units = _peaks(sides, axis=1)[:, None]
    x, rank = np.full((len(sides), n), np.nan), 0
    finite = np.isfinite(units[:, 0])
    if np.isfinite(peaks).all() and finite.any():
        scaled, rank = _solve_scaled(a / peaks, sides[finite] / units[finite], peaks, options)
        x[finite] = scaled * units[finite]
    rss = np.square(sides - x @ a.T).sum(axis=1)
    failed = ~np.isfinite(x).all(axis=1)
    x[failed] = rss[failed] = np.nan
    status = np.where(failed, Status.NOT_FINITE, Status.OK if rank == n else Status.RANK_DEFICIENT)
    return x, rss, np.where(failed, 0, rank), status


def _peaks(matrix: Array, axis: int) -> Array:
    """Powers of two near the largest magnitudes, or NaN."""
    peaks = np.maximum(matrix.max(axis=axis, initial=0), -matrix.min(axis=axis, initial=0))
    return np.ldexp(0.5, np.frexp(peaks)[1]) + 0 * peaks


def _solve_scaled(a: Array, sides: Array, peaks: Array, options: Options) -> tuple[Array, int]:
    """Solutions for the matrix `a * peaks`."""
    from scipy import linalg  # most programs never get here

    (m, n), limit = a.shape, full_rank_limit(options.cutoff, a.shape[1])
    if m == 0:
        return np.zeros((len(sides), n)), 0
    norms = np.sqrt(np.einsum("ij,ij->j", a, a))

    def inverse_size(r: Array) -> float:
        inverse, singular = linalg.lapack.dtrtri(r)
        return math.inf if singular else np.square(inverse * norms[:, None]).sum()

    if options.normal and m >= n:
        r, indefinite = linalg.lapack.dpotrf(linalg.blas.dsyrk(1.0, a.T))
        if not indefinite and inverse_size(r) < min(NORMAL_LOSS, limit):
            return linalg.cho_solve((r, False), np.einsum("ij,ki->jk", a, sides), check_finite=False).T / peaks, n
    c, r = linalg.qr_multiply(a, sides, overwrite_a=True)
    if m < n or not inverse_size(r) < limit:
        u, s, vt = linalg.svd(r / np.where(norms > 0, norms, 1), full_matrices=False, lapack_driver="gesvd")
        rank = int((s > options.cutoff * s[0]).sum())
        if rank < n:
            rows = np.ascontiguousarray(np.concatenate([s[:rank, None] * vt[:rank], (c @ u[:, :rank]).T], axis=1))
            noise, x = min(options.cutoff, options.rounding) / math.sqrt(n), np.empty((len(sides), n))
            minimum_norm_kernel(rows, norms * peaks, noise, x)
            return x, rank
    return linalg.solve_triangular(r, c.T, check_finite=False).T / peaks, n

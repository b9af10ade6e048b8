"""Truncated SVDs of matrices so small that a whole decomposition costs less than an iteration."""

from collections.abc import Callable, Iterator

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen, round_up
from .._kernels.runtime.parallel import independent_blocks
from .._kernels.runtime.simd import LANES
from .._kernels.svd.ritz import settle_signs
from .._kernels.svd.small import Factors, small_svds
from .costs import Route, cost, svd_operations

SLAB_ITEMS = 2**20
SAFE_SQUARES = 1e-60, 1e60  # the sums of squares of a matrix whose fourth powers stay in range


def routes(count: int, m: int, n: int) -> Iterator[Route]:
    """Their `run` is a `solver` for `decompose_all`."""
    yield Route(cost(calls=20, kernel=round_up(count, LANES) * _jacobi_operations(m, n)), _by_jacobi)
    yield Route(cost(calls=25, factoring=count * svd_operations(m, n)), _by_lapack)


def decompose_all(matrices: Array, center: bool, solver: Callable[[Array, int], Factors], out: list[Array]) -> None:
    """Fill u, s, vt and the means, for `matrices` of (count, m, n). One that is not finite gets NaN in s."""
    step = max(SLAB_ITEMS // matrices[0].size, 16 * LANES)
    with np.errstate(all="ignore"):
        for first in range(0, len(matrices), step):
            found = _decompose_slab(matrices[first : first + step], out[1].shape[1], center, solver)
            for output, values in zip(out, found, strict=True):
                output[first : first + step] = values


def _decompose_slab(
    matrices: Array, rank: int, center: bool, solver: Callable[[Array, int], Factors]
) -> tuple[Array, Array, Array, Array]:
    matrices, units = _in_range(matrices.astype(np.float64, copy=False))
    mean = np.zeros(1)
    if center:
        for _ in range(2):  # the second turn takes off the rounding of a large mean
            offsets = np.einsum("bij->bi", matrices) / matrices.shape[2]
            matrices, mean = matrices - offsets[..., None], mean + offsets
    if matrices.shape[1] > matrices.shape[2]:
        right, values, left = solver(matrices.mT, rank)
    else:
        left, values, right = solver(matrices, rank)
    left, right = np.ascontiguousarray(left), np.ascontiguousarray(right)
    settle_signs(left.reshape(-1, left.shape[2]), right.reshape(-1, right.shape[2]))
    return (left.mT, values, right, mean) if units is None else (left.mT, values * units, right, mean * units)


def _in_range(matrices: Array) -> tuple[Array, Array | None]:
    """Matrices that are safe to square, and their divisors if there are any: NaN where it had to give way to zeros."""
    squares = np.einsum("bij,bij->b", matrices, matrices)
    if squares.min() > SAFE_SQUARES[0] and squares.max() < SAFE_SQUARES[1]:
        return matrices, None
    peaks = np.abs(matrices).max(axis=(1, 2), keepdims=True)
    units = np.ldexp(0.5, np.frexp(peaks)[1]) + 0 * peaks
    return np.where(np.isnan(units), 0, matrices / units), units[:, 0]


def _jacobi_operations(m: int, n: int) -> int:
    short, long = sorted((m, n))
    return 45 * short**2 * (short + long + 12) + 60 * short * long


def _by_jacobi(wide: Array, rank: int) -> Factors:
    count, m, n = wide.shape
    out, work = (
        (np.empty((count, rank, m)), np.empty((count, rank)), np.empty((count, rank, n))),
        count * _jacobi_operations(m, n),
    )
    small_svds(independent_blocks(count, LANES, work), frozen(wide), out, work=work, types_key=())
    return out


def _by_lapack(wide: Array, rank: int) -> Factors:
    v, s, ut = np.linalg.svd(wide.mT, full_matrices=False)  # LAPACK is faster on the tall one
    return ut[:, :rank], s[:, :rank], v[..., :rank].mT

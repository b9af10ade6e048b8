"""Truncated SVDs of matrices so small that a whole decomposition costs less than an iteration."""

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import frozen, round_up
from .._kernels.runtime.parallel import PARALLEL_WORK, independent_blocks
from .._kernels.runtime.raw import KINDS, address_of
from .._kernels.runtime.simd import LANES
from .._kernels.svd.ritz import settle_signs
from .._kernels.svd.small import Factors, small_svds
from .._kernels.svd.small_gram import small_gram_svds
from .costs import Route, cost, svd_operations

SLAB_ITEMS = 2**20
MOST_GRAM_ITEMS = 2**16  # beyond this, eight matrices are far out of the cache
SAFE_SQUARES = 1e-60, 1e60  # the sums of squares of a matrix whose fourth powers stay in range


def routes(count: int, m: int, n: int, rank: int) -> Iterator[Route]:
    """Their `run` takes the matrices, (count, m, n), the rank, `center` and `tol`.

    It gives u, s, vt and the means, and whether the values are known to be finite and far from zero.
    """
    yield exact_route(count, m, n)
    if m * n <= MOST_GRAM_ITEMS:
        operations = round_up(count, LANES) * _gram_operations(m, n, rank)
        yield Route(cost(calls=5, kernel=operations), _by_gram)


def exact_route(count: int, m: int, n: int) -> Route:
    """The cheapest that squares nothing, and so suits any spectrum."""
    jacobi = cost(calls=20, kernel=round_up(count, LANES) * _jacobi_operations(m, n))
    lapack = cost(calls=25, factoring=count * svd_operations(m, n))
    return Route(min(jacobi, lapack), functools.partial(_decompose_all, _by_jacobi if jacobi < lapack else _by_lapack))


def empty_outputs(count: int, m: int, n: int, rank: int, dtype: Any) -> list[Array]:
    """For u, s, vt and the means."""
    return [np.empty(shape, dtype) for shape in ((count, m, rank), (count, rank), (count, rank, n), (count, m))]


def _gram_operations(m: int, n: int, rank: int) -> int:
    short, long = sorted((m, n))
    reducing = 3 * short**2 * (long + short) // 2 + 10 * short * long
    return reducing + 400 * short * round_up(rank + 1, 4) + 3 * rank * (short + rank + 10) * (short + long)


def _by_gram(matrices: Array, rank: int, center: bool, tol: float) -> tuple[list[Array], bool]:
    count, m, n = matrices.shape
    out, is_solved = empty_outputs(count, m, n, rank, np.float64), np.empty(count, bool)
    stack, work = (address_of(matrices), KINDS[matrices.dtype], *matrices.strides), count * _gram_operations(m, n, rank)
    blocks = independent_blocks(count, LANES, work) if work > PARALLEL_WORK else 1
    small_gram_svds(blocks, stack, bool(center), float(tol), (*out, is_solved), work=work, types_key=())
    if np.count_nonzero(is_solved) == count:
        return [output.astype(matrices.dtype, copy=False) for output in out], True
    left = np.flatnonzero(~is_solved)
    for output, values in zip(out, exact_route(len(left), m, n).run(matrices[left], rank, center, tol)[0], strict=True):
        output[left] = values
    return [output.astype(matrices.dtype, copy=False) for output in out], False


def _decompose_all(
    solver: Callable[[Array, int], Factors], matrices: Array, rank: int, center: bool, _: float
) -> tuple[list[Array], bool]:
    """A matrix that is not finite gets NaN in s."""
    count, m, n = matrices.shape
    out = empty_outputs(count, m, n, rank, matrices.dtype)
    step = max(SLAB_ITEMS // matrices[0].size, 16 * LANES)
    with np.errstate(all="ignore"):
        for first in range(0, len(matrices), step):
            found = _decompose_slab(matrices[first : first + step], rank, center, solver)
            for output, values in zip(out, found, strict=True):
                output[first : first + step] = values
    return out, False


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

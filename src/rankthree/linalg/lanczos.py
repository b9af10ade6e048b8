"""Leading singular vectors by block Lanczos iteration, to the accuracy that a randomized power iteration would reach.

Real spectra decay slowly. Power steps on w vectors then shrink the error of vector i by σ_w / σᵢ a product, and
keep only their last block. Lanczos keeps all, so it gets as far with a few times fewer products.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._kernels.dense.tridiagonal import leading_eigenpairs
from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.runtime.parallel import PARALLEL_WORK, count_blocks
from .._kernels.runtime.raw import address_of
from .._kernels.svd.bounds import is_in_range
from .._kernels.svd.krylov import extend_basis
from .._kernels.svd.products import BLOCK, Plain, plain_pass
from .._kernels.svd.ritz import orthonormalize, rayleigh_ritz, settle_signs
from ..storage.passes import ROWS_PER_BLOCK, ArraySource
from .costs import cost
from .lapack import scipy_linalg

MARGIN = 0.03  # of the rival's error
TIED = 1e-4  # eigenvalues further apart than this share are told apart by the iteration
EPSILON = 2.0**-52
SMALLEST_SHARE = 1e-5  # of the largest singular value. Under this, squaring has left too few digits

# Up to this many rows or columns, plus these for each component, their Gram matrix costs less than the passes.
GRAM_SIZE, GRAM_SIZE_PER_COMPONENT = 64, 24
TILE_ITEMS, CACHED_ITEMS = 2**18, 2**20


class Rival(NamedTuple):
    width: int
    iterations: int


class Goal(NamedTuple):
    rank: int
    spare: int  # further eigenvalues whose residuals `is_reached` wants to see
    values: int  # how many eigenvalues it wants to see
    most: int  # vectors in the basis
    step_cost: float  # of one product
    is_reached: Callable[[Array, Array], bool]  # given the values, and the leading ones' residuals


class RitzPairs(NamedTuple):
    values: Array
    residuals: Array
    weights: Array  # the leading eigenvectors are `weights @ basis`
    basis: Array


class PlainProducts:
    """Of vectors in rows with a matrix whose own rows are contiguous, and at least `LANES` long."""

    def __init__(self, matrix: Array) -> None:
        self._matrix, self._like = matrix, np.empty(0, matrix.dtype)  # the kernel holds only its address
        self._plain = Plain(address_of(matrix), len(matrix), matrix.shape[1], matrix.strides[0])
        self._work = 4 * BLOCK * matrix.size
        self._blocks = count_blocks(len(matrix), ROWS_PER_BLOCK) if self._work > 4 * PARALLEL_WORK else 1

    def once(self, basis: Array) -> Array:
        """Y = V Wᵀ"""
        return self._pass(basis, 0)[0]

    def twice(self, basis: Array) -> tuple[Array, Array]:
        """Y, and Z = Y W."""
        y, parts = self._pass(basis, len(basis))
        return y, parts[0] if self._blocks == 1 else parts.sum(axis=0)

    def _pass(self, basis: Array, wanted: int) -> tuple[Array, Array]:
        _, height, width, _ = self._plain
        y, parts = np.empty((len(basis), height)), np.empty((self._blocks, wanted, width))
        plain_pass(self._blocks, self._plain, self._like, basis, y, parts, work=self._work, types_key=self._like.dtype)
        return y, parts


def step_cost(m: int, n: int) -> float:
    """Of both products of an m×n matrix with a block, and of extending the basis."""
    return cost(calls=7, kernel=(9 if m * n <= CACHED_ITEMS else 15) * m * n + 800 * n)


def eigenpair_operations(size: int, rank: int) -> float:
    """For `leading_eigenpairs`."""
    beyond_the_cache = max(size / 300, 1)
    return 1.5 * beyond_the_cache * size**3 + (4 * rank + 150) * size**2 + 500 * size * (rank + 32)


@np.errstate(all="ignore")
def leading_factors(matrix: Array, rank: int, rival: Rival) -> tuple[Array, Array, Array] | None:
    """u, s and vt, or None if the matrix is out of range or its last wanted singular value is all but zero."""
    by_gram = min(matrix.shape) <= GRAM_SIZE + GRAM_SIZE_PER_COMPONENT * rank
    transposed = matrix.shape[0] > matrix.shape[1] if by_gram else abs(matrix.strides[0]) < abs(matrix.strides[1])
    found = (_by_gram if by_gram else _by_passes)(matrix.T if transposed else matrix, rank, rival)
    if found is None:
        return None
    left, right = found  # U, and U W: rotating them makes the second orthogonal too
    values = np.empty(rank)
    rayleigh_ritz(left, right, np.empty((rank, 0)), values, np.empty((0, 0)), np.empty(0))
    right /= values[:, None]
    left, right = (right, left) if transposed else (left, right)
    settle_signs(left, right)
    return (
        left.T.astype(matrix.dtype),
        np.minimum.accumulate(values).astype(matrix.dtype),
        right.astype(matrix.dtype, copy=False),
    )


def _by_gram(wide: Array, rank: int, rival: Rival) -> tuple[Array, Array] | None:
    step = wide.shape[1] if wide.dtype == np.float64 else max(TILE_ITEMS // len(wide), 1024)
    gram = np.zeros((len(wide), len(wide)))
    for start in range(0, wide.shape[1], step):
        tile = wide[:, start : start + step].astype(np.float64, copy=False)
        gram += tile @ tile.T
    if not is_in_range(float(np.trace(gram)), EPSILON):
        return None
    left = _eigenvectors(lambda basis: basis @ gram, gram.shape, rank, rival, EPSILON)
    return None if left is None else (left, (left.astype(wide.dtype) @ wide).astype(np.float64, order="C", copy=False))


def _by_passes(matrix: Array, rank: int, rival: Rival) -> tuple[Array, Array] | None:
    source, epsilon = ArraySource(matrix, None), float(np.finfo(matrix.dtype).eps)

    def multiply(basis: Array) -> Array | None:
        product = source.multiply(basis, source.precision)[1]
        return product if is_in_range(source.energy_read, epsilon) else None

    basis = _eigenvectors(multiply, matrix.shape, rank, rival, epsilon)
    if basis is None:
        return None
    y, z = source.multiply(basis, source.precision)
    left = y.copy()
    orthonormalize(left, 0)
    return left, _mix(np.linalg.inv(_products(y, left)), z)


def _eigenvectors(
    multiply: Callable[[Array], Array | None], shape: tuple[int, ...], rank: int, rival: Rival, epsilon: float
) -> Array | None:
    """The leading ones, as rows, more accurate than the `rival`'s."""

    def is_reached(values: Array, residuals: Array) -> bool:
        return bool((residuals <= _tolerances(values, rank, rival, epsilon)).all())

    # Where the spectrum is flat, no residual gets small; but by this size the rival is far behind.
    most = rival.width * (rival.iterations + 1) // 3 + 2 * rank + 18
    goal = Goal(rank, 0, rival.width + 1, most, step_cost(*shape), is_reached)
    found = ritz_pairs(multiply, shape[1], goal, epsilon, np.random.default_rng(0))
    return None if found is None else _mix(found.weights, found.basis)


def ritz_pairs(
    multiply: Callable[[Array], Array | None],
    length: int,
    goal: Goal,
    epsilon: float,
    rng: np.random.Generator,
    block: int = BLOCK,
) -> RitzPairs | None:
    """Of the symmetric matrix that `multiply` applies to rows. None if that fails, or the last one is all but zero."""
    rank, most = goal.rank, min(round_up(goal.most + 2 * block, block), length)
    basis, projected = rng.standard_normal((min(block, length), length)), np.zeros((most + block, most))
    orthonormalize(basis, 0)
    next_check = min(rank + 2 * block, most)
    for start in range(0, most, block):
        size, stop = min(start + block, most), min(start + 2 * block, length)
        if (product := multiply(basis[start:size])) is None:
            return None
        if stop > len(basis):  # a matrix of low rank needs little of what `most` allows
            basis = _lengthened(basis, min(max(2 * stop, next_check + block), most + block, length))
        extend_basis(basis[:stop], product, start, projected)
        if size < next_check:
            continue
        values, vectors = _eigenpairs(
            projected[:size, :size], block, min(rank + goal.spare, size), min(goal.values, size)
        )
        residuals = np.sqrt(np.square(projected[size:stop, start:size] @ vectors[start:size]).sum(axis=0))
        if size == most or goal.is_reached(values, residuals):
            break
        next_check = min(size + _stride(size, goal), most)
    if not values[rank - 1] > max(SMALLEST_SHARE, 1000 * epsilon) ** 2 * values[0]:
        return None
    if block < rank and _may_repeat(
        values[: rank - 1], residuals[: rank - 1] + 64 * epsilon * values[: rank - 1], block
    ):
        return ritz_pairs(multiply, length, goal, epsilon, rng, round_up(rank, BLOCK))
    return RitzPairs(values, residuals, vectors.T[:rank], basis[:size])


def _stride(size: int, goal: Goal) -> int:
    """How many vectors to add before the next check, so that checks cost about as much as overshooting does."""
    check_cost = cost(calls=20, kernel=eigenpair_operations(size, goal.rank))
    return int(math.sqrt(BLOCK * size * check_cost / goal.step_cost))


def _lengthened(rows: Array, count: int) -> Array:
    longer = np.empty((count, rows.shape[1]))
    longer[: len(rows)] = rows
    return longer


def _products(first: Array, second: Array) -> Array:
    """`first @ second.T`. Here and below, BLAS would leave its threads spinning against ours."""
    return np.einsum("ik,jk->ij", first, second)


def _mix(weights: Array, rows: Array) -> Array:
    return ArraySource(rows, None).combine(weights)


def _eigenpairs(lower: Array, bands: int, rank: int, count: int) -> tuple[Array, Array]:
    """At least `count` values and `rank` vectors, largest first, of a symmetric matrix whose lower bands are given."""
    size = len(lower)
    values, rows = np.empty(max(count, rank)), np.empty((rank, size))
    if not leading_eigenpairs(lower.copy(), values, rows):
        return _tied_eigenpairs(lower, bands, rank)
    orthonormalize(rows, 0)
    return values, rows.T


def _tied_eigenpairs(banded: Array, bands: int, rank: int) -> tuple[Array, Array]:
    """LAPACK's band solver uses no threads."""
    size, linalg = len(banded), scipy_linalg()
    packed = np.zeros((min(bands + 1, size), size))
    for offset, band in enumerate(packed):
        band[: size - offset] = banded.diagonal(-offset)
    vectors = linalg.eig_banded(packed, True, select="i", select_range=(size - rank, size - 1), check_finite=False)[1]
    return linalg.eigvals_banded(packed, True, check_finite=False)[::-1], vectors[:, ::-1]


def _tolerances(values: Array, rank: int, rival: Rival, epsilon: float) -> Array:
    """For the residuals. Ritz values are low, so this errs towards a rival that is better than it is."""
    beyond = max(values[rival.width], 0.0) if rival.width < len(values) else 0.0
    rival_error = (beyond / values[:rank]) ** (rival.iterations + 0.5)
    return np.maximum(MARGIN * rival_error * values[:rank], epsilon * np.sqrt(values[0] * np.abs(values[:rank])))


def _may_repeat(values: Array, errors: Array, block: int) -> bool:
    """A block finds at most as many copies of one eigenvalue as it has vectors, so that many may hide more."""
    last = values[block - 1 :]
    return bool(
        (values[: 1 - block] - last <= np.minimum(errors[: 1 - block] + errors[block - 1 :], TIED * last)).any()
    )

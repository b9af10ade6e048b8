"""Leading singular vectors of a matrix in memory as eigenvectors of WᵀW, by LAPACK or by Lanczos iteration.

On a slowly decaying spectrum these are several times faster than `subspace`. But squaring loses the small singular
values, so each route bounds its own error, and gives None if that is over `tol`.
"""

import functools
import math
import operator
from collections.abc import Callable, Iterator

import numpy as np

from .._kernels.dense.tridiagonal import leading_eigenpairs
from .._kernels.runtime.jit import Array
from .._kernels.runtime.simd import LANES
from .._kernels.svd.bounds import GRAM_ROUNDING, is_in_range
from .._kernels.svd.products import BLOCK
from .._kernels.svd.ritz import orthonormalize
from ..storage.passes import Source
from .costs import Route, cost
from .lanczos import EPSILON, TILE_ITEMS, Goal, PlainProducts, RitzPairs, eigenpair_operations, ritz_pairs, step_cost
from .lapack import scipy_linalg
from .subspace import Estimate

USUAL_SHARE = 0.6  # of the work on a slowly decaying spectrum, which Lanczos needs on average
PATIENCE = 4  # times the expected size of Lanczos's basis, after which the spectrum is too flat for it


@functools.lru_cache(256)
def routes(m: int, n: int, rank: int) -> list[Route]:
    """Their `run` takes the matrix, its source, the rank, the tolerance and a seed."""
    short, finishing = min(m, n), cost(calls=55, items=rank**2 * (m + n))
    eigenvectors = min(_eigensolvers(short, rank), key=lambda route: route.cost).cost
    found = [Route(finishing + cost(products=m * n * (1.7 * short + 2 * rank + 80)) + eigenvectors, _by_gram)]
    if _has_room(n, rank):
        found.append(Route(finishing + _lanczos_cost(n, rank, step_cost(m, n)), _by_lanczos))
    return found


def krylov_cost(m: int, n: int, rank: int) -> float:
    """Of `subspace`'s steps on a graded spectrum, where it needs only a few."""
    width = rank + BLOCK
    return 8 * (width / BLOCK * _pass_cost(m, n) + cost(calls=30, factoring=3000 * width**3, items=30 * width**2 * n))


@functools.lru_cache(256)
def _eigensolvers(size: int, rank: int) -> list[Route]:
    """Their `run` takes a Gram matrix, the rank, the tolerance and a seed. It gives vectors in rows, or None."""
    by_lapack = min(0.6 * size**3 + 3000 * size * rank, 1.3 * size**3) + 250 * size**2
    found = [
        Route(cost(calls=15, factoring=by_lapack), _by_lapack),
        Route(cost(calls=5, kernel=eigenpair_operations(size, rank)), _by_tridiagonal),
    ]
    if _has_room(size, rank):
        found.append(Route(_lanczos_cost(size, rank, step_cost(size // 2, size)), _by_lanczos_on_gram))
    return found


def _lanczos_cost(length: int, rank: int, product_cost: float) -> float:
    size = _expected_size(rank)
    checks = cost(calls=100, kernel=2 * eigenpair_operations(size, rank))
    return USUAL_SHARE * (checks + cost(kernel=1.5 * length * size**2) + size / BLOCK * product_cost)


def is_worth_power_steps(route: Route, matrix: Array, source: Source, rank: int) -> bool:
    """Whether to try those first. Two of them are enough if the spectrum has a clear gap, and one is lost if not."""
    (m, n), blocks, rival = matrix.shape, math.ceil(rank / BLOCK), route.cost
    if _has_room(n, rank):  # on such a spectrum, Lanczos needs only a few blocks more than the vectors themselves
        step = step_cost(m, n) if _is_plain(matrix, source) else _pass_cost(m, n)
        rival = min(rival, (2 * blocks + 3) * step)
    return 3 * blocks * _pass_cost(m, n) + cost(calls=130, factoring=300 * rank**3) < rival


def _pass_cost(m: int, n: int) -> float:
    """Of the fused pass, for one block of vectors."""
    return cost(calls=10, kernel=15 * m * n)


def _is_plain(matrix: Array, source: Source) -> bool:
    return not source.center and matrix.shape[1] >= LANES and matrix.strides[1] == matrix.itemsize


def _has_room(length: int, rank: int) -> bool:
    """For Lanczos's basis."""
    return 2 * _expected_size(rank) < length


def _expected_size(rank: int) -> int:
    return 40 + 3 * rank


def _by_gram(matrix: Array, source: Source, rank: int, tol: float, seed: int | None) -> Estimate | None:
    if source.center:
        source.mean = matrix.mean(axis=1 if source.center == "rows" else 0, dtype=np.float64)
    transposed, short = matrix.shape[0] > matrix.shape[1], min(matrix.shape)
    # One tile is worth keeping for the second product.
    kept = list(_tiles(matrix, source, transposed)) if matrix.size <= TILE_ITEMS else None
    gram = functools.reduce(operator.iadd, (tile @ tile.T for tile in kept or _tiles(matrix, source, transposed)))
    if not is_in_range(float(gram.trace()), EPSILON):
        return None
    vectors = min(_eigensolvers(short, rank), key=lambda route: route.cost).run(gram, rank, tol, seed)
    if vectors is None:
        return None
    images = np.concatenate([vectors @ tile for tile in kept or _tiles(matrix, source, transposed)], axis=1)
    y, z = (images, vectors) if transposed else (vectors, images)
    return _estimate(y, z, images, 3 if source.center else 2)


def _tiles(matrix: Array, source: Source, transposed: bool) -> Iterator[Array]:
    """Runs of columns of the matrix or its transpose, centered and in float64. A copy is never made of the whole."""
    wide = matrix.T if transposed else matrix
    if wide.dtype == np.float64 and wide.flags.forc and not source.center:
        yield wide
        return
    means = np.broadcast_to(source.mean[:, None] if source.center != "columns" else source.mean, matrix.shape)
    means = means.T if transposed else means
    step = max(TILE_ITEMS // len(wide), 256)
    for start in range(0, wide.shape[1], step):
        yield wide[:, start : start + step] - means[:, start : start + step]


def _by_tridiagonal(gram: Array, rank: int, tol: float, seed: int | None) -> Array | None:
    values, vectors = np.empty(min(rank + 1, len(gram))), np.empty((rank, len(gram)))
    is_distinct = leading_eigenpairs(gram, values, vectors)
    if not _angle_bound(values, np.zeros(len(values)), rank) <= tol:
        return None
    if not is_distinct:
        return _by_lapack(gram, rank, tol, seed)
    orthonormalize(vectors, 0)
    return vectors


def _by_lapack(gram: Array, rank: int, tol: float, _: int | None) -> Array | None:
    size, count = len(gram), min(rank + 1, len(gram))
    if 8 * count < size:
        values, vectors = scipy_linalg().eigh(gram, subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(gram)
    if not _angle_bound(values[::-1][:count], np.zeros(count), rank) <= tol:
        return None
    return np.ascontiguousarray(vectors.T[::-1][:rank])


def _by_lanczos_on_gram(gram: Array, rank: int, tol: float, seed: int | None) -> Array | None:
    found = _converged_pairs(PlainProducts(gram).once, (len(gram) // 2, len(gram)), rank, tol, seed)
    return None if found is None else found.weights @ found.basis


def _by_lanczos(matrix: Array, source: Source, rank: int, tol: float, seed: int | None) -> Estimate | None:
    images: list[Array] = []
    products: Callable[[Array], tuple[Array, Array]] = functools.partial(source.multiply, precision=np.dtype(float))
    if _is_plain(matrix, source):
        products = PlainProducts(matrix).twice

    def multiply(basis: Array) -> Array | None:
        image, product = products(basis)
        images.append(image)
        # The first block is random, and so shows the matrix's size.
        return product if len(images) > 1 or is_in_range(float(np.square(image).sum()), EPSILON) else None

    if (found := _converged_pairs(multiply, source.shape, rank, tol, seed)) is None:
        return None
    y = found.weights @ np.concatenate(images)[-len(found.basis) :]
    return _estimate(y, found.weights @ found.basis, y, len(images))


def _converged_pairs(
    multiply: Callable[[Array], Array | None], shape: tuple[int, int], rank: int, tol: float, seed: int | None
) -> RitzPairs | None:
    """A product takes as long as those of a matrix of this `shape`."""
    # A loose tolerance must not stop before a direction with a share of 1/√n in the start can show.
    target = min(tol / 2, 1e-3 / math.sqrt(shape[1]))

    def is_reached(values: Array, residuals: Array) -> bool:
        return _angle_bound(values, residuals, rank) <= target or residuals[:rank].max() <= GRAM_ROUNDING * values[0]

    goal = Goal(rank, 1, rank + 1, PATIENCE * _expected_size(rank), step_cost(*shape), is_reached)
    found = ritz_pairs(multiply, shape[1], goal, EPSILON, np.random.default_rng(seed))
    return found if found is not None and _angle_bound(found.values, found.residuals, rank) <= target else None


def _angle_bound(values: Array, residuals: Array, rank: int) -> float:
    """Davis and Kahan's, from eigenvalues and their residuals, with the next one if there is any."""
    squares, errors = values.tolist(), residuals.tolist()  # lists this short are faster than arrays
    following = max(squares[rank] + errors[rank], 0.0) if rank < len(errors) else 0.0
    if not squares[rank - 1] > following:
        return math.inf
    return math.hypot(*[(errors[k] + GRAM_ROUNDING * squares[0]) / (squares[k] - following) for k in range(rank)])


def _estimate(y: Array, z: Array, images: Array, passes: int) -> Estimate:
    """The norms of the `images` keep more digits of the singular values than the eigenvalues do."""
    return Estimate(y, z, np.sqrt(np.vecdot(images, images)), math.nan, 0.0, passes, settled=True)

"""Leading singular vectors of a matrix in memory as eigenvectors of WᵀW, by LAPACK or by Lanczos iteration.

On a slowly decaying spectrum these are several times faster than `subspace`. But squaring loses the small singular
values, so each route bounds its own error, and gives None if that is over `tol`.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np

from .._kernels.dense.tridiagonal import leading_eigenpairs
from .._kernels.runtime.jit import Array
from .._kernels.svd.bounds import GRAM_ROUNDING, is_in_range
from .._kernels.svd.ritz import orthonormalize
from ..storage.passes import ArraySource, Source
from .costs import Route, cost
from .lanczos import BLOCK, EPSILON, TILE_ITEMS, Goal, RitzPairs, mix, ritz_pairs
from .lapack import scipy_linalg
from .subspace import Estimate

USUAL_SHARE = 0.7  # of the work on a slowly decaying spectrum, which Lanczos needs on average
PATIENCE = 4  # times the expected size of Lanczos's basis, after which the spectrum is too flat for it


def routes(m: int, n: int, rank: int) -> Iterator[Route]:
    """Their `run` takes the matrix, its source, the rank, the tolerance and a random generator."""
    short, finishing = min(m, n), cost(calls=100, items=rank**2 * (m + n))
    eigenvectors = min(_eigensolvers(short, rank), key=lambda route: route.cost).cost
    yield Route(finishing + cost(products=m * n * (1.7 * short + 2 * rank + 80)) + eigenvectors, _by_gram)
    if 2 * _expected_size(rank) < n:
        yield Route(finishing + _lanczos_cost(n, rank, _pass_cost(m, n)), _by_lanczos)


def krylov_cost(m: int, n: int, rank: int) -> float:
    """Of `subspace`'s steps on a graded spectrum, where it needs only a few."""
    width = rank + BLOCK
    return 8 * (width / BLOCK * _pass_cost(m, n) + cost(calls=30, factoring=3000 * width**3, items=30 * width**2 * n))


def _eigensolvers(size: int, rank: int) -> Iterator[Route]:
    """Their `run` takes a Gram matrix, the rank, the tolerance and a generator. It gives vectors in rows, or None."""
    yield Route(cost(factoring=min(0.6 * size**3 + 3000 * size * rank, 1.3 * size**3) + 250 * size**2), _by_lapack)
    yield Route(cost(calls=5, kernel=_tridiagonal_operations(size, rank)), _by_tridiagonal)
    if 2 * _expected_size(rank) < size:
        yield Route(_lanczos_cost(size, rank, 0.6 * _pass_cost(size, size)), _by_lanczos_on_gram)


def _tridiagonal_operations(size: int, rank: int) -> float:
    beyond_the_cache = max(size / 300, 1)
    return 1.5 * beyond_the_cache * size**3 + (4 * rank + 150) * size**2 + 500 * size * (rank + 32)


def _lanczos_cost(length: int, rank: int, product_cost: float) -> float:
    size = _expected_size(rank)
    checks = cost(calls=100, kernel=3 * _tridiagonal_operations(size, rank))
    return USUAL_SHARE * (checks + cost(calls=4 * size, items=length * size**2) + size / BLOCK * product_cost)


def is_worth_power_steps(route: Route, m: int, n: int, rank: int) -> bool:
    """Whether to try those first. Two of them are enough if the spectrum has a clear gap, and one is lost if not."""
    blocks = math.ceil(rank / BLOCK)
    # On such a spectrum, Lanczos needs only the vectors themselves and a few blocks more.
    rival = (blocks + 6) * _pass_cost(m, n) if route.run is _by_lanczos else route.cost
    return 3 * blocks * _pass_cost(m, n) + cost(calls=100, factoring=300 * rank**3) < rival


def _pass_cost(m: int, n: int) -> float:
    """Of the fused pass, for one block of vectors."""
    return cost(calls=10, kernel=15 * m * n)


def _expected_size(rank: int) -> int:
    return 40 + 3 * rank


def _by_gram(matrix: Array, source: Source, rank: int, tol: float, rng: np.random.Generator) -> Estimate | None:
    if source.center:
        source.mean = matrix.mean(axis=1 if source.center == "rows" else 0, dtype=np.float64)
    transposed, short = matrix.shape[0] > matrix.shape[1], min(matrix.shape)
    gram = sum(tile @ tile.T for tile in _tiles(matrix, source, transposed))
    if not is_in_range(float(np.trace(gram)), EPSILON):
        return None
    vectors = min(_eigensolvers(short, rank), key=lambda route: route.cost).run(gram, rank, tol, rng)
    if vectors is None:
        return None
    images = np.concatenate([vectors @ tile for tile in _tiles(matrix, source, transposed)], axis=1)
    y, z = (images, vectors) if transposed else (vectors, images)
    return _estimate(y, z, images, 3 if source.center else 2)


def _tiles(matrix: Array, source: Source, transposed: bool) -> Iterator[Array]:
    """Runs of columns of the matrix or its transpose, centered and in float64. A copy is never made of the whole."""
    means = np.broadcast_to(source.mean[:, None] if source.center != "columns" else source.mean, matrix.shape)
    wide, means = (matrix.T, means.T) if transposed else (matrix, means)
    if wide.dtype == np.float64 and wide.flags.forc and not source.center:
        yield wide
        return
    step = max(TILE_ITEMS // len(wide), 256)
    for start in range(0, wide.shape[1], step):
        yield wide[:, start : start + step] - means[:, start : start + step]


def _by_tridiagonal(gram: Array, rank: int, tol: float, rng: np.random.Generator) -> Array | None:
    values, vectors = np.empty(min(rank + 1, len(gram))), np.empty((rank, len(gram)))
    is_distinct = leading_eigenpairs(gram, values, vectors)
    if not _angle_bound(values, np.zeros(len(values)), rank) <= tol:
        return None
    if not is_distinct:
        return _by_lapack(gram, rank, tol, rng)
    orthonormalize(vectors, 0)
    return vectors


def _by_lapack(gram: Array, rank: int, tol: float, _: np.random.Generator) -> Array | None:
    size, count = len(gram), min(rank + 1, len(gram))
    if 8 * count < size:
        values, vectors = scipy_linalg().eigh(gram, subset_by_index=(size - count, size - 1), check_finite=False)
    else:
        values, vectors = np.linalg.eigh(gram)
    if not _angle_bound(values[::-1][:count], np.zeros(count), rank) <= tol:
        return None
    return np.ascontiguousarray(vectors.T[::-1][:rank])


def _by_lanczos_on_gram(gram: Array, rank: int, tol: float, rng: np.random.Generator) -> Array | None:
    found = _converged_pairs(ArraySource(gram, None).combine, len(gram), rank, tol, rng)
    return None if found is None else mix(found.weights, found.basis)


def _by_lanczos(_: Array, source: Source, rank: int, tol: float, rng: np.random.Generator) -> Estimate | None:
    images = []

    def multiply(basis: Array) -> Array | None:
        image, product = source.multiply(basis, np.dtype(np.float64))
        images.append(image)
        return product if is_in_range(source.energy_read, EPSILON) else None

    if (found := _converged_pairs(multiply, source.shape[1], rank, tol, rng)) is None:
        return None
    y = mix(found.weights, np.concatenate(images)[-len(found.basis) :])
    return _estimate(y, mix(found.weights, found.basis), y, len(images))


def _converged_pairs(
    multiply: Callable[[Array], Array | None], length: int, rank: int, tol: float, rng: np.random.Generator
) -> RitzPairs | None:
    # A loose tolerance must not stop before a direction with a share of 1/√n in the start can show.
    target = min(tol / 2, 1e-3 / math.sqrt(length))

    def is_reached(values: Array, residuals: Array) -> bool:
        return _angle_bound(values, residuals, rank) <= target or residuals[:rank].max() <= GRAM_ROUNDING * values[0]

    goal = Goal(rank, 1, rank + 1, PATIENCE * _expected_size(rank), is_reached)
    found = ritz_pairs(multiply, length, goal, EPSILON, rng)
    return found if found is not None and _angle_bound(found.values, found.residuals, rank) <= target else None


def _angle_bound(values: Array, residuals: Array, rank: int) -> float:
    """Davis and Kahan's, from eigenvalues and their residuals, with the next one if there is any."""
    following = max(values[rank] + residuals[rank], 0.0) if rank < len(residuals) else 0.0
    gaps = values[:rank] - following
    return float(np.linalg.norm((residuals[:rank] + GRAM_ROUNDING * values[0]) / gaps)) if gaps[-1] > 0 else math.inf


def _estimate(y: Array, z: Array, images: Array, passes: int) -> Estimate:
    """The norms of the `images` keep more digits of the singular values than the eigenvalues do."""
    return Estimate(y, z, np.sqrt(np.einsum("ij,ij->i", images, images)), math.nan, 0.0, passes, settled=True)

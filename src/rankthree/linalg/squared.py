"""Leading singular vectors of a matrix in memory as eigenvectors of WᵀW, by LAPACK or by Lanczos iteration.

On a slowly decaying spectrum these are several times faster than `subspace`. But squaring loses the small singular
values, so each route bounds its own error, and gives None if that is over `tol`.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.svd.bounds import is_in_range
from ..storage.passes import Source
from .costs import Route, cost
from .lanczos import BLOCK, EPSILON, TILE_ITEMS, Goal, mix, ritz_pairs
from .lapack import scipy_linalg
from .subspace import Estimate

ROUNDING = 8 * EPSILON  # of a product with WᵀW, as a share of its norm
PATIENCE = 4  # times the expected size of Lanczos's basis, after which the spectrum is too flat for it


def routes(m: int, n: int, rank: int) -> Iterator[Route]:
    """Their `run` takes the matrix, its source, the rank, the tolerance and a random generator."""
    short, size = min(m, n), _expected_size(rank)
    eigenvectors = min(0.6 * short**3 + 200 * short**2 + 3000 * short * rank, 1.3 * short**3 + 300 * short**2)
    finishing = cost(calls=60, items=2 * rank**2 * (m + n))
    yield Route(finishing + cost(products=2 * m * n * (short + rank + 20), factoring=eigenvectors), _by_gram)
    if 2 * size < n:
        passes = cost(calls=20 * size, factoring=1500 * size**2, items=n * size**2) + size / BLOCK * _pass_cost(m, n)
        yield Route(finishing + passes, _by_lanczos)


def is_worth_power_steps(route: Route, m: int, n: int, rank: int) -> bool:
    """Whether to try those first. Two of them are enough if the spectrum has a clear gap, and one is lost if not."""
    blocks = math.ceil(rank / BLOCK)
    # On such a spectrum, Lanczos needs only the vectors themselves and a few blocks more.
    rival = (blocks + 6) * _pass_cost(m, n) if route.run is _by_lanczos else route.cost
    return 3 * blocks * _pass_cost(m, n) < rival


def _pass_cost(m: int, n: int) -> float:
    """Of the fused pass, for one block of vectors."""
    return cost(calls=10, kernel=15 * m * n)


def _expected_size(rank: int) -> int:
    return 40 + 3 * rank


def _by_gram(matrix: Array, source: Source, rank: int, tol: float, _: np.random.Generator) -> Estimate | None:
    if source.center:
        source.mean = matrix.mean(axis=1 if source.center == "rows" else 0, dtype=np.float64)
    transposed, short = matrix.shape[0] > matrix.shape[1], min(matrix.shape)
    gram = sum(tile @ tile.T for tile in _tiles(matrix, source, transposed))
    if not is_in_range(float(np.trace(gram)), EPSILON):
        return None
    values, vectors = _leading_eigenpairs(gram, min(rank + 1, short))  # type: ignore[arg-type]
    if not _angle_bound(values, np.zeros(len(values)), rank) <= tol:
        return None
    vectors = np.ascontiguousarray(vectors[:rank])
    images = np.concatenate([vectors @ tile for tile in _tiles(matrix, source, transposed)], axis=1)
    return _estimate(*((images, vectors) if transposed else (vectors, images)), images, 3 if source.center else 2)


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


def _leading_eigenpairs(gram: Array, count: int) -> tuple[Array, Array]:
    """Largest first, with the vectors in rows."""
    if 8 * count < len(gram):
        values, vectors = scipy_linalg().eigh(
            gram, subset_by_index=(len(gram) - count, len(gram) - 1), check_finite=False
        )
    else:
        values, vectors = np.linalg.eigh(gram)
    return values[::-1][:count], vectors.T[::-1][:count]


def _by_lanczos(_: Array, source: Source, rank: int, tol: float, rng: np.random.Generator) -> Estimate | None:
    length, images = source.shape[1], []

    def multiply(basis: Array) -> Array | None:
        image, product = source.multiply(basis, np.dtype(np.float64))
        images.append(image)
        return product if is_in_range(source.energy_read, EPSILON) else None

    # A loose tolerance must not stop before a direction with a share of 1/√n in the start can show.
    target = min(tol / 2, 1e-3 / math.sqrt(length))

    def is_reached(values: Array, residuals: Array) -> bool:
        return _angle_bound(values, residuals, rank) <= target or residuals[:rank].max() <= ROUNDING * values[0]

    found = ritz_pairs(multiply, length, Goal(rank, 1, PATIENCE * _expected_size(rank), is_reached), EPSILON, rng)
    if found is None or not _angle_bound(found.values, found.residuals, rank) <= target:
        return None
    y = mix(found.weights, np.concatenate(images)[-len(found.basis) :])
    return _estimate(y, mix(found.weights, found.basis), y, len(images))


def _angle_bound(values: Array, residuals: Array, rank: int) -> float:
    """Davis and Kahan's, from eigenvalues and their residuals, with the next one if there is any."""
    following = max(values[rank] + residuals[rank], 0.0) if rank < len(residuals) else 0.0
    gaps = values[:rank] - following
    return float(np.linalg.norm((residuals[:rank] + ROUNDING * values[0]) / gaps)) if gaps[-1] > 0 else math.inf


def _estimate(y: Array, z: Array, images: Array, passes: int) -> Estimate:
    """The norms of the `images` keep more digits of the singular values than the eigenvalues do."""
    return Estimate(y, z, np.sqrt(np.einsum("ij,ij->i", images, images)), math.nan, 0.0, passes, settled=True)

"""The SVD iteration: ever better leading singular vectors, each with a bound on its error.

It opens with power steps from a sampled start. If the energy that they leave unexplained is below the
last wanted singular value, no direction can have been missed and the bound is a proof. Otherwise it
goes on as a block Krylov method from a random start, which sees the whole matrix. docs/method/factorization.md has
the bounds.
"""

import math
from collections.abc import Generator, Iterator
from typing import NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import round_up
from .._kernels.svd.bounds import POWER_GAIN, angle_bound, is_in_range, power_error, tail_energy
from .._kernels.svd.ritz import orthonormalize, rayleigh_ritz, settle_signs
from ..storage.passes import Source

MAX_PASSES = 2_000
EPSILON = 2.0**-52

OVERSAMPLING = 3
KRYLOV_BLOCKS, BLOCKS_KEPT = 6, 3


class OutOfRangeError(ArithmeticError):
    """The matrix is not finite, or its squares leave the range of floating point."""


class Estimate(NamedTuple):
    """Singular vectors in rows, still to be normalised by `factors`."""

    y: Array
    z: Array
    values: Array
    tail: float  # at least the sum of the squares of all the other singular values
    error: float  # bounds the sine of the angle to a leading subspace; 0 where only rounding is left
    passes: int
    settled: bool  # whether the values are close, even if the vectors are not
    angle: float = math.inf  # if proved: the bound for the basis that `y` came from

    def factors(self) -> tuple[Array, Array]:
        """Uᵀ and Vᵀ, with the largest item of each left vector positive."""
        left, right = self.y.copy(), self.z.copy()
        orthonormalize(left, 0)
        orthonormalize(right, 0)
        settle_signs(left, right)
        return left, right


class _Ritz(NamedTuple):
    values: list[float]
    residuals: Array
    sizes: list[float]


def estimates(source: Source, rank: int, tol: float, rng: np.random.Generator, checked: bool) -> Iterator[Estimate]:
    """One estimate per pass, up to the first within `tol`, or else `MAX_PASSES` of them.

    Raises `OutOfRangeError` on the first pass, unless the matrix's range is already `checked`.
    """
    start, last = yield from _power_steps(source, rank, tol, rng, checked)
    if not last.error <= tol:
        yield from _block_krylov(source, start, tol, rng, last.passes)


def by_power_steps(source: Source, rank: int, tol: float, rng: np.random.Generator, checked: bool) -> Estimate:
    """The last estimate of the first stage alone."""
    *_, last = _power_steps(source, rank, tol, rng, checked)
    return last


def _power_steps(
    source: Source, rank: int, tol: float, rng: np.random.Generator, checked: bool
) -> Generator[Estimate, None, tuple[Array, Estimate]]:
    basis, previous, passes = source.sketch(rank, rng), math.inf, 0
    while True:
        orthonormalize(basis, 0)
        (y, z), passes = source.multiply(basis, source.precision), passes + 1
        if passes == 1 and not checked:
            _check_range(source)
        values, _, sizes = _extract(basis, y, z, rank)
        tail = _tail(source, values)
        angle = angle_bound(values, sizes, tail)
        error = power_error(values, angle, tail, _first_rounding(source) if passes == 1 else _epsilon(source))
        estimate = Estimate(y, z, np.array(values), tail, error, passes, False, angle)
        yield estimate
        if error <= tol or not error < POWER_GAIN * previous:
            return basis, estimate
        basis, previous = z.copy(), error


def _block_krylov(source: Source, start: Array, tol: float, rng: np.random.Generator, done: int) -> Iterator[Estimate]:
    """Always in float64: small gaps magnify rounding."""
    rank, length = start.shape
    width = min(round_up(rank + OVERSAMPLING, 3), length)
    # A start that is exactly invariant would pass every test, so it is blurred first.
    v = rng.standard_normal((width, length)) / math.sqrt(length)
    v[:rank] += start
    # A loose tolerance must not stop before a direction with a share of 1/√n in the start can show.
    target = min(tol, 1e-3 / math.sqrt(length))
    floor = EPSILON * (32 + math.sqrt(max(source.shape)))
    y, z, previous = np.empty((0, source.shape[0])), np.empty((0, length)), math.inf
    for passes in range(done + 1, MAX_PASSES + 1):
        orthonormalize(v, len(y))
        new_y, new_z = source.multiply(v[len(y) :], np.dtype(np.float64))
        fresh = len(y) == 0
        y, z = np.concatenate([y, new_y]), np.concatenate([z, new_z])
        values, residuals, sizes = _extract(v, y, z, width)

        tail = _tail(source, values[:rank])
        following = min(values[rank] ** 2 + sizes[rank], tail) if rank < width else 0.0
        error = angle_bound(values[:rank], sizes[:rank], following)
        noise = floor * math.sqrt(passes) * values[0]
        at_floor = all(s <= noise or r <= noise * s for s, r in zip(values[:rank], sizes, strict=False))
        converged = error <= target or (at_floor and not error < previous / 2)
        # A small vector made from large ones inherits their rounding, so it needs a pass of its own.
        trusted = fresh or EPSILON * values[0] ** 2 <= target * values[rank - 1] ** 2
        if converged and trusted:
            yield Estimate(y[:rank], z[:rank], np.array(values[:rank]), tail, 0.0, passes, settled=True)
            return
        settled = passes >= done + 4 and sizes[rank - 1] <= values[rank - 1] ** 2 / 4
        yield Estimate(y[:rank], z[:rank], np.array(values[:rank]), tail, math.inf, passes, settled)

        previous = 0.0 if converged else error  # the confirming pass need show no further progress
        if converged:
            v, y, z = v[:width], y[:0], z[:0]
        else:
            keep = len(v) if len(v) < KRYLOV_BLOCKS * width else BLOCKS_KEPT * width
            v, y, z = np.concatenate([v[:keep], residuals[: length - keep]]), y[:keep], z[:keep]


def _extract(v: Array, y: Array, z: Array, wanted: int) -> _Ritz:
    values, residuals, sizes = np.empty(len(v)), np.empty((wanted, v.shape[1])), np.empty(wanted)
    rayleigh_ritz(v, y, z, values, residuals, sizes)
    return _Ritz(values.tolist(), residuals, sizes.tolist())


def _epsilon(source: Source) -> float:
    return 2.0**-23 if source.precision == np.float32 else EPSILON


def _first_rounding(source: Source) -> float:
    """The first pass centers on the first row or column. If that is far from the mean, its products cancel."""
    if not source.energy > 0:
        return _epsilon(source)
    return _epsilon(source) * (4 * source.energy_read / source.energy - 3)


def _tail(source: Source, values: list[float]) -> float:
    return tail_energy(values, source.energy, _epsilon(source) * source.energy_read)


def _check_range(source: Source) -> None:
    if not is_in_range(source.energy_read, _epsilon(source)):
        raise OutOfRangeError

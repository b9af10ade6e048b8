"""The only code that touches a measurement matrix. Each pass reads it once and returns factor-sized sums."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from .._kernels.fused_pass import fused_pass
from .._kernels.jit import Array
from .._kernels.memory import aligned_zeros, flatten, round_up
from .._kernels.parallel import count_blocks
from .._kernels.residual_pass import GROUPS, residual_pass
from .._kernels.ritz import orthonormalize
from .._kernels.rows import Rows
from .._kernels.simd import REGISTER_BYTES

# Each block keeps its own copy of the sums over rows: at this size they come to 2% of the input.
ROWS_PER_BLOCK = 128

# A start sampled from this share of the rows, within these limits, is usually two passes from 1e-8.
SAMPLE_SHARE, SAMPLE_LEAST, SAMPLE_MOST = 48, 12, 96

# Float32 sums over more rows than this lose too much.
MAX_FLOAT32_ROWS = 2**20

_NO_SHIFT = np.zeros(0)


class Product(NamedTuple):
    """For a basis V, in rows: Y = V Wᵀ and Z = Y W."""

    y: Array
    z: Array
    energy: float  # the sum of squares of W
    energy_read: float  # the same before the mean was fully taken off, which sets its rounding error


class Residuals(NamedTuple):
    by_frame: Array
    by_track: Array
    moments: Array  # (F, 2, 3, GROUPS): residual times point, summed over each group of tracks


class Source(Protocol):
    """A matrix W as the SVD iteration sees it."""

    shape: tuple[int, int]
    precision: np.dtype[Any]  # of its fast arithmetic

    def sketch(self, count: int, rng: np.random.Generator) -> Array:
        """`count` vectors near the leading row space, from a small part of W."""

    def multiply(self, basis: Array, precision: np.dtype[Any]) -> Product:
        """One pass, with arithmetic in `precision`."""


class ArraySource:
    """Passes over a matrix, or over `(F, P, 2)` tracks as the rows x₁, y₁, x₂, y₂, …, in memory.

    `center` takes off the mean of each of the "rows" or "columns". The kernel subtracts a shift close
    to the mean as it reads, which keeps a mean of 1e8 out of the products. What is left of the mean
    has rank one and comes off the results.
    """

    def __init__(self, values: Array, center: str | None) -> None:
        self.values, self.center = values, center
        data, origin, strides = flatten(values)
        if values.ndim == 3:
            self.shape = 2 * len(values), values.shape[1]
            strides = strides[0], strides[2], strides[1]
        else:
            self.shape = len(values), values.shape[1]
            strides = 2 * strides[0], strides[0], strides[1]
        height = self.shape[0]
        self.precision = values.dtype if height <= MAX_FLOAT32_ROWS else np.dtype(np.float64)
        self._blocks = max(count_blocks(height, ROWS_PER_BLOCK), min(count_blocks(height, 32), 2))
        self._row_shift = np.zeros(round_up(height, 2))
        if center == "rows":
            self._row_shift[:height] = values[:, 0].reshape(-1)
        self._column_shift = values[0].astype(np.float64) if center == "columns" else _NO_SHIFT
        self._rows = Rows(data, origin, *self.shape, *strides, self._row_shift, self._column_shift)
        self.mean: Array | None = None  # found by the first product

    def sketch(self, count: int, rng: np.random.Generator) -> Array:
        """Mix a few rows from all along the matrix at random, and take one power step on those rows."""
        items, height = len(self.values), self.shape[0]
        wanted = max(min(height // SAMPLE_SHARE, SAMPLE_MOST), SAMPLE_LEAST, 2 * count)
        taken = min(wanted * items // height, items)
        picks = (np.arange(taken) * items + rng.integers(items)) // taken
        sample = ArraySource(self.values[picks], self.center)
        start = sample.combine(rng.standard_normal((count, sample.shape[0])))
        orthonormalize(start, 0)
        return sample.multiply(start, self.precision).z

    def multiply(self, basis: Array, precision: np.dtype[Any]) -> Product:
        if self.center == "columns":
            return self._multiply_centered_columns(basis, precision)
        height, width = self.shape
        if self.center:
            basis = _centered(basis)
        y, z, sums = self._pass(basis, None, precision)
        energy = energy_read = float(sums[1].sum())
        if self.center:
            energy -= float(np.square(sums[0]).sum()) / width
            self.mean = self._row_shift[:height] + sums[0] / width
            self._row_shift[:height] = self.mean.astype(self.values.dtype)
        return Product(y, _centered(z) if self.center else z, energy, energy_read)

    def _multiply_centered_columns(self, basis: Array, precision: np.dtype[Any]) -> Product:
        height = self.shape[0]
        y, z, sums = self._pass(basis, np.full((1, height), 1 / height), precision)
        z, offset = z[:-1], z[-1]
        first, self.mean = self.mean is None, self._column_shift + offset
        if first:  # the shifted items are rounded, so a shift that kept moving would change the matrix
            self._column_shift[:] = self.mean.astype(self.values.dtype)
        energy_read = float(sums[1].sum())
        z -= y.sum(axis=1, keepdims=True) * offset
        return Product(_centered(y), z, energy_read - height * float(np.square(offset).sum()), energy_read)

    def combine(self, weights: Array) -> Array:
        """`weights @ W`, with the rows' means taken off if they are centered."""
        _, z, _ = self._pass(np.empty((0, self.shape[1])), weights, self.precision)
        return _centered(z) if self.center == "rows" else z

    def residuals(self, motion: Array, shape: Array) -> Residuals:
        """Sums over W − `motion @ shape` for centered tracks: `motion` is (F, 2, 3) and `shape` (3, P)."""
        frames, width, dtype = len(motion), self.shape[1], self.precision
        points = _padded(shape, dtype)
        by_frame, by_track = np.empty(frames), aligned_zeros((self._blocks, points.shape[1]), dtype)
        moments = aligned_zeros((frames, 6, GROUPS), dtype)
        sums = by_frame, by_track, moments
        residual_pass(self._blocks, self._rows, motion, points, sums, work=8 * self.values.size)
        return Residuals(
            by_frame,
            by_track[:, :width].sum(axis=0, dtype=np.float64),
            moments.astype(np.float64, copy=False).reshape(frames, 2, 3, GROUPS),
        )

    def _pass(self, basis: Array, weights: Array | None, dtype: np.dtype[Any]) -> tuple[Array, Array, Array]:
        """Y for `basis`; Z for `basis` and then for `weights`; each row's sum and sum of squares."""
        height, width = self.shape
        v, extra = _padded(basis, dtype), 0 if weights is None else len(weights)
        y = np.zeros((len(v) + round_up(extra, 3), len(self._row_shift)))
        if weights is not None:
            y[len(v) : len(v) + extra, :height] = weights
        parts, sums = aligned_zeros((self._blocks, len(y), v.shape[1]), dtype), np.zeros((2, y.shape[1]))
        fused_pass(self._blocks, self._rows, v, y, parts, sums, work=2 * len(y) * self.values.size)
        z = parts[:, :, :width].sum(axis=0, dtype=np.float64)
        z[len(basis) : len(basis) + extra] = z[len(v) : len(v) + extra]
        return np.ascontiguousarray(y[: len(basis), :height]), z[: len(basis) + extra], sums[:, :height]


def _padded(vectors: Array, dtype: np.dtype[Any]) -> Array:
    """`vectors` with zeros added to make threes of rows and whole registers of columns."""
    count, length = vectors.shape
    out = aligned_zeros((round_up(count, 3), round_up(length, REGISTER_BYTES // dtype.itemsize)), dtype)
    out[:count, :length] = vectors
    return out


def _centered(vectors: Array) -> Array:
    return vectors - vectors.sum(axis=1, keepdims=True) / vectors.shape[1]

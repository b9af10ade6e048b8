"""The only code that touches a measurement matrix. Each pass reads it once and returns factor-sized sums."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._kernels.fused_pass import Sums, fused_pass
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

_NOTHING, _NO_BASIS = np.zeros(0), np.zeros((0, 0))


class Residuals(NamedTuple):
    by_frame: Array
    by_track: Array
    moments: Array  # (F, 2, 3, GROUPS): residual times point, summed over each group of tracks


class Source(Protocol):
    """A matrix W as the SVD iteration sees it."""

    shape: tuple[int, int]
    precision: np.dtype[Any]  # of its fast arithmetic
    # Known after the first `multiply`:
    energy: float  # the sum of squares of W
    energy_read: float  # the same before the mean was fully taken off, which sets its rounding error

    def sketch(self, count: int, rng: np.random.Generator) -> Array:
        """`count` vectors near the leading row space, from a small part of W."""

    def multiply(self, basis: Array, precision: np.dtype[Any]) -> tuple[Array, Array]:
        """For a basis V in rows, Y = V Wᵀ and Z = Y W: one pass, with arithmetic in `precision`."""


class ArraySource:
    """Passes over a matrix, or over `(F, P, 2)` tracks as the rows x₁, y₁, x₂, y₂, …, in memory.

    `center` takes off the mean of each of the "rows" or "columns". The kernel subtracts a shift close
    to the mean as it reads, which keeps a mean of 1e8 out of the products. What is left of the mean
    has rank one and comes off the results. Without `center`, a given `shift` comes off each row.
    """

    def __init__(self, values: Array, center: str | None, shift: Array | None = None) -> None:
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
        self._blocks = max(count_blocks(height, ROWS_PER_BLOCK), 2 if height >= 16 and values.size > 2**16 else 1)
        self._row_shift = np.zeros(round_up(height, 2))
        if center == "rows":
            self._row_shift[:height] = values[:, 0].reshape(-1)
        elif shift is not None:
            self._row_shift[:height] = shift
        self._column_shift = values[0].astype(np.float64) if center == "columns" else _NOTHING
        self._rows = Rows(data, origin, *self.shape, *strides, self._row_shift, self._column_shift)
        self.mean = np.zeros(self.shape[center == "columns"])
        self.energy = self.energy_read = math.nan

    def sketch(self, count: int, rng: np.random.Generator) -> Array:
        """Mix rows from all along the matrix at random, and take one power step on those rows."""
        height = self.shape[0]
        wanted = max(min(height // SAMPLE_SHARE, SAMPLE_MOST), SAMPLE_LEAST, 2 * count)
        step = max(height // wanted - 1, 0) | 1  # odd, to meet both the x and the y rows of a matrix
        sample = ArraySource(self.values[step // 2 :: step], self.center)
        start = sample.combine(rng.standard_normal((count, sample.shape[0])))
        orthonormalize(start, 0)
        return sample._multiply(start, self.precision, measure=False)[1]

    def multiply(self, basis: Array, precision: np.dtype[Any]) -> tuple[Array, Array]:
        return self._multiply(basis, precision, measure=math.isnan(self.energy))

    def combine(self, weights: Array) -> Array:
        """`weights @ W`, with the rows' means taken off if they are centered."""
        return self._pass(_NO_BASIS, weights, self.precision)[1]

    def residuals(self, motion: Array, shape: Array) -> Residuals:
        """Sums over W − `motion @ shape` for centered tracks: `motion` is (F, 2, 3) and `shape` (3, P)."""
        frames, width, dtype = len(motion), self.shape[1], self.precision
        length = round_up(width, REGISTER_BYTES // dtype.itemsize)
        scratch = aligned_zeros((3 + self._blocks, length), dtype)
        points, by_track = scratch[:3], scratch[3:]
        points[:, :width] = shape
        sums = by_frame, _, moments = np.empty(frames), by_track, aligned_zeros((frames, 6, GROUPS), dtype)
        residual_pass(self._blocks, self._rows, motion, points, sums, work=8 * self.values.size)
        return Residuals(
            by_frame,
            by_track[:, :width].sum(axis=0, dtype=np.float64),
            moments.astype(np.float64, copy=False).reshape(frames, 2, 3, GROUPS),
        )

    def _multiply(self, basis: Array, precision: np.dtype[Any], measure: bool) -> tuple[Array, Array]:
        height, width = self.shape
        if self.center != "columns":
            y, z, sums = self._pass(basis, None, precision)
            if measure:
                self._note_moments(sums[1], self._row_shift[:height], sums[0] / width, width)
            return y, z
        y, z, sums = self._pass(basis, np.full((1, height), 1 / height), precision)
        z, offsets = z[:-1], z[-1]
        if measure:
            self._note_moments(sums[1], self._column_shift, offsets, height)
        totals = y.sum(axis=1, keepdims=True)
        return y - totals / height, z - totals * offsets

    def _note_moments(self, squares: Array, shift: Array, offsets: Array, count: int) -> None:
        """Record the energy and the means, and make those the `shift` of all later passes."""
        self.energy = self.energy_read = float(squares.sum())
        if self.center:
            self.energy -= count * float(np.square(offsets).sum())
            self.mean = shift + offsets
            shift[:] = self.mean.astype(self.values.dtype)

    def _pass(self, basis: Array, weights: Array | None, precision: np.dtype[Any]) -> Sums:
        """Y for `basis`; Z for `basis` and then for `weights`; the rows' sums and sums of squares."""
        height, width = self.shape
        count, extra = len(basis), 0 if weights is None else len(weights)
        first_extra = round_up(count, 3)
        y = np.zeros((first_extra + round_up(extra, 3), len(self._row_shift)))
        if extra:
            y[first_extra : first_extra + extra, :height] = weights
        out = Sums(y, np.empty((self._blocks, len(y), width)), np.empty((2, y.shape[1])))
        center, like = self.center == "rows", np.empty(0, precision)
        arguments = self._rows, np.ascontiguousarray(basis), center, like, out
        fused_pass(
            self._blocks, *arguments, work=2 * len(y) * self.values.size, types_key=(self.values.dtype, precision)
        )
        z = out.z[0] if self._blocks == 1 else out.z.sum(axis=0)
        if count < first_extra:
            z[count : count + extra] = z[first_extra : first_extra + extra]
        return Sums(np.ascontiguousarray(y[:count, :height]), z[: count + extra], out.rows[:, :height])

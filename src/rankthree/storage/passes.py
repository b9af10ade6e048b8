"""The only code that touches a measurement matrix. Each pass reads it once and returns factor-sized sums."""

import functools
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.runtime.memory import aligned_zeros, flatten, round_up
from .._kernels.runtime.parallel import count_blocks
from .._kernels.runtime.simd import REGISTER_BYTES
from .._kernels.svd.fused_pass import Sums, fused_pass
from .._kernels.svd.residual_pass import GROUPS, residual_pass
from .._kernels.svd.ritz import orthonormalize
from .._kernels.svd.rows import Rows

# Each block keeps its own copy of the sums over rows: at this size they come to 2% of the input.
ROWS_PER_BLOCK = 128

# A start sampled from this share of the rows, within these limits, is usually two passes from 1e-8.
SAMPLE_SHARE, SAMPLE_LEAST, SAMPLE_MOST = 48, 12, 96
LONGEST_RUN = 4  # frames

# Float32 sums over more rows than this lose too much.
MAX_FLOAT32_ROWS = 2**20

_NOTHING, NO_BASIS = np.zeros(0), np.zeros((0, 0))
_LIKE = {code: np.empty(0, code) for code in "fd"}  # tell a kernel its precision


class Residuals(NamedTuple):
    by_frame: Array
    by_track: Array
    moments: Array  # (F, 2, 3, GROUPS): residual times point, summed over each group of tracks


class Source(ABC):
    """A matrix W, or `(F, P, 2)` tracks as the rows x₁, y₁, x₂, y₂, …, as the SVD iteration sees it.

    `center` takes off the mean of each of the "rows" or "columns". The kernel subtracts a shift close
    to the mean as it reads, which keeps a mean of 1e8 out of the products. What is left of the mean
    has rank one and comes off the results. Without `center`, a given `shift` comes off each row.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype[Any], center: str | None, shift: Array | None) -> None:
        self.shape, self.dtype, self.center = (shape[0] * math.prod(shape[2:]), shape[1]), dtype, center
        height = self.shape[0]
        self.precision = dtype if height <= MAX_FLOAT32_ROWS else np.dtype(np.float64)  # of its fast arithmetic
        self._row_shift, self._column_shift = np.zeros(round_up(height, 2)), _NOTHING
        if shift is not None:
            self._row_shift[:height] = shift
        # Known after the first `multiply`:
        self.mean = np.zeros(self.shape[center == "columns"])
        self.energy = math.nan  # the sum of squares of W
        self.energy_read = math.nan  # the same before the mean was fully taken off, which sets its rounding error

    @abstractmethod
    def sweep(self, basis: Array, weights: Array | None, precision: np.dtype[Any]) -> Sums:
        """Y for `basis`; Z for `basis` and then for `weights`; the rows' sums and sums of squares."""

    @abstractmethod
    def residuals(self, motion: Array, shape: Array) -> Residuals:
        """Sums over W − `motion @ shape` for centered tracks: `motion` is (F, 2, 3) and `shape` (3, P)."""

    @abstractmethod
    def _sample(self, rows: int) -> Array:
        """About that many rows, or half as many frames."""

    def sketch(self, count: int, rng: np.random.Generator) -> Array:
        """Mix some rows of the matrix at random, and take one power step on those rows."""
        sample = ArraySource(self._sample(max(sample_rows(self.shape[0]), 2 * count)), self.center)
        start = sample.combine(rng.standard_normal((count, sample.shape[0])))
        orthonormalize(start, 0)
        return sample._multiply(start, self.precision, measure=False)[1]

    def multiply(self, basis: Array, precision: np.dtype[Any]) -> tuple[Array, Array]:
        """For a basis V in rows, Y = V Wᵀ and Z = Y W: one pass, with arithmetic in `precision`."""
        return self._multiply(basis, precision, measure=math.isnan(self.energy))

    def combine(self, weights: Array) -> Array:
        """`weights @ W`, with the rows' means taken off if they are centered."""
        return self.sweep(NO_BASIS, weights, self.precision)[1]

    def _multiply(self, basis: Array, precision: np.dtype[Any], measure: bool) -> tuple[Array, Array]:
        height, width = self.shape
        if self.center != "columns":
            y, z, sums = self.sweep(basis, None, precision)
            if measure:
                self._note_moments(sums[1], self._row_shift[:height], sums[0] / width, width)
            return y, z
        y, z, sums = self.sweep(basis, np.full((1, height), 1 / height), precision)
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
            shift[:] = self.mean.astype(self.dtype)


class ArraySource(Source):
    """Passes over an array in memory."""

    def __init__(self, values: Array, center: str | None, shift: Array | None = None) -> None:
        super().__init__(values.shape, values.dtype, center, values[:, 0].reshape(-1) if center == "rows" else shift)
        self.values, height = values, self.shape[0]
        self._blocks = max(count_blocks(height, ROWS_PER_BLOCK), 2 if height >= 16 and values.size > 2**16 else 1)
        if center == "columns":
            self._column_shift = values[0].astype(np.float64)
        data, origin, strides = flatten(values)
        self._rows = Rows(data, origin, *self.shape, *row_strides(strides), self._row_shift, self._column_shift)

    def _sample(self, rows: int) -> Array:
        if self.values.ndim == 3:
            return self.values[sampled_frames(self.values.shape, rows)]
        step = max(self.shape[0] // rows - 1, 0) | 1  # odd, to meet both the x and the y rows of a matrix
        return self.values[step // 2 :: step]

    def sweep(self, basis: Array, weights: Array | None, precision: np.dtype[Any]) -> Sums:
        height, width = self.shape
        count, extra = len(basis), 0 if weights is None else len(weights)
        first_extra = round_up(count, 3)
        y = np.zeros((first_extra + round_up(extra, 3), len(self._row_shift)))
        if extra:
            y[first_extra : first_extra + extra, :height] = weights
        out = _, parts, rows = Sums(y, np.empty((self._blocks, len(y), width)), np.empty((2, y.shape[1])))
        arguments = self._rows, np.ascontiguousarray(basis), self.center == "rows", _LIKE[precision.char], out
        work, types_key = 2 * len(y) * height * width, self.dtype.char + precision.char
        fused_pass(self._blocks, *arguments, work=work, types_key=types_key)
        z = parts[0] if self._blocks == 1 else parts.sum(axis=0)
        if y.shape == (count, height):  # there is no padding to take off
            return Sums(y, z, rows)
        if count < first_extra:
            z[count : count + extra] = z[first_extra : first_extra + extra]
        return Sums(np.ascontiguousarray(y[:count, :height]), z[: count + extra], rows[:, :height])

    def residuals(self, motion: Array, shape: Array) -> Residuals:
        frames, width, dtype = len(motion), self.shape[1], self.precision
        length = round_up(width, REGISTER_BYTES // dtype.itemsize)
        scratch = aligned_zeros((3 + self._blocks, length), dtype)
        points, by_track = scratch[:3], scratch[3:]
        points[:, :width] = shape
        sums = by_frame, _, moments = np.empty(frames), by_track, aligned_zeros((frames, 6, GROUPS), dtype)
        arguments = self._rows, np.ascontiguousarray(motion, np.float64), points, sums
        residual_pass(self._blocks, *arguments, work=8 * self.values.size, types_key=(self.values.dtype, dtype))
        return Residuals(
            by_frame,
            by_track[:, :width].sum(axis=0, dtype=np.float64),
            moments.astype(np.float64, copy=False).reshape(frames, 2, 3, GROUPS),
        )


def sample_rows(height: int) -> int:
    return max(min(height // SAMPLE_SHARE, SAMPLE_MOST), SAMPLE_LEAST)


def three_runs(shape: tuple[int, ...], rows: int) -> list[slice]:
    """A sample that lies in few chunks of a file. Tracks in memory take the same, so that results agree.

    The runs are spaced unevenly, or a periodic motion could show one view in all.
    """
    length = min(-(-rows // 3) if len(shape) == 2 else min(-(-rows // 6), LONGEST_RUN), shape[0])
    starts = sorted({round(share * (shape[0] - length)) for share in (0.0, 0.4, 1.0)})
    return [slice(start, start + length) for start in starts]


@functools.lru_cache(16)
def sampled_frames(shape: tuple[int, ...], rows: int) -> Array:
    """Those of `three_runs`."""
    return np.r_[*three_runs(shape, rows)]


def row_strides(strides: tuple[int, ...]) -> tuple[int, int, int]:
    """The strides of `Rows`, from those of a matrix or of tracks."""
    return (strides[0], strides[2], strides[1]) if len(strides) == 3 else (2 * strides[0], strides[0], strides[1])

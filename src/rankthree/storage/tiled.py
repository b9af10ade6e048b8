"""Passes over a `Store`: the in-memory pass on each tile, and the sums put together."""

import functools
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from .._kernels.svd.fused_pass import Sums
from .._kernels.svd.residual_pass import GROUPS
from .cluster import DaskStore
from .inputs import decoded
from .passes import NO_BASIS, ArraySource, Residuals, Source
from .stores import Store, Tile, file_store, is_dask

Measurements = Array | Store


def open_store(array: Any, name: str) -> Store:
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {array.dtype}")
    return DaskStore.of(array, name) if is_dask(array) else file_store(decoded(array))


def source_for(values: Measurements, center: str | None, shift: Array | None = None) -> Source:
    return TiledSource(values, center, shift) if isinstance(values, Store) else ArraySource(values, center, shift)


def largest_magnitude(values: Measurements) -> float:
    """NaN if there is any."""
    if isinstance(values, Store):
        return float(np.max([peak for _, peak in values.map(_peak_of_tile, lambda _: ())[0]]))
    return float(np.maximum(values.max(), -values.min()))


class TiledSource(Source):
    """Z = Y W needs a row's whole Y, so tiles that split the rows are read twice: for Y, and then for Z."""

    def __init__(self, store: Store, center: str | None, shift: Array | None) -> None:
        super().__init__(store.shape, store.dtype, center, shift)
        self.store, self._has_shift = store, center is None
        self._whole_rows = len({tile.place[1] for tile in store.tiles()}) == 1

    def _sample(self, rows: int) -> Array:
        return self.store.sample(rows)

    def sweep(self, basis: Array, weights: Array | None, precision: np.dtype[Any]) -> Sums:
        centered = _centered if self.center else np.asarray
        if self._whole_rows or not len(basis):
            y, z, sums = self._read(centered(basis), weights, precision, wants_z=True)
        else:
            y, _, sums = self._read(centered(basis), None, precision, wants_z=False)
            z = self._read(NO_BASIS, y if weights is None else np.concatenate([y, weights]), precision, wants_z=True).z
        return Sums(y, centered(z), sums)

    def residuals(self, motion: Array, shape: Array) -> Residuals:
        rows, part_of_shape = motion.reshape(-1, 3), functools.cache(lambda start, stop: shape[:, start:stop].copy())

        def arguments(tile: Tile) -> tuple[Any, ...]:
            return self._row_shift[tile.rows], rows[tile.rows], part_of_shape(tile.columns.start, tile.columns.stop)

        parts, by_track = self.store.map(_residuals_of_tile, arguments)
        by_frame, moments = np.zeros(len(motion)), np.zeros((len(rows), 3, GROUPS))
        for tile, (squares, own_moments) in parts:
            by_frame[tile.slices[0]] += squares
            moments[tile.rows] += np.roll(own_moments, tile.columns.start, axis=-1)  # its groups start at its edge
        return Residuals(by_frame, by_track, moments.reshape(-1, 2, 3, GROUPS))

    def _read(self, basis: Array, weights: Array | None, precision: np.dtype[Any], wants_z: bool) -> Sums:
        part_of_basis = functools.cache(lambda start, stop: basis[:, start:stop].copy())

        def arguments(tile: Tile) -> tuple[Any, ...]:
            shift = self._row_shift[tile.rows] if self._has_shift else None
            own_weights = None if weights is None else weights[:, tile.rows]
            return shift, part_of_basis(tile.columns.start, tile.columns.stop), own_weights, precision, wants_z

        parts, z = self.store.map(_sweep_tile, arguments)
        y, sums = np.zeros((len(basis), self.shape[0])), np.zeros((2, self.shape[0]))
        for tile, (own_y, (total, squares), shift) in parts:
            if tile.columns.start == 0:
                self._row_shift[tile.rows] = shift
            # On the first pass each tile chooses its own shift, which is now changed to the row's.
            change, count = shift - self._row_shift[tile.rows], tile.columns.stop - tile.columns.start
            y[:, tile.rows] += own_y + np.outer(basis[:, tile.columns].sum(axis=1), change)
            sums[:, tile.rows] += total + count * change, squares + change * (2 * total + count * change)
        self._has_shift = True
        return Sums(y, z, sums)


def _centered(vectors: Array) -> Array:
    return vectors - vectors.mean(axis=1, keepdims=True) if vectors.size else vectors


def _sweep_tile(
    values: Array, shift: Array | None, basis: Array, weights: Array | None, precision: np.dtype[Any], wants_z: bool
) -> tuple[Any, Array]:
    values = values[..., 0] if values.shape[2:] == (1,) else values
    shift = values[:, 0].astype(np.float64).reshape(-1) if shift is None else shift
    y, z, sums = ArraySource(values, None, shift).sweep(basis, weights, precision)
    return (y, sums, shift), z if wants_z else np.zeros(0)


def _residuals_of_tile(values: Array, shift: Array, rows: Array, shape: Array) -> tuple[Any, Array]:
    axes = values.shape[2]
    if axes == 1:  # x or y alone: its twin is all zeros
        values = np.concatenate([values, np.zeros_like(values)], axis=2)
        shift, rows = (np.stack([part, np.zeros_like(part)], axis=1) for part in (shift, rows))
    source = ArraySource(values, None, shift.reshape(-1))
    by_frame, by_track, moments = source.residuals(rows.reshape(-1, 2, 3).copy(), shape)
    return (by_frame, moments[:, :axes].reshape(-1, 3, GROUPS)), by_track


def _peak_of_tile(values: Array) -> tuple[float, Array]:
    return largest_magnitude(values), np.zeros(0)

"""Tracks that stay in their file or on their cluster, in any layout, as a `Store` of shape (F, P, 2)."""

import itertools
from typing import Any

import numpy as np

from .._kernels.runtime.jit import Array
from ..extras import require
from .inputs import decoded
from .layouts import ARRAY_LAYOUTS, as_frames_points, check_layout, without_leading_ones
from .pieces import Pieces, Rows
from .stores import Store, chunk_shape, is_dask
from .tiled import open_store

MAX_GATHERED = 2**26  # observations; solving with gaps takes about 120 bytes for each


def store_tracks(array: Any, layout: str) -> Store:
    array = decoded(array)
    shape = without_leading_ones(array.shape, 3 if layout in ARRAY_LAYOUTS else 2)
    check_layout(shape, layout)
    ones = len(array.shape) - len(shape)
    if isinstance(array, np.ndarray):
        return open_store(as_frames_points(array[(0,) * ones], layout), "tracks")
    if not is_dask(array):
        return open_store(_FileView(array, ones, layout), "tracks")
    array = array[(0,) * ones]
    if layout in ARRAY_LAYOUTS:
        return open_store(as_frames_points(array, layout), "tracks")
    # Slicing and stacking leave the data on its worker, which reshaping would not.
    halves = [array[rows] for rows in _halves(layout, slice(None), len(array) // 2)]
    return open_store(require("dask.array").stack(halves, axis=-1), "tracks")


def gather(stored: Store | Pieces) -> Rows:
    """The frame, track and position of each observation, in memory and in that order."""
    if isinstance(stored, Pieces):
        _check_count(stored.observations)
        frame, track, xy = stored.gather()
        return frame.astype(np.intp), track.astype(np.intp), xy
    parts, count = [], 0
    for rows, columns in itertools.product(*map(itertools.pairwise, stored.edges[:2])):
        xy = stored.read(slice(*rows), slice(*columns))
        frame, track = np.nonzero(~np.isnan(xy).any(axis=2))
        parts.append((frame + rows[0], track + columns[0], xy[frame, track]))
        _check_count(count := count + len(frame))
    frame, track, xy = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((track, frame))
    return frame[order], track[order], xy[order]


def _check_count(count: int) -> None:
    if count > MAX_GATHERED:
        raise ValueError(
            f"these tracks have over {MAX_GATHERED:,} observations, too many to list in memory, as residuals, "
            "selections and camera='affine' need. Take a part of the array or data frame or, if it does fit, load it"
        )


def _halves(layout: str, frames: slice, count: int) -> list[slice]:
    """The x rows and the y rows of some of a matrix's `count` frames."""
    start, stop, step = frames.indices(count)
    if layout == "stacked":
        return [slice(start + offset, stop + offset, step) for offset in (0, count)]
    return [slice(2 * start + offset, 2 * stop, 2 * step) for offset in (0, 1)]


class _FileView:
    """HDF5 and Zarr arrays can be sliced, but neither transposed nor reshaped."""

    def __init__(self, array: Any, ones: int, layout: str) -> None:
        self.array, self.lead, self.layout, self.dtype = array, (0,) * ones, layout, array.dtype
        (height, width), (down, across) = array.shape[ones : ones + 2], chunk_shape(array)[ones : ones + 2]
        if layout == "points-frames":
            self.shape, self.chunks = (width, height, 2), (across if array.chunks else width, down)
        elif layout == "frames-points":
            self.shape, self.chunks = (height, width, 2), (down, across)
        else:
            halved = layout == "interleaved" and down % 2 == 0
            self.shape, self.chunks = (height // 2, width, 2), (down // 2 if halved else down, across)

    def __getitem__(self, index: tuple[slice, ...]) -> Array:
        frames, points = index[:2]
        if self.layout in ARRAY_LAYOUTS:
            order = (frames, points) if self.layout == "frames-points" else (points, frames)
            return as_frames_points(self.array[self.lead + order], self.layout)
        x, y = _halves(self.layout, frames, self.shape[0])
        if self.layout == "interleaved" and x.step == 2:  # one read, so that no chunk is unpacked twice
            return as_frames_points(self.array[(*self.lead, slice(x.start, x.stop), points)], self.layout)
        return np.moveaxis(np.stack([self.array[(*self.lead, rows, points)] for rows in (x, y)]), 0, -1)
